package bwrap

// Init's life: tell the parent where the sandbox is; drop to the account; load
// seccomp; wait for the command; start the supervisor and the command; forward
// signals and reap; end the other processes; report. Only the first step runs
// as root, and it reads nothing but the parent's message and /proc/self.

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/drop"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/wire"
)

// commandLimit is the size of the largest Command, encoded.
const commandLimit = 4 << 20

// Init is pid 1 of a sandbox. The process must exit when it returns, and that
// ends the sandbox. setModes applies a Terminal's Modes, after root is dropped.
func Init(setModes func(tty int, modes []byte) error) error { return InitSupervised(setModes, nil) }

// InitSupervised is Init with a Supervisor, unless that is nil.
func InitSupervised(setModes func(tty int, modes []byte) error, supervisor Supervisor) error {
	if os.Getpid() != 1 {
		return errors.New("this is a sandbox's init, not a command")
	}
	if err := closeInherited(); err != nil {
		return err
	}
	parent, err := wire.FromFile(os.NewFile(controlFD, "parent"))
	if err != nil {
		return err
	}
	parent.SetLimit(commandLimit)
	_ = os.WriteFile("/proc/self/comm", []byte("agentuser-spare"), 0) // for ps; it would be a descriptor's number
	if err := sayHello(parent); err != nil {
		return err
	}
	var c confinement
	if err := parent.Receive(&c); err != nil {
		return err
	}
	_ = os.WriteFile("/proc/self/comm", []byte("agentuser-init"), 0)
	if err := drop.To(c.identity()); err != nil {
		return err
	}
	runtime.LockOSThread() // the command gets the filters and the signal mask of the thread that forks
	children, err := newReaper()
	if err != nil {
		return err
	}
	if err := c.Seccomp.load(supervisor); err != nil {
		return err
	}
	// Catching these keeps `kill 1` from ending the session.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM,
		unix.SIGPIPE, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
	if err := resetSignals(); err != nil {
		return err
	}
	reserveThreads()
	forked := runBesideFork()

	var command Command
	files, err := parent.ReceiveFiles(&command)
	if err != nil {
		return err
	} else if len(files) > 0 {
		command.Orders.Record = files[0]
	}
	inner, outer, err := prepare(command, setModes)
	if err != nil {
		return errors.Join(err, parent.Send(started{Failure: hint.Pack(err)}))
	}
	unsupervised, err := c.Seccomp.listen(supervisor, command.Orders, inner[unix.Stderr], children)
	if err != nil {
		return err
	}
	if err := parent.Send(started{Unsupervised: hint.Pack(unsupervised)}, wire.Files(outer)...); err != nil {
		return err
	} else if unsupervised != nil && command.Orders.Required {
		return unsupervised
	}
	wire.CloseAll(outer)

	pid, status := spawn(command, inner)
	forked()
	// Many programs close their output before they exit. If that closed a
	// terminal for good, the hangup would kill them.
	if command.Terminal == nil {
		wire.CloseAll(inner[:])
	}
	if pid != 0 {
		go forwardSignals(parent, pid)
		status = children.waitFor(pid, command.Terminal != nil)
	}
	wire.CloseAll(inner[:])
	if !command.Linger {
		_ = unix.Kill(-1, unix.SIGKILL)
		children.reap(0)
	}
	exit := Exit{Status: status, Lingering: children.reap(unix.WNOHANG)}
	var used unix.Rusage
	if unix.Getrusage(unix.RUSAGE_CHILDREN, &used) == nil {
		exit.CPU, exit.PeakMemory = time.Duration(used.Utime.Nano()+used.Stime.Nano()), used.Maxrss<<10
	}
	err = parent.Send(exit)
	children.reap(0)
	return err
}

// closeInherited closes all that init was started with, from binaryFD on. It spares what
// closes on exec: that is the runtime's own, which a package's init function may have made it open.
func closeInherited() error {
	open, err := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 && fd >= binaryFD {
			_ = unix.Close(fd)
		}
	}
	return err
}

// identity is init's own. The command gets none of its capabilities.
func (c confinement) identity() drop.Identity {
	id := drop.Identity{User: people.User{UID: c.UID, GID: c.GID, Groups: []uint32{c.GID}}, Sealed: true, Namespaced: c.Namespaced}
	if c.Namespaced { // to act for, and to end, the processes of any user there
		id.Keep = []uintptr{
			unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH,
			unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL, unix.CAP_SYS_PTRACE,
		}
	}
	return id
}

func sayHello(parent *wire.Conn) error {
	namespace, err := os.Open("/proc/self/ns/mnt")
	if err != nil {
		return err
	}
	defer namespace.Close()
	fd, err := unix.PidfdOpen(1, 0)
	if err != nil {
		return os.NewSyscallError("pidfd_open", err)
	}
	self := os.NewFile(uintptr(fd), "pidfd")
	defer self.Close()
	return parent.Send(hello{}, namespace, self)
}

// prepare enters the command's folder and makes its input and output. Made
// here, they belong to the account, so that /dev/stderr and `tty` work.
func prepare(command Command, setModes func(int, []byte) error) (inner [3]*os.File, outer []*os.File, err error) {
	unix.Umask(0o022)
	if err := os.Chdir(command.Dir); err != nil {
		return inner, nil, fmt.Errorf("the agent cannot enter its folder: %w", err)
	}
	if command.Terminal == nil {
		return openPipes()
	}
	master, tty, err := openTerminal(*command.Terminal, setModes)
	if err != nil {
		return inner, nil, fmt.Errorf("open a terminal: %w", err)
	}
	return [3]*os.File{tty, tty, tty}, []*os.File{master}, nil
}

func forwardSignals(parent *wire.Conn, pid int) {
	for {
		var sig syscall.Signal
		if parent.Receive(&sig) != nil {
			os.Exit(1) // no sandbox outlives its parent
		}
		_ = unix.Kill(-pid, sig)
	}
}
