package system

import (
	"os"
	"path/filepath"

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
