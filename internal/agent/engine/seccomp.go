package engine

import (
	"golang.org/x/sys/unix"

	"agentuser/internal/sys/seccomp"
)

// The ioctls that preallocate as fallocate does.
const (
	ioctlReserve   = 0x40305828
	ioctlReserve64 = 0x4030582a
	ioctlZeroRange = 0x40305839
)

// refusals are a sandbox's (see package bwrap), but for those of setuid and setgid bits.
// Images need such files, and only the file server can put a file where anybody else looks.
func refusals(nested bool) seccomp.Filter {
	list := seccomp.Filter{
		seccomp.Refuse(unix.SYS_IO_URING_SETUP, unix.ENOSYS),
		seccomp.Refuse(unix.SYS_IO_URING_ENTER, unix.ENOSYS),
		seccomp.Refuse(unix.SYS_IO_URING_REGISTER, unix.ENOSYS),

		// runc and crun go on without a keyring only if the kernel seems to have none.
		seccomp.Refuse(unix.SYS_ADD_KEY, unix.ENOSYS),
		seccomp.Refuse(unix.SYS_REQUEST_KEY, unix.ENOSYS),
		seccomp.Refuse(unix.SYS_KEYCTL, unix.ENOSYS),
		seccomp.Refuse(unix.SYS_BPF, unix.EPERM),
		seccomp.Refuse(unix.SYS_SOCKET, unix.EAFNOSUPPORT,
			seccomp.IsNot(0, unix.AF_UNIX), seccomp.IsNot(0, unix.AF_INET), seccomp.IsNot(0, unix.AF_INET6), seccomp.IsNot(0, unix.AF_NETLINK)),

		seccomp.Refuse(unix.SYS_FALLOCATE, unix.EOPNOTSUPP, seccomp.Lacks(1, unix.FALLOC_FL_PUNCH_HOLE)),
		seccomp.Refuse(unix.SYS_IOCTL, unix.EOPNOTSUPP, seccomp.Is(1, ioctlReserve)),
		seccomp.Refuse(unix.SYS_IOCTL, unix.EOPNOTSUPP, seccomp.Is(1, ioctlReserve64)),
		seccomp.Refuse(unix.SYS_IOCTL, unix.EOPNOTSUPP, seccomp.Is(1, ioctlZeroRange)),
	}
	if nested {
		return list
	}
	return append(list,
		seccomp.Refuse(unix.SYS_UNSHARE, unix.EPERM, seccomp.Has(0, unix.CLONE_NEWUSER)),
		seccomp.Refuse(unix.SYS_CLONE, unix.EPERM, seccomp.Has(0, unix.CLONE_NEWUSER)),
		seccomp.Refuse(unix.SYS_CLONE3, unix.ENOSYS), // its flags are out of sight
	)
}
