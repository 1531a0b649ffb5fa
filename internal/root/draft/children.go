package draft

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// loginPatience bounds the wait for a pass over the logins.
const loginPatience = 30 * time.Second

// Children does each step in a child.
type Children struct{}

// Enter implements Steps. It does not wait for what the child does after the mount.
func (Children) Enter(step job.DraftStep, lowers Lowers) (*os.File, job.Entered, error) {
	type result struct {
		namespace *os.File
		entered   job.Entered
		err       error
	}
	results := make(chan result, 2)
	opts := child.Options{Answer: func(question json.RawMessage, files []*os.File) (any, *os.File, error) {
		r := result{namespace: files[0]}
		files[0], r.err = nil, json.Unmarshal(question, &r.entered)
		results <- r
		return control.None{}, nil, nil
	}}
	for layer, lower := range lowers {
		step.Layers, opts.Files = append(step.Layers, string(layer)), append(opts.Files, lower)
	}
	go func() {
		_, err := job.EnterDraft.Run(context.Background(), child.Root(), step, opts)
		if results <- (result{err: err}); err != nil {
			slog.Warn("a draft was not entered, or its base not saved", "project", step.Project.Name, "draft", step.Draft, "error", err)
		}
	}()
	r := <-results
	return r.namespace, r.entered, r.err
}

// Leave implements Steps.
func (Children) Leave(step job.DraftStep, namespace *os.File) error {
	_, err := job.LeaveDraft.Run(context.Background(), child.Root(), step, child.Options{Files: []*os.File{namespace}})
	return err
}

// ShareLogins implements Steps. If the helper dies, another makes the last pass.
func (Children) ShareLogins(step job.DraftStep, o *Overlay, wait bool) (stop func(), err error) {
	p, err := startSharing(step, o)
	if err != nil {
		return nil, err
	}
	if wait && !passed(p) {
		p.Kill()
		return nil, hint.Errorf("the helper that shares the agents' logins with a draft has ended").Next("Check this machine with: agentuser doctor")
	}
	return func() {
		if !wait {
			passed(p)
		}
		p.CloseWrite()
		finished := passed(p)
		if p.Kill(); finished {
			return
		}
		if p, err := startSharing(step, o); err == nil {
			passed(p)
			p.Kill()
		}
	}, nil
}

func passed(p *child.Process) bool {
	return p.SetReadDeadline(time.Now().Add(loginPatience)) == nil && p.Receive(new(control.None)) == nil
}

func startSharing(step job.DraftStep, o *Overlay) (*child.Process, error) {
	home, homeErr := o.Clone(Home, "lower", detached.Options{})
	merged, mergedErr := o.Clone(Home, "merged", detached.Options{})
	defer wire.CloseAll([]*os.File{home, merged})
	if err := errors.Join(homeErr, mergedErr); err != nil {
		return nil, err
	}
	step.Helper.FilesOf = new(step.Project.Agent())
	return job.ShareLogins.Start(step.Helper, control.None{}, child.Options{Files: []*os.File{home, merged}})
}
