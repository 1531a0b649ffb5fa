package sudo

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/safetext"
)

// carryOut does what was asked, in a process that can take the target's ids or has them.
func (r *request) carryOut() error {
	if r.validate {
		return nil
	}
	if r.list && len(r.command) == 0 {
		host, err := os.Hostname()
		fmt.Printf("User %s may run the following commands on %s:\n    (ALL : ALL) NOPASSWD: ALL\n", safetext.Line(r.caller.Name), host)
		return err
	}
	c, err := commandOf(r.options, cmp.Or(r.env["SHELL"], r.caller.Shell), r.target)
	if err != nil {
		return err
	}
	if r.list {
		fmt.Println(strings.Join(append([]string{c.path}, c.typed...), " "))
		return nil
	}
	if err := r.becomeTarget(); err != nil {
		return err
	}
	chooseLayout(r.target.UID == 0)
	if err := r.changeFolder(); err != nil {
		return err
	}
	unix.Umask(unix.Umask(0) | 0o022)
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return os.NewSyscallError("close_range", err)
	}
	if err := restoreSignals(r.signals); err != nil {
		return err
	}
	env := environment(r.options, r.env, r.caller, r.target, c).pairs()
	if err = r.execute(c.path, c.argv, env); errors.Is(err, unix.ENOEXEC) { // a script without "#!"
		err = r.execute("/bin/sh", slices.Concat([]string{"sh", c.path}, c.argv[1:]), env)
	}
	return cannotExecute(c.path, err)
}

func (r *request) becomeTarget() error {
	if os.Geteuid() != 0 {
		return nil
	}
	var groups []int
	for _, gid := range r.target.Groups {
		groups = append(groups, int(gid))
	}
	err := syscall.Setgroups(groups)
	if err == nil {
		err = syscall.Setgid(int(r.target.GID))
	}
	if err == nil {
		err = syscall.Setuid(int(r.target.UID))
	}
	if errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("unable to become %s: one of its ids is above 65534, where a sandbox has none", r.target.Name)
	} else if err != nil {
		return fmt.Errorf("unable to become %s: %s", r.target.Name, describe(err))
	}
	return nil
}

// chooseLayout gives root's programs the kernel's older layout of memory, by which the sandbox's
// filter knows their calls of kill: see package supervisor. It holds for what this goroutine executes.
func chooseLayout(forRoot bool) {
	const query, older = 0xffffffff, 0x200000 // ADDR_COMPAT_LAYOUT
	runtime.LockOSThread()
	persona, _, errno := unix.RawSyscall(unix.SYS_PERSONALITY, query, 0, 0)
	if errno != 0 {
		return
	}
	if persona &^= older; forRoot {
		persona |= older
	}
	_, _, _ = unix.RawSyscall(unix.SYS_PERSONALITY, persona, 0, 0) // some containers refuse it, and all else works without
}

func (r *request) changeFolder() error {
	dir := r.dir
	if dir == "" && r.login {
		dir = r.target.Home
	}
	if dir == "" {
		return nil
	}
	err := unix.Chdir(dir)
	if err == nil {
		return nil
	}
	err = fmt.Errorf("unable to change directory to %s: %s", dir, describe(err))
	if r.dir == "" { // many accounts have no home, and their shell starts all the same
		report(err)
		return nil
	}
	return err
}

// execute returns nil only if the command runs in the background.
func (r *request) execute(path string, argv, env []string) error {
	if !r.background {
		return syscall.Exec(path, argv, env)
	}
	_, err := syscall.ForkExec(path, argv, &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true}})
	return err
}

func cannotExecute(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("unable to execute %s: %s", path, describe(err))
}

// describe words a system call's error as the C library does.
func describe(err error) string {
	text := err.Error()
	return strings.ToUpper(text[:1]) + text[1:]
}
