// Package worker runs the service's unprivileged processes, the gateway and the
// filter. Each is this binary executed again, under an account of its own, with
// no capability and one connection to the monitor.
package worker

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/drop"
	"agentuser/internal/idle"
	"agentuser/internal/people"
	"agentuser/internal/wire"
)

// Worker describes one of the processes.
type Worker struct {
	// Role is the first argument that makes the binary call Main.
	Role string
	User people.User
	// Offline gives it an empty network namespace: it can use only the sockets that it is handed.
	Offline bool
	// Serve talks to one process, and returns when that is of no more use.
	Serve func(*wire.Conn) error
}

// The pause before a restart doubles while the process keeps failing.
const (
	shortestPause = 50 * time.Millisecond
	longestPause  = 5 * time.Second
)

// Supervise keeps the worker running until ctx ends, and calls failed before each restart.
func (w Worker) Supervise(ctx context.Context, failed func(error)) {
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		err := w.runOnce(ctx)
		if ctx.Err() != nil {
			return
		}
		slog.Error("restarting a worker", "role", w.Role, "error", err)
		failed(err)
		if time.Since(began) > longestPause {
			pause = shortestPause
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (w Worker) runOnce(ctx context.Context) error {
	conn, far, err := wire.Pair()
	if err != nil {
		return err
	}
	defer conn.Close()
	cmd := &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        []string{"agentuser", w.Role},
		Env:         []string{},
		Dir:         "/",
		Stderr:      struct{ io.Writer }{os.Stderr}, // through a pipe, so that it cannot truncate a log file
		ExtraFiles:  []*os.File{far},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		WaitDelay:   time.Second,
	}
	if w.Offline {
		cmd.SysProcAttr.Cloneflags = unix.CLONE_NEWNET
	}
	err = cmd.Start()
	_ = far.Close()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err = conn.Send(w.User); err == nil {
		err = w.Serve(conn)
	}
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	return fmt.Errorf("%w (%s)", err, cmd.ProcessState)
}

// Main is the worker's side: it drops root, and then calls serve.
func Main(name string, serve func(*wire.Conn) error) error {
	const monitorFD = 3
	if err := unix.CloseRange(monitorFD+1, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return os.NewSyscallError("close_range", err)
	}
	conn, err := wire.FromFile(os.NewFile(monitorFD, "monitor"))
	if err != nil {
		return err
	}
	var user people.User
	if err := conn.Receive(&user); err != nil {
		return err
	}
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0) // for ps; it would be "exe"
	if err := drop.To(user, drop.Sealed); err != nil {
		return err
	}
	go wire.FreeThreads(context.Background())
	go idle.Trim(context.Background())
	return serve(conn)
}
