package nat

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// OriginalDestination asks connection tracking where a redirected client meant to go.
func OriginalDestination(client *net.TCPConn) (netip.AddrPort, error) {
	local, ok := client.LocalAddr().(*net.TCPAddr)
	if !ok {
		return netip.AddrPort{}, errors.New("a connection without an address")
	}
	level := unix.SOL_IPV6
	if local.IP.To4() != nil {
		level = unix.SOL_IP
	}
	raw, err := client.SyscallConn()
	if err != nil {
		return netip.AddrPort{}, err
	}
	// Both levels give this option the same number. Package unix has no call that returns a sockaddr.
	var sockaddr [unix.SizeofSockaddrInet6]byte
	size := uint32(len(sockaddr))
	var errno unix.Errno
	if err := raw.Control(func(fd uintptr) {
		_, _, errno = unix.Syscall6(unix.SYS_GETSOCKOPT, fd, uintptr(level), unix.SO_ORIGINAL_DST,
			uintptr(unsafe.Pointer(&sockaddr)), uintptr(unsafe.Pointer(&size)), 0)
	}); err != nil {
		return netip.AddrPort{}, err
	}
	if errno != 0 {
		return netip.AddrPort{}, os.NewSyscallError("getsockopt", errno)
	}
	port := uint16(sockaddr[2])<<8 | uint16(sockaddr[3])
	if level == unix.SOL_IP {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(sockaddr[4:8])), port), nil
	}
	return netip.AddrPortFrom(netip.AddrFrom16([16]byte(sockaddr[8:24])).Unmap(), port), nil
}
