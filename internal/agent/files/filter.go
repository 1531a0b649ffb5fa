package files

import (
	"golang.org/x/sys/unix"

	"agentuser/internal/sys/seccomp"
)

const setID = unix.S_ISUID | unix.S_ISGID

// refusals is the second line behind the server's own checks. It cannot tell a folder from
// a file, so it allows the setgid bit where chmod is given a descriptor, which the server has examined.
// It cannot see the arguments of openat2 either, so the server creates nothing with that.
func refusals() seccomp.Filter {
	return seccomp.Filter{
		seccomp.Refuse(unix.SYS_FCHMOD, unix.EPERM, seccomp.Has(1, unix.S_ISUID)),
		seccomp.Refuse(unix.SYS_FCHMODAT2, unix.EPERM, seccomp.Has(2, unix.S_ISUID)),
		seccomp.Refuse(unix.SYS_FCHMODAT, unix.EPERM, seccomp.Has(2, setID)),
		seccomp.Refuse(unix.SYS_OPENAT, unix.EPERM, seccomp.Has(3, setID)),
		// Both kinds of device, and no other kind of file, have the bit of S_IFCHR.
		seccomp.Refuse(unix.SYS_MKNODAT, unix.EPERM, seccomp.Has(2, setID|unix.S_IFCHR)),
		seccomp.Refuse(unix.SYS_RENAMEAT2, unix.EPERM, seccomp.Has(4, unix.RENAME_WHITEOUT)),
		seccomp.Refuse(unix.SYS_FALLOCATE, unix.EOPNOTSUPP, seccomp.Lacks(1, unix.FALLOC_FL_PUNCH_HOLE)),

		seccomp.Refuse(unix.SYS_EXECVE, unix.EPERM),
		seccomp.Refuse(unix.SYS_EXECVEAT, unix.EPERM),
		seccomp.Refuse(unix.SYS_SOCKET, unix.EPERM),
		seccomp.Refuse(unix.SYS_IO_URING_SETUP, unix.EPERM),
	}
}
