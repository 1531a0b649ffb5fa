package child

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"syscall"

	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// Job names work with one result. Its input and result cross as JSON. The child
// ends, with its process group, when the caller's context does or the caller dies.
// Package task is the child's side.
type Job[In, Out any] string

// Reply is a message about a job, in either direction.
type Reply struct {
	Done    bool            `json:"done,omitempty"` // otherwise Value is a progress report
	Asks    bool            `json:"asks,omitempty"` // or a question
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
		var r Reply
		var files []*os.File
		if files, err = p.ReceiveFiles(&r); r.Asks && opts.Answer != nil {
			p.answer(opts.Answer(r.Value, files))
		}
		wire.CloseAll(files)
		switch {
		case err != nil, r.Asks:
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

func (p *Process) answer(value any, file *os.File, err error) {
	encoded, _ := json.Marshal(value) // the parent's own types
	var files []syscall.Conn
	if file != nil {
		defer file.Close()
		files = append(files, file)
	}
	_ = p.Send(Reply{Value: encoded, Failure: hint.Pack(err)}, files...) // the next read reports it
}
