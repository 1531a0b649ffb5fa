package system

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
)

// FindEngine returns the path of the machine's dockerd or, without one, of its podman.
func FindEngine() (string, error) {
	for _, name := range []string{"dockerd", "podman"} {
		for _, dir := range []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"} {
			path := filepath.Join(dir, name)
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o001 != 0 {
				return path, nil
			}
		}
	}
	return "", hint.Errorf("this machine has no container engine, neither dockerd nor podman").
		Next("An administrator can install one, outside the sandbox: sudo apt install docker.io docker-compose, or sudo dnf install moby-engine docker-compose")
}

// Engine is the first process of a container engine, and root of its user namespace. It starts in the sandbox's network,
// with the mirror as its root. Each message to it is control.None, with a client's connection. It says
// nothing. At the end of the messages it stops the containers, and ends.
const Engine child.Service[EngineConfig] = "engine"

// EngineConfig describes an engine.
type EngineConfig struct {
	// Nested allows further user namespaces.
	Nested bool
	// Namespace is the one that it is root of.
	Namespace child.UserNamespace
}

// EngineNamespaces are those that an engine's user namespace owns.
const EngineNamespaces = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// EngineData is where an engine sees the folder that lasts.
const EngineData = "/var/lib/engine"

// EngineGrace is how long containers have between their signal to stop and SIGKILL.
const EngineGrace = 2 * time.Second

// Refusal returns the HTTP response with which a client of the engine shows err to its user.
func Refusal(err error) []byte {
	message := strings.TrimSpace(fmt.Sprintf("agentuser: %v. %s", err, hint.Of(err)))
	body, _ := json.Marshal(map[string]string{"message": message}) // a map of strings cannot fail
	const head = "HTTP/1.1 500 Internal Server Error\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
	return fmt.Appendf(nil, head, len(body), body)
}
