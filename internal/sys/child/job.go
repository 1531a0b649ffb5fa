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
type Job[In, Out any] string

type reply struct {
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
		var r reply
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
	_ = p.Send(reply{Value: encoded, Failure: hint.Pack(err)}, files...) // the next read reports it
}

// answer is what the parent says to a question.
type answer struct {
	reply
	files []*os.File
}

// Handler is the child's side of the job.
func (j Job[In, Out]) Handler(do func(context.Context, *Call, In) (Out, error)) Handler {
	return handler(string(j), func(call *Call, in In) error {
		call.answers = make(chan answer)
		go func() {
			for { // until the parent is gone
				var a answer
				var err error
				if a.files, err = call.Parent.ReceiveFiles(&a.reply); err != nil {
					break
				}
				call.answers <- a
			}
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

// Ask has Options.Answer do what the job cannot, and returns the file that
// comes with its answer, if any. Ask one question at a time.
func (c *Call) Ask(question, into any, files ...syscall.Conn) (*os.File, error) {
	value, err := json.Marshal(question)
	if err == nil {
		err = c.Parent.Send(reply{Asks: true, Value: value}, files...)
	}
	if err != nil {
		return nil, err
	}
	a := <-c.answers
	if a.Failure != nil {
		return nil, a.Failure.Err()
	}
	if len(a.files) > 0 {
		return a.files[0], json.Unmarshal(a.Value, into)
	}
	return nil, json.Unmarshal(a.Value, into)
}
