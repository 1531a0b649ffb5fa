package tests

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"agentuser/internal/sys/layout"
	"agentuser/tests/workstation"
)

// delegateCgroup does what systemd's Delegate=yes does on a real machine with
// cgroup v2, where limits need it: it runs the service in a group of its own.
// That takes a restart, so nothing may be using the service. On v1, and after
// the first call, it does nothing.
func delegateCgroup() error {
	const group = "/sys/fs/cgroup/service"
	if _, err := os.Stat(group); err == nil || !workstation.OnlyCgroupV2() {
		return nil
	}
	if out, err := exec.Command(workstation.Product, "setup").CombinedOutput(); err != nil {
		return fmt.Errorf("setup: %w: %s", err, out)
	}
	text, err := os.ReadFile(layout.PIDFile)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	if err := errors.Join(syscall.Kill(pid, syscall.SIGTERM), os.Mkdir(group, 0o755)); err != nil {
		return err
	}
	if !poll(func() bool { return syscall.Kill(pid, 0) != nil }) {
		return errors.New("the service did not stop")
	}
	const start = `(echo 0 >"$1/cgroup.procs" && exec setsid "$2" serve) >>"$3" 2>&1 &`
	if err := exec.Command("sh", "-c", start, "sh", group, workstation.Product, layout.ServiceLog).Run(); err != nil {
		return err
	}
	if !poll(func() bool { return exec.Command(workstation.Product, "ps").Run() == nil }) {
		return errors.New("the service did not start")
	}
	return nil
}
