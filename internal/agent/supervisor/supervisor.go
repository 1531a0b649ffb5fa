// Package supervisor carries out, for the processes of a sandbox, the system
// calls that its filter cannot judge from their registers. It is one thread of the
// sandbox's init, with the agent's ids. It has no privilege unless sudo is on: see credentials.go.
//
// A caller can change its memory, its descriptors and its files at any moment.
// So a call that is guarded is never checked and then left to the kernel: the
// supervisor copies the arguments, finds the file, and acts on its own descriptor.
// Only the kernel can start a program, so the rules for commands are no such guard: see exec.go.
//
// The thread never waits for a FIFO or a lease. It tries such a call again, between others.
//
// As a thread of init, it costs a login no further process, and there is no moment
// after an exec in which the agent could trace it. The sandbox ends if init does.
//
// # Where it differs from the kernel
//
// There is no supervisor before Linux 5.19, in a container that has a seccomp
// listener, or if kernel.yama.ptrace_scope is 2 or 3. Then openat2 gives ENOSYS, and
// chmod with the setuid or setgid bit gives EPERM. The same holds for a caller that
// is not dumpable, as its memory cannot be read. Otherwise:
//
//   - A caller under Landlock gets ENOSYS from openat2, except with O_PATH.
//   - If the caller is being traced or has a seccomp filter of its own, O_PATH gives a
//     descriptor that is open for reading. It gives ENOSYS for anything but a readable
//     file or folder, and under Landlock.
//   - A path into /proc/PID gives EACCES if that is init's, or belongs to another
//     process in a nested sandbox or outside the caller's. Files such as status and
//     cmdline can still be opened.
//   - Root of a nested user namespace has only the agent's rights over files.
//   - A call gives EINTR, with nothing done, if a signal arrives before the supervisor
//     has it and the handler lacks SA_RESTART. That includes execve and the unlinks of
//     replace.go. Python, for one, does not repeat an unlink.
//   - An open that waits for a FIFO or a lease is tried again every 5 ms.
//   - A terminal that openat2 opens never becomes the controlling one.
//   - With mapped ownership, chmod of another group's setgid folder gives EPERM unless
//     it drops the bit, as the kernel would clear that unnoticed.
//
// # With sudo
//
// A file of root's, or of an account that a package has added, may get the setuid and
// setgid bits, which give no right in a sandbox. A file of the agent's or in the
// agent's group may not get the latter, and nothing of the agent's the former.
// Creating a file with either bit gives EPERM for everybody. dpkg, install, tar and
// cp -p create it first, and then call chmod.
//
// Root's signals to the agent's processes arrive as if from pid 1 and the agent's uid.
// They do not arrive without a supervisor, from a statically linked program, for
// SIGURG, through tgkill, or through kill with 0 or -1. A program of root's that needs
// the usual layout of memory, such as one built with ThreadSanitizer, must be started
// with `sudo setarch "$(uname -m)"`.
package supervisor

import (
	"errors"
	"math"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/seccomp"
)

// call is a row of the table.
type call struct {
	seccomp.Match
	// serve answers the call, or returns the error for it, or a *blockedError.
	serve func(*caller) error
	// refusal is the answer where serve returns errCannot.
	refusal unix.Errno
}

// errLeaveToKernel is the refusal of a row that guards nothing. After any error, the kernel does the call.
const errLeaveToKernel unix.Errno = 0

// errCannot says that the supervisor cannot stand in for this caller.
var errCannot = errors.New("the call cannot be supervised")

// table lists all that the supervisor does, but for replacingCalls and exec.go. Rows for the same system call differ only in their Match.
func table(setID uint32, sudo bool) []call {
	calls := []call{
		{seccomp.Call(unix.SYS_OPENAT2), openat2, unix.ENOSYS},
		{seccomp.Call(unix.SYS_LANDLOCK_RESTRICT_SELF), noteLandlock, unix.EPERM},
	}
	if setID&unix.S_ISGID != 0 {
		calls = append(calls, chmodCalls(unix.S_ISGID)...)
	}
	if sudo {
		calls = slices.Concat(calls, chmodCalls(unix.S_ISUID), signallingCalls())
	}
	return calls
}

// chmodCalls covers each call that can give a file this bit.
func chmodCalls(bit uint32) []call {
	return append(olderCalls(bit),
		call{seccomp.Call(unix.SYS_FCHMOD, seccomp.Has(1, bit)), fchmod, unix.EPERM},
		call{seccomp.Call(unix.SYS_FCHMODAT, seccomp.Has(2, bit)), fchmodat, unix.EPERM},
		call{seccomp.Call(unix.SYS_FCHMODAT2, seccomp.Has(2, bit)), fchmodat2, unix.EPERM},
	)
}

// Supervisor is a bwrap.Supervisor.
type Supervisor struct{}

// Calls returns the calls that it answers in every sandbox.
func (Supervisor) Calls(setID uint32) []seccomp.Match {
	return matchesOf(table(setID, permitted() != 0))
}

// Prepare returns those that it answers in this one too. orders are a job.Supervision, if there are any.
func (Supervisor) Prepare(orders []byte, record, stderr *os.File) (more []seccomp.Match, serve func(*seccomp.Listener, uint32, sync.Locker) error, err error) {
	s := &server{copied: copiedFiles()}
	if len(s.copied) > 0 { // only then, as they slow each unlink
		more = matchesOf(replacingCalls())
	}
	if len(orders) > 0 {
		s.commands, err = newCommands(orders, record, stderr)
	}
	if s.commands != nil {
		more = append(more, execCalls()...)
	}
	return more, s.serve, err
}

func matchesOf(rows []call) (matches []seccomp.Match) {
	for _, row := range rows {
		matches = append(matches, row.Match)
	}
	return matches
}

// server is what all calls share.
type server struct {
	thread
	listener *seccomp.Listener
	backlog  []*seccomp.Request // received, and not yet begun
	calls    []call
	setID    uint32
	reaping  sync.Locker
	waiting  []waiting
	copied   []string  // see copiedFiles
	commands *commands // nil if they are neither recorded nor refused

	locks   uint64 // the hard RLIMIT_LOCKS that the sandbox starts with
	filters uint64 // how many seccomp filters it starts with
}

// blockedError is that of a call that has to wait.
type blockedError struct {
	// retry is like a row's serve, but returns EAGAIN while the call goes on waiting.
	retry   func() error
	release func()
}

func (*blockedError) Error() string { return "the call has to wait" }

type waiting struct {
	*caller
	*blockedError
}

const (
	retryEvery = 5 * time.Millisecond
	shortTurn  = 300 * time.Microsecond
	// errRestart is ERESTARTSYS. As it delivers a signal, the kernel turns that
	// into EINTR or a new call, as the handler has asked.
	errRestart = unix.Errno(512)
)

// serve answers calls until the listener or the record of commands fails.
func (s *server) serve(listener *seccomp.Listener, setID uint32, reaping sync.Locker) error {
	var locks unix.Rlimit
	if err := errors.Join(takeThread(), unix.Getrlimit(unix.RLIMIT_LOCKS, &locks)); err != nil {
		return err
	}
	s.listener, s.setID, s.reaping, s.locks = listener, setID, reaping, locks.Max
	s.thread = thread{permitted: permitted(), agent: credentials{uid: unix.Getuid(), gid: unix.Getgid(), groups: []int{unix.Getgid()}}}
	s.calls = append(table(setID, s.sudo()), replacingCalls()...)
	s.filters = readStatus(unix.AT_FDCWD, "/proc/thread-self/status").number("Seccomp_filters", 10) + 1 // the listener's
	for retried := time.Now(); ; {
		timeout := -time.Second
		if len(s.waiting) > 0 {
			timeout = retryEvery
		}
		request, err := s.next(timeout)
		if err != nil {
			return err
		}
		switch {
		case request == nil:
		case isExec(request):
			if err := s.exec(request); err != nil {
				return err
			}
		default:
			s.begin(request)
		}
		if time.Since(retried) >= retryEvery {
			s.waiting, retried = slices.DeleteFunc(s.waiting, waiting.ends), time.Now()
		}
	}
}

func (s *server) next(timeout time.Duration) (request *seccomp.Request, err error) {
	if len(s.backlog) == 0 {
		return s.listener.Receive(timeout)
	}
	request, s.backlog = s.backlog[0], s.backlog[1:]
	return request, nil
}

// takeThread gives the goroutine a thread for good, with a umask of its own and no signals.
func takeThread() error {
	runtime.LockOSThread()
	// From Linux 6.12, a thread that asks for short turns gets them sooner on a busy machine, though no more time.
	if attr, err := unix.SchedGetAttr(0, 0); err == nil {
		attr.Runtime = uint64(shortTurn.Nanoseconds())
		_ = unix.SchedSetAttr(0, attr, 0)
	}
	all := unix.Sigset_t{Val: [16]uint64{math.MaxUint64}}
	return errors.Join(
		os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_FS)),
		os.NewSyscallError("sigprocmask", unix.PthreadSigmask(unix.SIG_SETMASK, &all, nil)),
	)
}

func (s *server) begin(request *seccomp.Request) {
	row := s.calls[slices.IndexFunc(s.calls, func(row call) bool { return row.Call == request.Call })]
	if isReplacing(request) && !s.namesCopy(request) {
		request.Continue()
		return
	}
	c, err := s.newCaller(request)
	if err != nil {
		fail(request, err, row.refusal)
		return
	}
	if err = c.become(c.as); err == nil {
		err = row.serve(c)
	}
	if b, ok := errors.AsType[*blockedError](err); ok {
		s.waiting = append(s.waiting, waiting{c, b})
		return
	}
	c.finish(err, row.refusal)
}

// ends tries a call again, and reports whether it is over.
func (w waiting) ends() bool {
	var err error = unix.ESRCH
	if w.Waits() {
		if err = w.become(w.as); err == nil {
			err = w.retry()
		}
	}
	if errors.Is(err, unix.EAGAIN) {
		if !w.signalled() {
			return false
		}
		err = errRestart
	}
	w.release()
	w.finish(err, unix.EIO)
	return true
}

func fail(request *seccomp.Request, err error, refusal unix.Errno) {
	if refusal == errLeaveToKernel {
		request.Continue()
	} else {
		request.Fail(errnoOf(err, refusal))
	}
}

func errnoOf(err error, otherwise unix.Errno) unix.Errno {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return otherwise
}
