package bwrap

import (
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Seccomp chooses the parts of the system call filter that vary. The filter is
// a short list of refusals, each closing a way around the other layers. It does
// not try to hide the rest of the kernel.
type Seccomp struct {
	// RefuseSetgid refuses the setgid bit as well as setuid. Where a mount maps
	// the agent to the owner, such a file would carry the owner's rights.
	RefuseSetgid bool
	// AllowUserNamespaces lets the sandbox build sandboxes of its own.
	AllowUserNamespaces bool
}

// refusal makes a system call fail if all its conditions hold.
type refusal struct {
	call  uint32
	errno unix.Errno
	when  []condition
}

// condition tests the low 32 bits of an argument, which is all that the kernel
// reads of any argument tested here.
type condition struct {
	arg   uint32
	test  bpf.JumpTest
	value uint32
}

func has(arg, bits uint32) condition    { return condition{arg, bpf.JumpBitsSet, bits} }
func lacks(arg, bits uint32) condition  { return condition{arg, bpf.JumpBitsNotSet, bits} }
func is(arg, value uint32) condition    { return condition{arg, bpf.JumpEqual, value} }
func isNot(arg, value uint32) condition { return condition{arg, bpf.JumpNotEqual, value} }
func refuse(call uint32, errno unix.Errno, when ...condition) refusal {
	return refusal{call, errno, when}
}

// creating holds the flags with which open reads its mode.
const creating = unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY

// The ioctls that preallocate as fallocate does.
const (
	ioctlReserve   = 0x40305828
	ioctlReserve64 = 0x4030582a
	ioctlZeroRange = 0x40305839
)

func (s Seccomp) refusals() []refusal {
	setid := uint32(unix.S_ISUID)
	if s.RefuseSetgid {
		setid |= unix.S_ISGID
	}
	list := append(olderRefusals(setid),
		refuse(unix.SYS_OPENAT, unix.EPERM, has(2, creating), has(3, setid)),
		refuse(unix.SYS_MKNODAT, unix.EPERM, has(2, setid)),
		refuse(unix.SYS_FCHMOD, unix.EPERM, has(1, setid)),
		refuse(unix.SYS_FCHMODAT, unix.EPERM, has(2, setid)),
		refuse(unix.SYS_FCHMODAT2, unix.EPERM, has(2, setid)),

		// These carry a mode where the filter cannot see it. Programs fall
		// back on ENOSYS.
		refuse(unix.SYS_OPENAT2, unix.ENOSYS),
		refuse(unix.SYS_IO_URING_SETUP, unix.ENOSYS),
		refuse(unix.SYS_IO_URING_ENTER, unix.ENOSYS),
		refuse(unix.SYS_IO_URING_REGISTER, unix.ENOSYS),

		// No namespace holds keyrings, BPF, or some kinds of socket: AF_VSOCK
		// reaches a virtual machine's host from any network namespace.
		refuse(unix.SYS_ADD_KEY, unix.EPERM),
		refuse(unix.SYS_REQUEST_KEY, unix.EPERM),
		refuse(unix.SYS_KEYCTL, unix.EPERM),
		refuse(unix.SYS_BPF, unix.EPERM),
		refuse(unix.SYS_SOCKET, unix.EAFNOSUPPORT,
			isNot(0, unix.AF_UNIX), isNot(0, unix.AF_INET), isNot(0, unix.AF_INET6), isNot(0, unix.AF_NETLINK)),

		// One call could fill a disk before any limit noticed. The C library
		// falls back on writing.
		refuse(unix.SYS_FALLOCATE, unix.EOPNOTSUPP, lacks(1, unix.FALLOC_FL_PUNCH_HOLE)),
		refuse(unix.SYS_IOCTL, unix.EOPNOTSUPP, is(1, ioctlReserve)),
		refuse(unix.SYS_IOCTL, unix.EOPNOTSUPP, is(1, ioctlReserve64)),
		refuse(unix.SYS_IOCTL, unix.EOPNOTSUPP, is(1, ioctlZeroRange)),
	)
	if s.AllowUserNamespaces {
		return list
	}
	return append(list,
		refuse(unix.SYS_UNSHARE, unix.EPERM, has(0, unix.CLONE_NEWUSER)),
		refuse(unix.SYS_CLONE, unix.EPERM, has(0, unix.CLONE_NEWUSER)),
		refuse(unix.SYS_CLONE3, unix.ENOSYS), // its flags are out of sight
	)
}

// Offsets in struct seccomp_data, on a little-endian machine.
const (
	offsetCall = 0
	offsetArch = 4
	offsetArgs = 16
)

// x32Bit marks the calls of x86's x32 interface, which share amd64's architecture value.
const x32Bit = 0x40000000

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

func fail(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// program compiles the refusals. A call that none names is decided by its
// number alone, which lets the kernel cache the verdict and skip the filter.
func (s Seccomp) program() []bpf.Instruction {
	program := []bpf.Instruction{
		load(offsetArch),
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: nativeArch, SkipTrue: 1},
		fail(unix.ENOSYS),
		load(offsetCall),
		bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: x32Bit, SkipFalse: 1},
		fail(unix.ENOSYS),
	}
	for _, r := range s.refusals() {
		// Built from its end: whatever does not match skips the rest of the block.
		block := []bpf.Instruction{fail(r.errno)}
		for _, c := range slices.Backward(r.when) {
			block = slices.Insert(block, 0, load(offsetArgs+8*c.arg),
				bpf.Instruction(bpf.JumpIf{Cond: c.test, Val: c.value, SkipFalse: uint8(len(block))}))
		}
		program = append(program, load(offsetCall), bpf.JumpIf{Cond: bpf.JumpEqual, Val: r.call, SkipFalse: uint8(len(block))})
		program = append(program, block...)
	}
	return append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW})
}

// load puts every thread under the filter. It needs no_new_privs.
func (s Seccomp) load() error {
	raw, err := bpf.Assemble(s.program())
	if err != nil {
		return fmt.Errorf("assemble the seccomp filter: %w", err)
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, r := range raw {
		filter[i] = unix.SockFilter{Code: r.Op, Jt: r.Jt, Jf: r.Jf, K: r.K}
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	const flags = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return fmt.Errorf("load the seccomp filter: %w", errno)
	}
	return nil
}
