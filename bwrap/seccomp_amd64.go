package bwrap

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_X86_64

// olderRefusals covers the calls that set a mode and that newer architectures lack.
func olderRefusals(setid uint32) []refusal {
	return []refusal{
		refuse(unix.SYS_OPEN, unix.EPERM, has(1, creating), has(2, setid)),
		refuse(unix.SYS_CREAT, unix.EPERM, has(1, setid)),
		refuse(unix.SYS_MKNOD, unix.EPERM, has(1, setid)),
		refuse(unix.SYS_CHMOD, unix.EPERM, has(1, setid)),
	}
}
