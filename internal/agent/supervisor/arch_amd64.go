package supervisor

import (
	"golang.org/x/sys/unix"

	"agentuser/internal/sys/seccomp"
)

// olderCalls covers the calls that newer architectures lack.
func olderCalls(bit uint32) []call {
	return []call{{seccomp.Call(unix.SYS_CHMOD, seccomp.Has(1, bit)), func(c *caller) error { return c.chmodPath(unix.AT_FDCWD, 0, 0) }, unix.EPERM}}
}

// unlinkCall is the C library's unlink, and which argument is its path.
func unlinkCall() (_ seccomp.Match, pathArg int) { return seccomp.Call(unix.SYS_UNLINK), 0 }

// fromOlderLayout holds for addresses from 0x2000<<32 up to 0x4000<<32. In that layout libraries
// start a third of the way up, and otherwise near the top, or lower down if the stack has no limit.
func fromOlderLayout() []seccomp.Condition {
	return []seccomp.Condition{seccomp.AddressHas(0x2000), seccomp.AddressLacks(0x4000)}
}

type registers struct{ unix.PtraceRegs }

func (r *registers) result() *uint64 { return &r.Rax }

// repeat steps back over the instruction that has made a system call, so that it makes this one.
func (r *registers) repeat(number uint64) (args []*uint64) {
	r.Rip, r.Rax = r.Rip-2, number
	return []*uint64{&r.Rdi, &r.Rsi, &r.Rdx, &r.R10, &r.R8, &r.R9}
}
