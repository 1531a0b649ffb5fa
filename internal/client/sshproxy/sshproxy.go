// Package sshproxy is the ProxyCommand that ssh runs, as the person who logs in,
// to reach the service.
package sshproxy

import (
	"errors"
	"fmt"

	"agentuser/internal/model/screens"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// ErrStopped means that nothing listens on the service's socket.
var ErrStopped = errors.New("the agentuser service is not running")

// Proxy connects to the unix socket at path and passes the connection over the
// socket reply, as ssh's ProxyUseFdpass expects on the command's stdout. The
// caller then exits, so no process stands between ssh and the service, and the
// kernel has recorded the caller's user as the connection's peer.
func Proxy(path string, reply int) error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("create socket: %w", err)
	}
	defer unix.Close(fd)

	switch err := unix.Connect(fd, &unix.SockaddrUnix{Name: path}); {
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ECONNREFUSED):
		return ErrStopped
	case err != nil:
		return fmt.Errorf("connect to %s: %w", path, err)
	}
	if s := (screens.Screens{Stdout: sshWritesToATerminal(), Stderr: term.IsTerminal(unix.Stderr)}); s.Stdout || s.Stderr {
		if _, err := unix.Write(fd, s.Line()); err != nil {
			return fmt.Errorf("write to %s: %w", path, err)
		}
	}
	if err := unix.Sendmsg(reply, []byte{0}, unix.UnixRights(fd), nil, 0); err != nil {
		return fmt.Errorf("pass the connection to ssh, which runs this command with ProxyUseFdpass: %w", err)
	}
	return nil
}

// sshWritesToATerminal looks at the parent's stdout without opening it, which could block.
func sshWritesToATerminal() bool {
	const memoryDevices = 1 // such as /dev/null
	var st unix.Stat_t
	err := unix.Stat(fmt.Sprintf("/proc/%d/fd/1", unix.Getppid()), &st)
	return err == nil && st.Mode&unix.S_IFMT == unix.S_IFCHR && unix.Major(st.Rdev) != memoryDevices
}
