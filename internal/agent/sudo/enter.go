package sudo

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// ResumeRole is the first argument that makes system.Program call Resume.
const ResumeRole = "__sudo"

// disguise starts the name of each of the caller's variables on the way to Resume,
// so that none means anything to nsenter, its loader or Go's runtime.
const disguise = "CALLER_"

// grant is the way to root.
type grant struct {
	namespace, mirror *os.File
	owner             uint32 // of the namespace: the agent
	entered           bool   // this process is in the namespace, and the kernel lets none enter its own
}

func askForGrant() (*grant, error) {
	socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: system.SudoSocket})
	if err != nil {
		return nil, hint.Errorf("the sandbox does not answer: %w", err).Next("See whether sudo is on with: agentuser status")
	}
	conn := wire.New(socket)
	defer conn.Close()
	var answer system.SudoGrant
	files, err := conn.ReceiveFiles(&answer)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the sandbox does not answer: %w", err)
	case answer.Failure != nil:
		return nil, answer.Failure.Err()
	case len(files) != 2:
		return nil, fmt.Errorf("the sandbox has sent %d descriptors instead of 2", len(files))
	}
	g := &grant{namespace: files[0], mirror: files[1]}
	if g.owner, err = unix.IoctlGetUint32(int(g.namespace.Fd()), unix.NS_GET_OWNER_UID); err != nil {
		return nil, fmt.Errorf("ask whose the namespace is: %w", err)
	}
	granted, err := g.namespace.Stat()
	if err != nil {
		return nil, err
	}
	own, err := os.Stat("/proc/self/ns/user")
	g.entered = err == nil && os.SameFile(own, granted)
	return g, err
}

// handover is Resume's first argument. The working folder and sudo's own arguments follow, as they need not be UTF-8.
type handover struct {
	Caller identity
	Mirror int // a descriptor
}

// enter replaces the process with Resume, as root of the namespace.
func (g *grant) enter(caller identity, args []string) error {
	nsenter, err := find("nsenter", "")
	if err != nil {
		return hint.Errorf("%w", err).Next("The machine needs util-linux. If it was removed with sudo, the owner can run: agentuser system reset")
	}
	// Unlike the originals, these copies stay open across exec.
	namespace, err := unix.Dup(int(g.namespace.Fd()))
	if err != nil {
		return os.NewSyscallError("dup", err)
	}
	h := handover{Caller: caller}
	if h.Mirror, err = unix.Dup(int(g.mirror.Fd())); err != nil {
		return os.NewSyscallError("dup", err)
	}
	state, err := json.Marshal(h)
	if err != nil {
		return err
	}
	dir, _ := unix.Getwd() // Resume says so if it needs one
	var env []string
	for _, pair := range os.Environ() {
		env = append(env, disguise+pair)
	}
	argv := []string{"sudo", "--user=/proc/self/fd/" + strconv.Itoa(namespace), "--setuid=0", "--setgid=0", "--", system.Program, ResumeRole, string(state), dir}
	return cannotExecute(nsenter, syscall.Exec(nsenter, slices.Concat(argv, args), env))
}

// Resume is the rest of Main, as root of the namespace. args are those after ResumeRole.
func Resume(args []string) int { return report(resume(args)) }

func resume(args []string) error {
	var h handover
	if len(args) < 2 || json.Unmarshal([]byte(args[0]), &h) != nil {
		return errors.New("this is a step of sudo, not a command")
	}
	o, err := parse(args[2:])
	if err != nil {
		return err
	}
	if err = unix.Fchdir(h.Mirror); err == nil {
		err = unix.Chroot(".")
	}
	if err != nil {
		return fmt.Errorf("unable to enter root's view of the sandbox: %w", err)
	}
	// A command that is meant for one folder must not run in another.
	if err := unix.Chdir(args[1]); err != nil && o.runs() && !o.login && !strings.HasPrefix(o.dir, "/") {
		return hint.Errorf("unable to return to the working directory: %s", describe(err)).Next("Change to another, or name one with: sudo -D /")
	}
	env := os.Environ()
	for i, pair := range env {
		env[i] = strings.TrimPrefix(pair, disguise)
	}
	r, err := newRequest(o, h.Caller, env)
	if err != nil {
		return err
	}
	return r.carryOut()
}
