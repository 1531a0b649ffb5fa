package bwrap

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A shell's statuses for a command that did not start.
const (
	statusCannotExecute = 126
	statusNotFound      = 127
)

// spawn starts the command in a session of its own. If it cannot, it says why
// on the command's standard error, and returns no pid and a status.
func spawn(command Command, stdio [3]*os.File) (pid int, status uint8) {
	shell := "/bin/sh"
	for _, candidate := range command.Shells {
		if unix.Access(candidate, unix.X_OK) == nil {
			shell = candidate
			break
		}
	}
	attr := &syscall.ProcAttr{
		Env:   append(command.Env, "SHELL="+shell),
		Files: []uintptr{stdio[0].Fd(), stdio[1].Fd(), stdio[2].Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: command.Terminal != nil},
	}
	if command.Terminal != nil {
		attr.Env = append(attr.Env, "SSH_TTY="+stdio[0].Name())
	}

	path, argv, err := resolve(command, shell)
	if err == nil && command.Through != nil {
		pid, err = syscall.ForkExec(command.Through[0], slices.Concat(command.Through, []string{path}, argv), attr)
	} else if err == nil {
		pid, err = syscall.ForkExec(path, argv, attr)
	}
	if errors.Is(err, unix.ENOEXEC) { // a script without #!, which execvp also gives to sh
		pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", path}, argv[1:]...), attr)
	}
	switch {
	case err == nil:
		return pid, 0
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		fmt.Fprintf(stdio[2], "agentuser: %.200q is not in the sandbox. Its owner can add it with: agentuser learn %s -- %s\n",
			argv[0], cmp.Or(variable(command, "AGENTUSER_PROJECT"), "NAME"), plainName(argv[0]))
		return 0, statusNotFound
	default:
		fmt.Fprintf(stdio[2], "agentuser: cannot run %.200q: %.300q\n", argv[0], err)
		return 0, statusCannotExecute
	}
}

func resolve(command Command, shell string) (path string, argv []string, err error) {
	switch {
	case len(command.Argv) > 0:
	case len(command.Line) > 0:
		return shell, []string{filepath.Base(shell), "-c", string(command.Line)}, nil
	default:
		return shell, []string{"-" + filepath.Base(shell)}, nil
	}
	for _, arg := range command.Argv {
		argv = append(argv, string(arg))
	}
	if strings.Contains(argv[0], "/") {
		return argv[0], argv, nil
	}
	if value := variable(command, "PATH"); value != "" {
		_ = os.Setenv("PATH", value) // LookPath reads it from there
	}
	if path, err = exec.LookPath(argv[0]); errors.Is(err, exec.ErrDot) {
		err = nil // the policy's PATH asked for it
	}
	return path, argv, err
}

func variable(command Command, name string) (value string) {
	for _, pair := range command.Env {
		if rest, ok := strings.CutPrefix(pair, name+"="); ok {
			value = rest
		}
	}
	return value
}

// plainName returns a command's name if it is safe to paste into a shell.
func plainName(name string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-./_"
	if len(name) > 200 || strings.Trim(name, plain) != "" {
		return "COMMAND"
	}
	return name
}

func openPipes() (inner [3]*os.File, outer []*os.File, err error) {
	for i := range inner {
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			return inner, nil, os.NewSyscallError("pipe", err)
		}
		in, out := ends[1], ends[0]
		if i == unix.Stdin {
			in, out = out, in
		}
		inner[i] = os.NewFile(uintptr(in), "pipe")
		outer = append(outer, os.NewFile(uintptr(out), "pipe"))
		if err := unix.SetNonblock(out, true); err != nil {
			return inner, nil, os.NewSyscallError("fcntl", err)
		}
	}
	return inner, outer, nil
}

// openTerminal makes a pseudo-terminal whose master, unlike creack/pty's, does not block.
func openTerminal(t Terminal, setModes func(int, []byte) error) (master, tty *os.File, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	ptmx, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	if err := unix.IoctlSetPointerInt(ptmx, unix.TIOCSPTLCK, 0); err != nil {
		return nil, nil, err
	}
	number, err := unix.IoctlGetUint32(ptmx, unix.TIOCGPTN)
	if err != nil {
		return nil, nil, err
	}
	name := fmt.Sprintf("/dev/pts/%d", number)
	fd, err := unix.Open(name, flags, 0)
	if err != nil {
		return nil, nil, err
	}
	modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return nil, nil, err
	}
	modes.Iflag |= unix.IUTF8
	err = errors.Join(
		unix.IoctlSetTermios(fd, unix.TCSETS, modes),
		setModes(fd, t.Modes),
		unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &t.Size),
	)
	return os.NewFile(uintptr(ptmx), "/dev/ptmx"), os.NewFile(uintptr(fd), name), err
}
