// Package sshproxy is the ProxyCommand that ssh runs, as the person who logs in,
// to reach the service.
package sshproxy

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"agentuser/internal/model/screens"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// ErrStopped means that nothing listens on the service's socket.
var ErrStopped = errors.New("the agentuser service is not running")

// relayBuffer holds all that a pipe does.
const relayBuffer = 64 << 10

// Proxy connects ssh to the unix socket at path. The kernel records the caller's
// user as the connection's peer.
//
// ssh gives its ProxyCommand two pipes, and Proxy copies until either side ends.
// With ProxyUseFdpass it gives a socket instead, and Proxy passes the connection
// over that and returns.
func Proxy(path string, fromSSH, toSSH *os.File) error {
	return ProxyFor(screens.Screens{Stdout: sshWritesToATerminal(), Stderr: term.IsTerminal(unix.Stderr)}, path, fromSSH, toSSH)
}

// ProxyFor is Proxy for an ssh whose outputs are as s says. It may be on another machine.
func ProxyFor(s screens.Screens, path string, fromSSH, toSSH *os.File) error {
	service, err := connect(path)
	if err != nil {
		return err
	}
	defer service.Close()
	if s.Stdout || s.Stderr {
		if _, err := service.Write(s.Line()); err != nil {
			return err
		}
	}
	info, err := toSSH.Stat()
	if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket {
		relay(service, fromSSH, toSSH)
		return nil
	}
	if err := unix.Sendmsg(int(toSSH.Fd()), []byte{0}, unix.UnixRights(int(service.Fd())), nil, 0); err != nil {
		return fmt.Errorf("pass the connection to ssh: %w", err)
	}
	return nil
}

func connect(path string) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("create socket: %w", err)
	}
	if err = unix.Connect(fd, &unix.SockaddrUnix{Name: path}); err == nil {
		return os.NewFile(uintptr(fd), path), nil
	}
	_ = unix.Close(fd)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ECONNREFUSED) {
		return nil, ErrStopped
	}
	return nil, fmt.Errorf("connect to %s: %w", path, err)
}

// relay reports no error, as ssh does that for a connection that ends early.
func relay(service, fromSSH, toSSH *os.File) {
	// An ssh that moves to the background, as a ControlMaster does, leaves its proxy
	// behind in the terminal's job, where Ctrl-C or a hangup would end it.
	_, _ = unix.Setsid()
	// ssh skips the lines before the server's first, and so the greeting of a shell's
	// start-up file. This ends one that has no line end.
	_, _ = toSSH.WriteString("\r\n")

	go func() {
		copyPlainly(service, fromSSH)
		_ = unix.Shutdown(int(service.Fd()), unix.SHUT_WR) // the service then hangs up
	}()
	copyPlainly(toSSH, service)
}

// copyPlainly keeps package io from using splice, which locks a pipe against
// ssh for as long as it waits for the socket.
func copyPlainly(to io.Writer, from io.Reader) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, relayBuffer))
}

// sshWritesToATerminal looks at the parent's stdout without opening it, which could block.
func sshWritesToATerminal() bool {
	const memoryDevices = 1 // such as /dev/null
	var st unix.Stat_t
	err := unix.Stat(fmt.Sprintf("/proc/%d/fd/1", unix.Getppid()), &st)
	return err == nil && st.Mode&unix.S_IFMT == unix.S_IFCHR && unix.Major(st.Rdev) != memoryDevices
}
