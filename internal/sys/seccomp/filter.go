// Package seccomp compiles a short list of rules into a system call filter, and
// speaks to the kernel about the calls that a filter hands to a listener.
//
// It assembles the filter itself, because the rules must test arguments and refuse other
// architectures, and no start should pay for a library's table of names.
package seccomp

import (
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Match selects the uses of one system call for which all its conditions hold.
type Match struct {
	Call uint32
	When []Condition
}

// Call returns a Match.
func Call(number uint32, when ...Condition) Match { return Match{number, when} }

// Equal reports whether the two are written alike.
func (m Match) Equal(other Match) bool {
	return m.Call == other.Call && slices.Equal(m.When, other.When)
}

// Condition tests the low 32 bits of an argument. Use it only where the kernel reads no more.
type Condition struct {
	offset uint32
	test   bpf.JumpTest
	value  uint32
}

// Has holds if the argument has any of the bits.
func Has(arg, bits uint32) Condition { return Condition{offsetOf(arg), bpf.JumpBitsSet, bits} }

// Lacks holds if the argument has none of the bits.
func Lacks(arg, bits uint32) Condition { return Condition{offsetOf(arg), bpf.JumpBitsNotSet, bits} }

// Is holds if the argument has the value.
func Is(arg, value uint32) Condition { return Condition{offsetOf(arg), bpf.JumpEqual, value} }

// IsNot holds if the argument has another value.
func IsNot(arg, value uint32) Condition { return Condition{offsetOf(arg), bpf.JumpNotEqual, value} }

// AddressHas holds if the high 32 bits of the calling instruction's address have any of the bits.
// A caller can choose that address, so nothing may be guarded by it.
func AddressHas(bits uint32) Condition { return Condition{offsetAddress + 4, bpf.JumpBitsSet, bits} }

// AddressLacks is the opposite of AddressHas.
func AddressLacks(bits uint32) Condition {
	return Condition{offsetAddress + 4, bpf.JumpBitsNotSet, bits}
}

// Rule says what becomes of the calls that it matches.
type Rule struct {
	Match
	action uint32
}

// Refuse makes a call fail.
func Refuse(call uint32, errno unix.Errno, when ...Condition) Rule {
	return Rule{Call(call, when...), unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// Filter applies the first rule that matches. It allows what none matches,
// except for the calls of other architectures.
type Filter []Rule

// Offsets in struct seccomp_data, on a little-endian machine.
const (
	offsetCall    = 0
	offsetArch    = 4
	offsetAddress = 8
	offsetArgs    = 16
)

func offsetOf(arg uint32) uint32 { return offsetArgs + 8*arg }

// x32Bit marks the calls of x86's x32 interface, which share amd64's architecture value.
const x32Bit = 0x40000000

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

// Program compiles the rules. A call that none names is decided by its
// number alone, which lets the kernel cache the verdict and skip the filter.
func (f Filter) Program() []bpf.Instruction {
	unknown := bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)}
	program := []bpf.Instruction{
		load(offsetArch),
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: NativeArch, SkipTrue: 1},
		unknown,
		load(offsetCall),
		bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: x32Bit, SkipFalse: 1},
		unknown,
	}
	for _, r := range f {
		// Built from its end: whatever does not match skips the rest of the block.
		block := []bpf.Instruction{bpf.RetConstant{Val: r.action}}
		for _, c := range slices.Backward(r.When) {
			block = slices.Insert(block, 0, load(c.offset),
				bpf.Instruction(bpf.JumpIf{Cond: c.test, Val: c.value, SkipFalse: uint8(len(block))}))
		}
		program = append(program, load(offsetCall), bpf.JumpIf{Cond: bpf.JumpEqual, Val: r.Call, SkipFalse: uint8(len(block))})
		program = append(program, block...)
	}
	return append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW})
}

// Load puts every thread under the filter. It needs no_new_privs.
func (f Filter) Load() error {
	_, err := f.load(unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH)
	return err
}

func (f Filter) load(flags uintptr) (int, error) {
	raw, err := bpf.Assemble(f.Program())
	if err != nil {
		return 0, fmt.Errorf("assemble the seccomp filter: %w", err)
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, r := range raw {
		filter[i] = unix.SockFilter{Code: r.Op, Jt: r.Jt, Jf: r.Jf, K: r.K}
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, fmt.Errorf("load the seccomp filter: %w", errno)
	}
	return int(result), nil
}
