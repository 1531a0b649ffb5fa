package child

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"syscall"

	"agentuser/internal/sys/hint"
)

// Job names work with one result. Its input and result cross as JSON. The child
// ends, with its process group, when the caller's context does or the caller dies.
type Job[In, Out any] string

type reply struct {
	Done    bool            `json:"done,omitempty"` // otherwise Value is a progress report
	Value   json.RawMessage `json:"value,omitempty"`
	Failure *hint.Failure   `json:"failure,omitempty"`
}

// Run does the job. The caller must be root.
func (j Job[In, Out]) Run(ctx context.Context, as Identity, in In, opts Options) (out Out, err error) {
	p, err := start(string(j), as, in, opts, nil)
	if err != nil {
		return out, err
	}
	defer p.Kill()
	defer context.AfterFunc(ctx, func() { _ = p.Close() })()
	for err == nil {
		var r reply
		switch err = p.Receive(&r); {
		case err != nil:
		case r.Failure != nil:
			return out, r.Failure.Err()
		case r.Done:
			err = json.Unmarshal(r.Value, &out)
			return out, err
		case opts.Progress != nil:
			opts.Progress(r.Value)
		}
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return out, fmt.Errorf("%s as %s did not finish: %w", string(j), as.User.Name, err)
}

// Handler is the child's side of the job.
func (j Job[In, Out]) Handler(do func(context.Context, *Call, In) (Out, error)) Handler {
	return handler(string(j), func(call *Call, in In) error {
		go func() {
			_ = call.Parent.Receive(new(struct{})) // returns when the parent is gone
			_ = syscall.Kill(0, syscall.SIGKILL)
			os.Exit(1) // the first process of a namespace survives its own signal
		}()
		out, err := do(context.Background(), call, in)
		if err != nil {
			return err
		}
		value, err := json.Marshal(out)
		if err != nil {
			return err
		}
		return call.Parent.Send(reply{Done: true, Value: value})
	}, true)
}

// Report sends a value to Options.Progress. It may be called concurrently.
func (c *Call) Report(progress any) {
	if value, err := json.Marshal(progress); err == nil {
		_ = c.Parent.Send(reply{Value: value}) // if the parent is gone, so is this process in a moment
	}
}
