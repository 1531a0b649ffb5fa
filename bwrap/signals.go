package bwrap

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sigaction is the kernel's struct of that name on amd64 and arm64. Its zero
// value asks for the default action.
type sigaction struct {
	handler uintptr
	_       [3]uint64 // flags, restorer, mask
}

const (
	lastSignal    = 64
	sigsetSize    = 8
	ignoreHandler = 1 // SIG_IGN
)

// resetSignals leaves no signal ignored, and none blocked in this thread. Both
// settings pass through exec, from whatever started the service to the agent.
// os/signal cannot undo them for libc's own signals, which make passes on ignored.
func resetSignals() error {
	for sig := uintptr(1); sig <= lastSignal; sig++ {
		var current sigaction
		err := rtSigaction(sig, nil, &current)
		if err == nil && current.handler == ignoreHandler {
			err = rtSigaction(sig, &sigaction{}, nil)
		}
		if err != nil {
			return err
		}
	}
	return os.NewSyscallError("sigprocmask", unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil))
}

func rtSigaction(sig uintptr, set, old *sigaction) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, sig, uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), sigsetSize, 0, 0)
	if errno != 0 {
		return os.NewSyscallError("rt_sigaction", errno)
	}
	return nil
}
