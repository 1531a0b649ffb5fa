package netns

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/osthread"
)

// A socket belongs to the namespace that it was made in, whichever process
// holds it later. All those made here block, which keeps them out of the
// maker's poller: it only passes them on.

// Socket returns a socket inside the namespace that is neither bound nor
// connected. family is AF_INET or AF_INET6, and kind SOCK_STREAM or SOCK_DGRAM.
func (n *Namespace) Socket(family, kind int) (socket *os.File, err error) {
	if family != unix.AF_INET && family != unix.AF_INET6 || kind != unix.SOCK_STREAM && kind != unix.SOCK_DGRAM {
		return nil, fmt.Errorf("sockets of family %d and type %d are not offered", family, kind)
	}
	err = n.within(func() (err error) {
		socket, err = open(family, kind, nil)
		return err
	})
	return socket, err
}

// Listen returns a TCP listener on that port of all the namespace's addresses.
func (n *Namespace) Listen(port uint16) (listener *os.File, err error) {
	err = n.within(func() (err error) {
		listener, err = n.listenEverywhere(port)
		return err
	})
	return listener, err
}

// FilterSockets are where the namespace's rules send its traffic.
type FilterSockets struct {
	TCP       *os.File // accepts every connection to the outside
	DNS       *os.File // UDP
	DNSStream *os.File // accepts DNS over TCP
}

// Close closes the sockets.
func (s FilterSockets) Close() {
	for _, f := range []*os.File{s.TCP, s.DNS, s.DNSStream} {
		_ = f.Close()
	}
}

// FilterSockets opens the filter's sockets. Until then, the namespace refuses
// every lookup and every connection to the outside.
func (n *Namespace) FilterSockets() (FilterSockets, error) {
	var s FilterSockets
	resolver := &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: ResolverPort}
	err := n.within(func() (err error) {
		if s.TCP, err = n.listenEverywhere(FilterPort); err != nil {
			return err
		}
		if s.DNS, err = open(unix.AF_INET, unix.SOCK_DGRAM, resolver); err != nil {
			return err
		}
		s.DNSStream, err = open(unix.AF_INET, unix.SOCK_STREAM, resolver)
		return err
	})
	if err != nil {
		s.Close()
		return FilterSockets{}, fmt.Errorf("open the filter's sockets: %w", err)
	}
	return s, nil
}

func (n *Namespace) within(f func() error) error {
	return osthread.Run(func() error {
		if err := n.Enter(); err != nil {
			return err
		}
		return f()
	})
}

func (n *Namespace) listenEverywhere(port uint16) (*os.File, error) {
	if n.ipv6 { // takes IPv4 as well: net.ipv6.bindv6only is 0 in a new namespace
		return open(unix.AF_INET6, unix.SOCK_STREAM, &unix.SockaddrInet6{Port: int(port)})
	}
	return open(unix.AF_INET, unix.SOCK_STREAM, &unix.SockaddrInet4{Port: int(port)})
}

// open makes a socket. With an address it also binds, and a stream socket listens.
func open(family, kind int, address unix.Sockaddr) (*os.File, error) {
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
