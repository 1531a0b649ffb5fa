package engine

import "agentuser/internal/model/system"

// dockerSettings returns dockerd's arguments, and its files by path. The machine's own settings are not used.
func dockerSettings() (args []string, files map[string]string) {
	return []string{
		"--host", "unix://" + daemonSocket, "--group", "0", "--data-root", system.EngineData + "/docker",
		"--exec-opt", "native.cgroupdriver=cgroupfs", "--log-level", "warn",
	}, map[string]string{"/etc/docker/daemon.json": "{}\n"}
}
