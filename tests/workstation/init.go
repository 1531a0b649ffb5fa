package workstation

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// runInit builds the machine, runs the command and reaps until that has ended.
func runInit(s *spec) (int, error) {
	if os.Getpid() != 1 {
		return 0, errors.New("init must be the first process of new namespaces")
	}
	// Only this thread enters the cgroup namespace, so it must mount and fork.
	runtime.LockOSThread()
	signals := catchSignals()
	unix.Umask(0o022)

	// buildRoot comes before every step that writes to an absolute path.
	for _, step := range []struct {
		what string
		do   func() error
	}{
		{"joining cgroups", s.enterCgroups},
		{"building the root", s.buildRoot},
		{"sharing out cgroup controllers", shareControllers},
		{"resetting /etc", resetEtc},
		{"adding people", addPeople},
		{"connecting the outside world", connect},
	} {
		if err := step.do(); err != nil {
			return 0, fmt.Errorf("%s: %w", step.what, err)
		}
	}

	child, err := os.StartProcess(Self, append([]string{Self}, s.Args...), &os.ProcAttr{
		Dir: s.Dir, Env: s.Env, Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
	})
	if err != nil {
		return 0, err
	}
	go forward(signals, child)
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 0, err
		}
		if pid == child.Pid {
			return shellStatus(status), nil
		}
	}
}
