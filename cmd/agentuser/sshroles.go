package main

import (
	"errors"
	"os"
	"slices"

	"agentuser/internal/client/sshproxy"
	"agentuser/internal/model/screens"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/sshgate"
)

// proxyRole is the drop-in's ProxyCommand, and the far end of a laptop's. That one
// names those of its ssh's outputs that are a terminal.
func proxyRole() (err error) {
	if terminals := os.Args[2:]; len(terminals) > 0 {
		told := screens.Screens{Stdout: slices.Contains(terminals, "stdout"), Stderr: slices.Contains(terminals, "stderr")}
		err = sshproxy.ProxyFor(told, layout.SSHSocket, os.Stdin, os.Stdout)
	} else {
		err = sshproxy.Proxy(layout.SSHSocket, os.Stdin, os.Stdout)
	}
	if errors.Is(err, sshproxy.ErrStopped) {
		return hint.Errorf("%w", err).Next("Start it with: sudo agentuser setup")
	}
	return err
}

// sftpServerRole is the command of an SFTP session, inside its sandbox.
func sftpServerRole() error { return sshgate.ServeSFTP(os.Stdin, os.Stdout) }
