package child

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/drop"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/wire"
)

// Call is a child's view of its start.
type Call struct {
	// User is who the child runs as. HOME, USER, LOGNAME and SHELL are that
	// user's, PATH is the system's, the umask is 022, and nothing else is set.
	User people.User
	// Files are those of Options.Files.
	Files []*os.File
	// Parent is the connection that a service talks on. A job leaves it alone.
	Parent *wire.Conn
}

// Handler is what the binary does as the child of one name.
type Handler struct {
	name    string
	serve   func(*Call, json.RawMessage) error
	answers bool
}

// NewHandler is for Service.Handler and package task. With answers, the parent hears of a failure.
func NewHandler[In any](name string, serve func(*Call, In) error, answers bool) Handler {
	return Handler{name, func(call *Call, input json.RawMessage) error {
		var in In
		if err := json.Unmarshal(input, &in); err != nil {
			return err
		}
		return serve(call, in)
	}, answers}
}

// Main is the child's side. A binary, a test's included, calls it and then
// exits when its first argument is Role.
func Main(handlers ...Handler) error {
	const parentFD = 3
	// Descriptors that root's own caller left open must not reach the user's programs.
	if err := unix.CloseRange(parentFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return os.NewSyscallError("close_range", err)
	}
	named := slices.DeleteFunc(handlers, func(h Handler) bool { return !slices.Equal(os.Args[2:], []string{h.name}) })
	if len(named) == 0 {
		return fmt.Errorf("this binary has no child %q", os.Args[2:])
	} else if len(named) > 1 {
		return fmt.Errorf("this binary has several children %q", os.Args[2:])
	}
	h := named[0]
	parent, err := wire.FromFile(os.NewFile(parentFD, "parent"))
	if err != nil {
		return err
	}
	parent.SetLimit(messageLimit)
	_ = os.WriteFile("/proc/self/comm", []byte("agentuser-"+h.name), 0) // for ps; it would be "exe"
	var first opening
	files, err := parent.ReceiveFiles(&first)
	if errors.Is(err, io.EOF) {
		return nil // it was never needed
	} else if err != nil {
		return err
	}
	if err = become(first.Identity, files); err != nil {
		err = fmt.Errorf("become %s: %w", first.Identity.User.Name, err)
	} else {
		err = h.serve(&Call{User: first.Identity.User, Files: files, Parent: parent}, first.Input)
	}
	if err != nil && h.answers {
		return parent.Send(Reply{Done: true, Failure: hint.Pack(err)})
	}
	return err
}

func become(as Identity, files []*os.File) error {
	if as.Jailed {
		if err := files[0].Chdir(); err != nil {
			return err
		}
		if err := unix.Chroot("."); err != nil {
			return os.NewSyscallError("chroot", err)
		}
	}
	if as.Enters {
		if err := enterMounts(files[0]); err != nil {
			return err
		}
	}
	if err := drop.To(as.Identity); err != nil {
		return err
	}
	runtime.SetDefaultGOMAXPROCS()
	syscall.Umask(0o022)
	return errors.Join(
		os.Setenv("HOME", as.User.Home),
		os.Setenv("USER", as.User.Name),
		os.Setenv("LOGNAME", as.User.Name),
		os.Setenv("SHELL", as.User.Shell),
		os.Setenv("PATH", "/usr/local/bin:/usr/bin:/bin"),
	)
}

// enterMounts moves every thread. The kernel refuses one that shares its root folder with another.
func enterMounts(namespace *os.File) error {
	defer namespace.Close()
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_UNSHARE, unix.CLONE_FS, 0, 0); errno != 0 {
		return os.NewSyscallError("unshare", errno)
	}
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_SETNS, namespace.Fd(), unix.CLONE_NEWNS, 0); errno != 0 {
		return os.NewSyscallError("setns", errno)
	}
	return nil
}
