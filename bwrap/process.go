package bwrap

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/drop"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/wire"
)

// Command is what runs in a sandbox.
type Command struct {
	// Argv is looked up in Env's PATH. If it is empty, the shell runs Line,
	// or is a login shell if that is empty too.
	Argv [][]byte
	Line []byte
	// Through, if set, is run instead, with the command's file and arguments after its own.
	Through []string
	// Shells are tried in order. The first that the sandbox has becomes SHELL.
	Shells []string
	Env    []string
	Dir    string
	// Terminal, if not nil, becomes the command's controlling terminal.
	Terminal *Terminal
	// Linger keeps the sandbox until its last process ends, not just the command.
	Linger bool
	Orders Orders
}

// Terminal describes a new pseudo-terminal.
type Terminal struct {
	Size unix.Winsize
	// Modes are passed to the function that Init was given.
	Modes []byte
}

// Stdio is the outer end of a command's input and output: a terminal's master,
// or else three pipes. All are non-blocking, and the caller closes them.
type Stdio struct {
	Terminal              *os.File
	Stdin, Stdout, Stderr *os.File
}

// The conversation with init, in order. After that, init takes any number of
// syscall.Signal values, and says the command's Exit once.
type (
	hello       struct{} // from init, still root, with its mount namespace and a pidfd
	confinement struct { // to init
		UID, GID uint32
		Seccomp  Seccomp
		// Namespaced says that the Sandbox has Users.
		Namespaced bool
	}
	// Command, to init, with the Record of its Orders.
	started struct { // from init, with the Stdio
		Failure, Unsupervised *hint.Failure
	}
)

// Exit is how a command ended.
type Exit struct {
	// Status is the command's, or 128 plus the signal that ended it.
	Status uint8
	// Lingering says that other processes go on. Otherwise none is left.
	Lingering bool
	// CPU is what the processes that have ended have used, and PeakMemory the most bytes
	// that one of them has held. Both are zero if the sandbox was killed.
	CPU        time.Duration
	PeakMemory int64
}

// startTime bounds each of init's two answers.
const startTime = time.Minute

// Process is a sandbox, from its start until Close.
type Process struct {
	cmd          *exec.Cmd
	control      *wire.Conn
	confinement  confinement
	complaints   *os.File // what bwrap and init wrote to standard error
	reaped       sync.Once
	unsupervised error

	mu   sync.Mutex
	init *os.File // a pidfd, between Ready and Close
}

// Start launches bwrap by calling start, which is (*exec.Cmd).Start or a
// function that also chooses a network and a cgroup. It is called on a thread
// that ends afterwards. Start does not wait for the sandbox.
func Start(sandbox Sandbox, start func(*exec.Cmd) error) (*Process, error) {
	p, err := Prestart(sandbox, start)
	if err == nil {
		_ = p.Confine() // if bwrap has failed, Ready tells why
	}
	return p, err
}

// Confine lets the init of a Prestart go on. It fails if that has died.
func (p *Process) Confine() error { return p.control.Send(p.confinement) }

// Prestart is Start, but init waits, still root, until Confine is called. Ready may come before that.
func Prestart(sandbox Sandbox, start func(*exec.Cmd) error) (*Process, error) {
	path, err := Path()
	if err != nil {
		return nil, err
	}
	// Run by descriptor, the binary need not be in the sandbox, nor still on disk.
	binary, err := os.OpenFile("/proc/self/exe", unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer binary.Close()
	control, far, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	defer far.Close()
	complaints, err := wire.Buffer()
	if err != nil {
		return nil, errors.Join(err, control.Close())
	}

	p := &Process{control: control, complaints: complaints}
	p.confinement = confinement{UID: sandbox.UID, GID: sandbox.GID, Seccomp: sandbox.Seccomp, Namespaced: sandbox.Users != nil}
	p.cmd = &exec.Cmd{
		Path:        path,
		Args:        append([]string{"bwrap"}, sandbox.args()...),
		Env:         []string{},
		Dir:         "/",
		Stderr:      p.complaints,
		ExtraFiles:  []*os.File{far, binary, sandbox.Users},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = osthread.Run(func() error {
		stayUnconfined()
		if err := drop.LimitChildren(unix.CAP_SYS_ADMIN); err != nil { // bwrap mounts
			return err
		}
		return start(p.cmd)
	})
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("start bwrap: %w", err)
	}
	return p, nil
}

// stayUnconfined keeps AppArmor from attaching a profile to the program that
// this thread starts next, if the thread has none. Ubuntu's profile for bwrap is
// meant for ordinary users' namespaces, and denies its child every capability:
// init could not drop root. A caller that the admin has confined stays so.
func stayUnconfined() {
	const attr = "/proc/thread-self/attr/apparmor/"
	if current, _ := os.ReadFile(attr + "current"); string(current) == "unconfined\n" {
		_ = os.WriteFile(attr+"exec", []byte("exec unconfined"), 0) // if it matters, init's failure says so
	}
}

// Ready waits until bwrap has built the sandbox, and returns its mount
// namespace, which the caller closes. Nothing runs in there before Run.
func (p *Process) Ready() (mountNamespace *os.File, err error) {
	files, err := p.answer(&hello{})
	if err != nil {
		return nil, err
	}
	if len(files) != 2 {
		wire.CloseAll(files)
		return nil, errors.New("the sandbox's init sent no namespace")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.init = files[1]
	return files[0], nil
}

// Run starts the command. As in a shell, one that cannot be executed says so
// on its standard error and has the status 126 or 127.
func (p *Process) Run(command Command) (Stdio, error) {
	var record []syscall.Conn
	if command.Orders.Record != nil {
		record = append(record, command.Orders.Record)
	}
	_ = p.control.Send(command, record...) // if init has died, its answer tells why
	var reply started
	files, err := p.answer(&reply)
	if reply.Unsupervised != nil {
		p.unsupervised = fmt.Errorf("%w: %w", ErrUnsupervised, reply.Unsupervised.Err())
	}
	switch {
	case err != nil:
	case reply.Failure != nil:
		err = reply.Failure.Err()
	case p.unsupervised != nil && command.Orders.Required:
		err = p.unsupervised
	case command.Terminal != nil && len(files) == 1:
		return Stdio{Terminal: files[0]}, nil
	case command.Terminal == nil && len(files) == 3:
		return Stdio{Stdin: files[0], Stdout: files[1], Stderr: files[2]}, nil
	default:
		err = errors.New("the sandbox's init sent no input and output")
	}
	wire.CloseAll(files)
	return Stdio{}, err
}

// Unsupervised says, after Run, why the command's Orders are not followed. It is nil if they are.
func (p *Process) Unsupervised() error { return p.unsupervised }

func (p *Process) answer(message any) ([]*os.File, error) {
	_ = p.control.SetReadDeadline(time.Now().Add(startTime))
	defer func() { _ = p.control.SetReadDeadline(time.Time{}) }()
	files, err := p.control.ReceiveFiles(message)
	if err != nil {
		return nil, hint.Errorf("the sandbox did not start: %w", p.explain(err)).Next("Check this machine with: agentuser doctor")
	}
	return files, nil
}

// explain prefers the first line of bwrap's or init's last words to err.
func (p *Process) explain(err error) error {
	said, _ := io.ReadAll(io.NewSectionReader(p.complaints, 0, 1024))
	if line, _, _ := bytes.Cut(said, []byte("\n")); len(line) > 0 {
		return errors.New(string(line))
	}
	return err
}

// PID is that of bwrap, from which all of the sandbox descends.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the command's process group.
func (p *Process) Signal(signal syscall.Signal) error { return p.control.Send(signal) }

// Wait returns when the command has ended.
func (p *Process) Wait() Exit {
	var exit Exit
	if err := p.control.Receive(&exit); err != nil {
		p.Kill()
		p.reap()
		return Exit{Status: 128 + uint8(syscall.SIGKILL)} // what the kernel sends to all when init ends
	}
	return exit
}

// WaitEmpty returns, after Wait, when a lingering sandbox's last process has ended.
func (p *Process) WaitEmpty() {
	_ = p.control.Receive(&Exit{}) // unlike reap, this holds no thread
	p.reap()
}

// reap waits for bwrap, which outlasts all that is in the sandbox.
func (p *Process) reap() {
	p.reaped.Do(func() {
		if p.cmd.Process != nil {
			_ = p.cmd.Wait()
		}
	})
}

// Kill ends every process in the sandbox, without waiting. It may be called at
// any time.
func (p *Process) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.init != nil {
		_ = unix.PidfdSendSignal(int(p.init.Fd()), syscall.SIGKILL, nil, 0)
	}
	_ = p.control.Close() // an init that we do not know yet ends when it sees this
}

// Close kills the sandbox, waits until it is gone, and releases it. Call it once.
func (p *Process) Close() {
	p.Kill()
	p.reap()
	p.mu.Lock()
	defer p.mu.Unlock()
	wire.CloseAll([]*os.File{p.init, p.complaints})
	p.init = nil
}
