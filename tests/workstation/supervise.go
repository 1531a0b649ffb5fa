package workstation

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	scratchPattern = "agentuser-workstation-*"
	manifestName   = "cgroups.json"
)

// supervise runs one workstation and removes what it left. It holds a lock on
// the scratch folder throughout, which tells a live one from an abandoned one.
func supervise(s *spec) (status int, err error) {
	signals := catchSignals()
	sweep(s.TempDir)
	if s.Scratch, err = os.MkdirTemp(s.TempDir, scratchPattern); err != nil {
		return 0, err
	}
	held, err := lock(s.Scratch, unix.LOCK_EX)
	if err != nil {
		return 0, err
	}
	defer held.Close()
	defer func() { err = errors.Join(err, remove(s.Scratch, s.Cgroups)) }()

	if s.Cgroups, err = planCgroups(filepath.Base(s.Scratch)); err != nil {
		return 0, err
	}
	if s.InScope {
		if err := stepDown(filepath.Dir(s.Cgroups[0].Dir)); err != nil {
			return 0, err
		}
	}
	manifest, err := json.Marshal(s.Cgroups)
	if err != nil {
		return 0, err
	}
	if err := os.WriteFile(filepath.Join(s.Scratch, manifestName), manifest, 0o600); err != nil {
		return 0, err
	}

	cmd, err := s.command("init")
	if err != nil {
		return 0, err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
		Pdeathsig:  unix.SIGKILL,
	}
	runtime.LockOSThread() // Pdeathsig follows the thread that forks.
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("creating namespaces (a container must be privileged): %w", err)
	}
	go forward(signals, cmd.Process)
	state, err := cmd.Process.Wait()
	if err != nil {
		return 0, err
	}
	return shellStatus(state.Sys().(syscall.WaitStatus)), nil
}

// sweep removes the remains of workstations whose supervisor was killed. What
// it cannot remove is left for the next one to try.
func sweep(tempDir string) {
	dirs, _ := filepath.Glob(filepath.Join(tempDir, scratchPattern))
	for _, dir := range dirs {
		held, err := lock(dir, unix.LOCK_EX|unix.LOCK_NB)
		if err != nil {
			continue
		}
		var groups []cgroup
		manifest, err := os.ReadFile(filepath.Join(dir, manifestName))
		if err == nil && json.Unmarshal(manifest, &groups) == nil {
			_ = remove(dir, groups)
		}
		held.Close()
	}
}

// lock locks a folder, provided that it is root's and no link.
func lock(dir string, how int) (*os.File, error) {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	if err = unix.Fstat(int(f.Fd()), &st); err == nil && (st.Uid != 0 || st.Mode&0o077 != 0) {
		err = fmt.Errorf("%s is not private to root", dir)
	}
	if err == nil {
		err = unix.Flock(int(f.Fd()), how)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// remove cannot stray into a real folder: the mounts beneath scratch existed
// only in init's namespace.
func remove(scratch string, groups []cgroup) error {
	for _, g := range groups {
		if err := g.remove(); err != nil {
			return err
		}
	}
	return os.RemoveAll(scratch)
}

func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)
	return signals
}

func forward(signals <-chan os.Signal, to *os.Process) {
	for sig := range signals {
		_ = to.Signal(sig) // It may have just ended.
	}
}

func shellStatus(w syscall.WaitStatus) int {
	if w.Signaled() {
		return 128 + int(w.Signal())
	}
	return w.ExitStatus()
}
