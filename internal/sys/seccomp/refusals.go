package seccomp

import "golang.org/x/sys/unix"

// The ioctls that preallocate as fallocate does.
const (
	ioctlReserve   = 0x40305828
	ioctlReserve64 = 0x4030582a
	ioctlZeroRange = 0x40305839
)

// Uncontained refuses what gets past namespaces, limits and filters. The calls for keyrings fail with that error.
func Uncontained(keyrings unix.Errno) Filter {
	return Filter{
		// Its operations pass no filter. Most programs fall back on ENOSYS.
		Refuse(unix.SYS_IO_URING_SETUP, unix.ENOSYS),
		Refuse(unix.SYS_IO_URING_ENTER, unix.ENOSYS),
		Refuse(unix.SYS_IO_URING_REGISTER, unix.ENOSYS),

		// No namespace holds keyrings, BPF, or some kinds of socket: AF_VSOCK
		// reaches a virtual machine's host from any network namespace.
		Refuse(unix.SYS_ADD_KEY, keyrings),
		Refuse(unix.SYS_REQUEST_KEY, keyrings),
		Refuse(unix.SYS_KEYCTL, keyrings),
		Refuse(unix.SYS_BPF, unix.EPERM),
		Refuse(unix.SYS_SOCKET, unix.EAFNOSUPPORT,
			IsNot(0, unix.AF_UNIX), IsNot(0, unix.AF_INET), IsNot(0, unix.AF_INET6), IsNot(0, unix.AF_NETLINK)),

		// One call could fill a disk before any limit noticed. The C library
		// falls back on writing.
		Refuse(unix.SYS_FALLOCATE, unix.EOPNOTSUPP, Lacks(1, unix.FALLOC_FL_PUNCH_HOLE)),
		Refuse(unix.SYS_IOCTL, unix.EOPNOTSUPP, Is(1, ioctlReserve)),
		Refuse(unix.SYS_IOCTL, unix.EOPNOTSUPP, Is(1, ioctlReserve64)),
		Refuse(unix.SYS_IOCTL, unix.EOPNOTSUPP, Is(1, ioctlZeroRange)),
	}
}

// Namespaces refuses to make those that have these CLONE_NEW flags.
func Namespaces(flags uint32) Filter {
	return Filter{
		Refuse(unix.SYS_UNSHARE, unix.EPERM, Has(0, flags)),
		Refuse(unix.SYS_CLONE, unix.EPERM, Has(0, flags&^unix.CSIGNAL)), // the bit of CLONE_NEWTIME is part of a signal there
		Refuse(unix.SYS_CLONE3, unix.ENOSYS),                            // its flags are out of sight
	}
}
