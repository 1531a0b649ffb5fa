package engine

import (
	"os"
	"path/filepath"

	"agentuser/internal/model/system"
)

// dockerSettings returns dockerd's arguments, and its files by path. The machine's own settings are not used.
// The engine's cgroup has no controllers, so dockerd ignores --memory with a warning, and refuses --cpus.
func dockerSettings() (args []string, files map[string]string) {
	args = []string{
		"--host", "unix://" + daemonSocket, "--group", "0", "--data-root", system.EngineData + "/docker",
		"--exec-opt", "native.cgroupdriver=cgroupfs", "--log-level", "warn",
	}
	if path := copyInit(); path != "" {
		args = append(args, "--init-path", path)
	}
	return args, map[string]string{"/etc/docker/daemon.json": "{}\n"}
}

// copyInit returns a copy of the program of `docker run --init`, if the machine has that. runc
// cannot mount the original: it would drop nosuid and nodev, which are locked on /usr.
func copyInit() string {
	const name = "docker-init"
	for _, dir := range []string{"/usr/local/libexec/docker", "/usr/libexec/docker", "/usr/local/bin", "/usr/sbin", "/usr/bin"} {
		program, err := os.ReadFile(filepath.Join(dir, name))
		if path := filepath.Join(runDir, name); err == nil && os.WriteFile(path, program, 0o755) == nil {
			return path
		}
	}
	return ""
}
