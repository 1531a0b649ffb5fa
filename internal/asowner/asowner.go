// Package asowner runs a piece of agentuser as an ordinary user, so that the
// kernel limits it to what that user may do.
//
//	var Count = asowner.Job[string, int]{Name: "count", Do: count}
//	n, err := Count.Run(ctx, owner, "/some/folder", asowner.Options{})
//
// Root executes its own binary again, in a new session, in "/", with no
// terminal and none of its variables or descriptors. That child (Main) reads
// the request, drops to the user, does the job and answers. It ends, with its
// process group, when ctx ends or the parent dies.
//
// The user can stop or kill the child, and often steer what it says: set a
// deadline where others wait, and treat the result as that user's word.
package asowner

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"agentuser/internal/hint"
	"agentuser/internal/people"
	"agentuser/internal/wire"
)

// Role is the first argument that makes the binary call Main.
const Role = "__as-owner"

// messageLimit bounds a job's input, its result and each progress report.
const messageLimit = 32 << 20

// Job is work whose input and result cross as JSON.
type Job[In, Out any] struct {
	Name string
	Do   func(ctx context.Context, call *Call, in In) (Out, error)
}

// Options are the optional parts of a run.
type Options struct {
	// Files arrive as Call.Files: pipes for streams, for example. They stay
	// open in the caller.
	Files []*os.File
	// Progress receives, in order, what the job passes to Call.Report.
	Progress func(report json.RawMessage)
}

type request struct {
	Job   string          `json:"job"`
	User  people.User     `json:"user"`
	Input json.RawMessage `json:"input"`
}

type reply struct {
	Done    bool            `json:"done,omitempty"` // otherwise Value is a progress report
	Value   json.RawMessage `json:"value,omitempty"`
	Failure *hint.Failure   `json:"failure,omitempty"`
}

// Run does the job as user. The caller must be root, and the binary must pass
// the job to Main.
func (j Job[In, Out]) Run(ctx context.Context, user people.User, in In, opts Options) (out Out, err error) {
	input, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	result, err := run(ctx, request{Job: j.Name, User: user, Input: input}, opts)
	if err != nil {
		return out, err
	}
	err = json.Unmarshal(result, &out)
	return out, err
}

func run(ctx context.Context, req request, opts Options) (json.RawMessage, error) {
	conn, far, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	conn.SetLimit(messageLimit)

	cmd := &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        []string{"agentuser", Role, req.Job},
		Env:         []string{},
		Dir:         "/",
		ExtraFiles:  []*os.File{far},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = cmd.Start()
	_ = far.Close()
	if err != nil {
		return nil, fmt.Errorf("start %s as %s: %w", req.Job, req.User.Name, err)
	}
	defer func() {
		// The child is not reaped yet, so its pid still names its group.
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	}()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	err = conn.Send(req, wire.Files(opts.Files)...)
	for err == nil {
		var r reply
		switch err = conn.Receive(&r); {
		case err != nil:
		case r.Done:
			return r.Value, r.Failure.Err()
		case opts.Progress != nil:
			opts.Progress(r.Value)
		}
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return nil, fmt.Errorf("%s as %s did not finish: %w", req.Job, req.User.Name, err)
}
