package sudo

import (
	"fmt"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
)

// takeNotes undoes what system.SudoScript has done to the variables, and returns its note of the signals.
func (v variables) takeNotes() (signals string) {
	for name, value := range maps.Clone(v) {
		if own, held := strings.CutPrefix(name, system.SudoHeld); held {
			delete(v, name)
			v[own] = value
		}
	}
	signals = v[system.SudoSignals]
	delete(v, system.SudoSignals)
	return signals
}

// restoreSignals makes the program that this goroutine executes block and ignore what the caller did. Go's
// runtime holds on to SIGPROF and the signals for faults, so those are never ignored. Without a note,
// it leaves ignored only SIGHUP, SIGINT and those of job control, and unblocks the signals that end a process.
func restoreSignals(note string) error {
	var blocked, ignored uint64
	if n, _ := fmt.Sscanf(note, "SigBlk: %x\nSigIgn: %x", &blocked, &ignored); n != 2 {
		return nil
	}
	for bit := range 64 {
		if ignored&(1<<bit) != 0 {
			signal.Ignore(syscall.Signal(bit + 1))
		}
	}
	runtime.LockOSThread()
	return os.NewSyscallError("sigprocmask", unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{Val: [16]uint64{blocked}}, nil))
}
