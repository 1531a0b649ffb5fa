// Package task is the child's side of a child.Job.
package task

import (
	"context"
	"encoding/json"
	"os"
	"syscall"

	"agentuser/internal/sys/child"
)

// Call is a job's view of its start, and its way to the parent.
type Call struct {
	*child.Call
	answers chan answer
}

// answer is what the parent says to a question.
type answer struct {
	child.Reply
	files []*os.File
}

// Handler makes do the work of a job.
func Handler[In, Out any](job child.Job[In, Out], do func(context.Context, *Call, In) (Out, error)) child.Handler {
	return child.NewHandler(string(job), func(start *child.Call, in In) error {
		call := &Call{Call: start, answers: make(chan answer)}
		go call.endWithParent()
		out, err := do(context.Background(), call, in)
		if err != nil {
			return err
		}
		value, err := json.Marshal(out)
		if err != nil {
			return err
		}
		return call.Parent.Send(child.Reply{Done: true, Value: value})
	}, true)
}

// endWithParent takes answers until the parent is gone, and then ends the process group.
func (c *Call) endWithParent() {
	for {
		var a answer
		var err error
		if a.files, err = c.Parent.ReceiveFiles(&a.Reply); err != nil {
			break
		}
		c.answers <- a
	}
	_ = syscall.Kill(0, syscall.SIGKILL)
	os.Exit(1) // the first process of a namespace survives its own signal
}

// Report sends a value to child.Options.Progress. It may be called concurrently.
func (c *Call) Report(progress any) {
	if value, err := json.Marshal(progress); err == nil {
		_ = c.Parent.Send(child.Reply{Value: value}) // if the parent is gone, so is this process in a moment
	}
}

// Ask has child.Options.Answer do what the job cannot, and returns the file that
// comes with its answer, if any. Ask one question at a time.
func (c *Call) Ask(question, into any, files ...syscall.Conn) (*os.File, error) {
	value, err := json.Marshal(question)
	if err == nil {
		err = c.Parent.Send(child.Reply{Asks: true, Value: value}, files...)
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
