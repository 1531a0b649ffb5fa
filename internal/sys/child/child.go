// Package child runs a piece of agentuser in another process, under an identity
// of root's choosing, so that the kernel limits what that piece can do.
//
//	const Count child.Job[string, int] = "count"
//	n, err := Count.Run(ctx, child.As(owner), "/some/folder", child.Options{})
//
// Root executes its own binary again, in a new session, in "/", with no
// terminal and none of its variables or descriptors. That child (Main) reads one
// message, takes on the identity, and calls the Handler of that name. A Job
// answers once and ends. A Service goes on talking.
package child

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/drop"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/wire"
)

// Role is the first argument that makes the binary call Main.
const Role = "__child"

// messageLimit bounds each message between a child and its parent.
const messageLimit = 32 << 20

// Identity is all that a child is and can reach.
type Identity struct {
	drop.Identity
	// Offline gives it an empty network: it can use only the sockets that it is handed.
	Offline bool
	// Jailed makes the first of Options.Files, a detached mount, its root folder.
	Jailed bool
	// Enters makes the first of Options.Files its mount namespace.
	Enters bool
	// Namespace, if set, is a new user namespace. The child starts as root of that, and User is an id there.
	Namespace *UserNamespace
}

// UserNamespace describes a new one.
type UserNamespace struct {
	UIDs, GIDs []syscall.SysProcIDMap
	// Owns holds the CLONE_NEW flags of further new namespaces.
	Owns uintptr
}

// As is an ordinary process of user's. The user can stop or kill it, and often
// steer what it says: set a deadline where others wait, and treat the result as
// that user's word.
func As(user people.User) Identity { return Identity{Identity: drop.Identity{User: user}} }

// Root is for a child that gives up nothing.
func Root() Identity { return As(people.User{Name: "root", Groups: []uint32{0}, Home: "/root"}) }

// RootOf is root of a new user namespace. To the machine it is the user that the map makes of 0.
func RootOf(namespace UserNamespace) Identity {
	as := Root()
	as.Namespace = &namespace
	return as
}

// Confined is a process of a service account's, without a network. It has a
// process namespace of its own, so it can neither signal nor trace the
// account's other processes.
func Confined(user people.User) Identity {
	return Identity{Identity: drop.Identity{User: user, Sealed: true}, Offline: true}
}

// Options are the optional parts of a start.
type Options struct {
	// Files arrive as Call.Files. They stay open in the caller.
	Files []*os.File
	// Progress receives, in order, what a job passes to task.Call.Report.
	Progress func(report json.RawMessage)
	// Answer serves a job's task.Call.Ask, with a value or with a file, which is then closed.
	Answer func(question json.RawMessage, files []*os.File) (any, *os.File, error)
	// Start replaces (*exec.Cmd).Start, to choose a cgroup. It is called on a
	// thread that ends afterwards.
	Start func(*exec.Cmd) error
}

// opening is the first message to a child.
type opening struct {
	Identity Identity
	Input    json.RawMessage
}

// Process is a running child.
type Process struct {
	*wire.Conn
	cmd *exec.Cmd
}

// spawn starts a child that waits for Begin. Of as, it uses only Sealed, Offline, Keep, Enters and Namespace.
func spawn(name string, as Identity, opts Options, stderr io.Writer) (*Process, error) {
	_ = time.Local.String() // loads the zone, which Go opens without O_CLOEXEC, before the fork and not during it
	conn, far, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	conn.SetLimit(messageLimit)
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"agentuser", Role, name}, Env: []string{}, Dir: "/",
		Stderr: stderr, ExtraFiles: []*os.File{far}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}, WaitDelay: time.Second,
	}
	if as.Sealed {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWPID
		cmd.Env = []string{"GOMAXPROCS=1"} // until it has its identity, which every thread must take
	}
	if as.Offline {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWNET
	}
	if ns, attr := as.Namespace, cmd.SysProcAttr; ns != nil {
		attr.Cloneflags |= unix.CLONE_NEWUSER | ns.Owns
		attr.UidMappings, attr.GidMappings, attr.GidMappingsEnableSetgroups, attr.Credential = ns.UIDs, ns.GIDs, true, &syscall.Credential{}
	}
	needed := append([]uintptr{unix.CAP_SYS_CHROOT}, as.Keep...)
	if as.Enters {
		needed = append(needed, unix.CAP_SYS_ADMIN)
	}
	err = osthread.Run(func() error {
		if as.Sealed {
			if err := drop.LimitChildren(needed...); err != nil {
				return err
			}
		}
		if opts.Start != nil {
			return opts.Start(cmd)
		}
		return cmd.Start()
	})
	_ = far.Close()
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("start %s as %s: %w", name, as.User.Name, err)
	}
	return &Process{conn, cmd}, nil
}

func start(name string, as Identity, in any, opts Options, stderr io.Writer) (*Process, error) {
	if as.User.Name == "" { // the zero Identity would be root's
		return nil, fmt.Errorf("%s has no identity", name)
	}
	input, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	p, err := spawn(name, as, opts, stderr)
	if err == nil {
		p.Begin(as, input, opts.Files...)
	}
	return p, err
}

// Begin gives a waiting child its identity and its input. If it has died, the next read or write says so.
func (p *Process) Begin(as Identity, input json.RawMessage, files ...*os.File) {
	_ = p.Send(opening{as, input}, wire.Files(files)...)
}

// Kill ends the child and its process group, and says how it ended. Call Kill
// or Release, once.
func (p *Process) Kill() *os.ProcessState {
	_ = p.Close()
	_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // it is not reaped yet, so its pid still names its group
	_ = p.cmd.Wait()
	return p.cmd.ProcessState
}

// Release hangs up, and leaves the child to finish what it is doing.
func (p *Process) Release() {
	_ = p.Close()
	go func() { _ = p.cmd.Wait() }()
}
