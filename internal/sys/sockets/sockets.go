// Package sockets makes IP sockets that are to be passed to another process.
//
// A socket belongs to the network namespace that it was made in, whichever process
// holds it later. All those made here block, which keeps them out of the maker's poller.
package sockets

import (
	"os"

	"golang.org/x/sys/unix"
)

// ListenEverywhere returns a TCP listener on a port of all the namespace's addresses.
func ListenEverywhere(ipv6 bool, port uint16) (*os.File, error) {
	if ipv6 { // takes IPv4 as well: net.ipv6.bindv6only is 0 in a new namespace
		return Open(unix.AF_INET6, unix.SOCK_STREAM, &unix.SockaddrInet6{Port: int(port)})
	}
	return Open(unix.AF_INET, unix.SOCK_STREAM, &unix.SockaddrInet4{Port: int(port)})
}

// Open makes a socket. With an address it also binds, and a stream socket listens.
func Open(family, kind int, address unix.Sockaddr) (*os.File, error) {
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if address != nil {
		if err := bind(fd, kind, address); err != nil {
			_ = unix.Close(fd)
			return nil, err
		}
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

func bind(fd, kind int, address unix.Sockaddr) error {
	if kind == unix.SOCK_DGRAM {
		return os.NewSyscallError("bind", unix.Bind(fd, address))
	}
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return os.NewSyscallError("setsockopt", err)
	}
	// Loopback has no congestion, and pacing, as the machine's default may do, costs a
	// timer for each packet. Every kernel has reno, and the default works too.
	_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	if err := unix.Bind(fd, address); err != nil {
		return os.NewSyscallError("bind", err)
	}
	return os.NewSyscallError("listen", unix.Listen(fd, unix.SOMAXCONN))
}
