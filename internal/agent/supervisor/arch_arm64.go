package supervisor

import (
	"golang.org/x/sys/unix"

	"agentuser/internal/sys/seccomp"
)

// olderCalls is empty, as arm64 has only the calls that end in "at".
func olderCalls(uint32) []call { return nil }

// unlinkCall is the C library's unlink, and which argument is its path.
func unlinkCall() (_ seccomp.Match, pathArg int) {
	return seccomp.Call(unix.SYS_UNLINKAT, fromCurrentFolder(), seccomp.Is(2, 0)), 1
}

// fromOlderLayout holds for addresses from 0x4000<<32 up to 0x8000<<32. In that layout
// libraries start a quarter of the way up the usual 48 bits, and otherwise near the top.
func fromOlderLayout() []seccomp.Condition {
	return []seccomp.Condition{seccomp.AddressHas(0x4000), seccomp.AddressLacks(0x8000)}
}

type registers struct{ unix.PtraceRegs }

func (r *registers) result() *uint64 { return &r.Regs[0] }

// repeat steps back over the instruction that has made a system call, so that it makes this one.
func (r *registers) repeat(number uint64) (args []*uint64) {
	r.Pc, r.Regs[8] = r.Pc-4, number
	return []*uint64{&r.Regs[0], &r.Regs[1], &r.Regs[2], &r.Regs[3], &r.Regs[4], &r.Regs[5]}
}
