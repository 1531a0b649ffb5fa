package setup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

const (
	systemPath   = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	pollInterval = 5 * time.Millisecond
	stopTime     = 30 * time.Second
)

// MonitorPID returns the pid of the running monitor, or 0. The pid file alone
// proves nothing: after a kill -9 it stays, and its number may be used again.
func MonitorPID() int {
	text, err := os.ReadFile(layout.PIDFile)
	if err != nil {
		return 0
	}
	pid, err := strconv.Atoi(string(bytes.TrimSpace(text)))
	if err != nil || !isMonitor(pid) {
		return 0
	}
	return pid
}

func isMonitor(pid int) bool {
	cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // empty once the process has ended
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	args := strings.Split(string(cmdline), "\x00")
	return bytes.Contains(status, []byte("\nUid:\t0\t0\t")) && slices.Index(args, "serve") == 1 && strings.Contains(args[0], "agentuser")
}

// runsBinary reports whether the process executes the very file at path.
func runsBinary(pid int, path string) bool {
	running, err := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
	if err != nil {
		return false
	}
	installed, err := os.Stat(path)
	return err == nil && os.SameFile(running, installed)
}

// stopMonitor ends the monitor, if there is one. With SIGTERM it ends every
// session first, and with SIGHUP they go on.
func stopMonitor(ctx context.Context, how syscall.Signal) error {
	pid := MonitorPID()
	if pid == 0 {
		return nil
	}
	process, err := os.FindProcess(pid) // holds a pidfd, so a later owner of the number is safe
	if err != nil {
		return err
	}
	defer func() { _ = process.Release() }()
	for _, sig := range []os.Signal{how, syscall.SIGKILL} {
		if isMonitor(pid) {
			if err := process.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
				return fmt.Errorf("stop the service: %w", err)
			}
		}
		if poll(ctx, stopTime, func() bool { return !isMonitor(pid) }) {
			return nil
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return fmt.Errorf("the service (pid %d) does not end", pid)
}

// startDetached runs `binary serve` in a session of its own, with nothing of
// the caller's, and waits until it answers.
func startDetached(ctx context.Context, binary string) error {
	log, err := os.OpenFile(layout.ServiceLog, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	logged, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	cmd := &exec.Cmd{
		Path: binary, Args: []string{binary, "serve"}, Dir: "/", Env: []string{systemPath},
		Stdout: log, Stderr: log, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := startAfresh(cmd); err != nil {
		return fmt.Errorf("start the service: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_ = cmd.Wait() // its own words say more than its status
		cancel()
	}()
	if awaitService(ctx) {
		return nil
	}
	_ = cmd.Process.Kill()
	said, _ := io.ReadAll(io.NewSectionReader(log, logged, 2048))
	return hint.Errorf("the service did not start: %s", bytes.TrimSpace(said)).Next("Check this machine with: sudo agentuser doctor")
}

// startAfresh starts cmd without what a process inherits unasked, and every
// sandbox would in turn: descriptors, the umask and ignored signals.
func startAfresh(cmd *exec.Cmd) error {
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return os.NewSyscallError("close_range", err)
	}
	defer syscall.Umask(syscall.Umask(0o022))
	caught := make(chan os.Signal, 1) // exec resets a signal that is caught
	defer signal.Stop(caught)
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(caught, sig)
		}
	}
	return cmd.Start()
}

// poll reports whether done came true before the limit passed or ctx ended.
func poll(ctx context.Context, limit time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for !done() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pollInterval):
		}
	}
	return true
}
