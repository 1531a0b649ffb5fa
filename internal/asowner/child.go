package asowner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"agentuser/internal/drop"
	"agentuser/internal/hint"
	"agentuser/internal/people"
	"agentuser/internal/wire"
)

// Call is a job's view of the run that it is part of.
type Call struct {
	// User is who the job runs as. HOME, USER, LOGNAME and SHELL are that
	// user's, PATH is the system's, the umask is 022, and nothing else is set.
	User people.User
	// Files are those of Options.Files.
	Files []*os.File

	parent *wire.Conn
}

// Report sends a value to Options.Progress. It may be called concurrently.
func (c *Call) Report(progress any) {
	if value, err := json.Marshal(progress); err == nil {
		_ = c.parent.Send(reply{Value: value}) // if the parent is gone, so is this process in a moment
	}
}

// Runner is a Job of any type.
type Runner interface {
	name() string
	do(call *Call, input json.RawMessage) (json.RawMessage, error)
}

func (j Job[In, Out]) name() string { return j.Name }

func (j Job[In, Out]) do(call *Call, input json.RawMessage) (json.RawMessage, error) {
	var in In
	if err := json.Unmarshal(input, &in); err != nil {
		return nil, err
	}
	out, err := j.Do(context.Background(), call, in)
	if err != nil {
		return nil, err
	}
	return json.Marshal(out)
}

// Main is the child's side. A binary, a test's included, calls it and then
// exits when its first argument is Role.
func Main(jobs ...Runner) error {
	const parentFD = 3
	// Descriptors that root's own caller left open must not reach the
	// user's programs.
	if err := unix.CloseRange(parentFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return os.NewSyscallError("close_range", err)
	}
	parent, err := wire.FromFile(os.NewFile(parentFD, "parent"))
	if err != nil {
		return err
	}
	parent.SetLimit(messageLimit)
	var req request
	files, err := parent.ReceiveFiles(&req)
	if err != nil {
		return err
	}
	go func() {
		_ = parent.Receive(new(struct{})) // returns when the parent is gone
		_ = syscall.Kill(0, syscall.SIGKILL)
	}()

	value, err := serve(jobs, req, &Call{User: req.User, Files: files, parent: parent})
	return parent.Send(reply{Done: true, Value: value, Failure: hint.Pack(err)})
}

func serve(jobs []Runner, req request, call *Call) (json.RawMessage, error) {
	if err := drop.To(req.User, drop.Ordinary); err != nil {
		return nil, fmt.Errorf("become %s: %w", req.User.Name, err)
	}
	syscall.Umask(0o022)
	if err := errors.Join(
		os.Setenv("HOME", req.User.Home),
		os.Setenv("USER", req.User.Name),
		os.Setenv("LOGNAME", req.User.Name),
		os.Setenv("SHELL", req.User.Shell),
		os.Setenv("PATH", "/usr/local/bin:/usr/bin:/bin"),
	); err != nil {
		return nil, err
	}
	for _, job := range jobs {
		if job.name() == req.Job {
			return job.do(call, req.Input)
		}
	}
	return nil, fmt.Errorf("this binary has no job %q", req.Job)
}
