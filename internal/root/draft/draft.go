// Package draft is a keeper's part of drafts, the copy-on-write copies of a
// project. It holds the overlays that sessions use, and knows who uses which.
// Package drafts makes, compares and removes them, in a child.
package draft

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"

	"agentuser/internal/model/control"
	"agentuser/internal/model/cover"
	"agentuser/internal/model/job"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/layout"
)

// MaxDrafts is how many drafts one project may have.
const MaxDrafts = 200

// Steps are job.EnterDraft and job.LeaveDraft.
type Steps interface {
	Enter(step job.DraftStep, lowers Lowers) (namespace *os.File, made bool, err error)
	Leave(step job.DraftStep, namespace *os.File) error
}

// Children does each step in a child.
type Children struct{ Helper child.Identity }

// Enter implements Steps.
func (c Children) Enter(step job.DraftStep, lowers Lowers) (namespace *os.File, made bool, err error) {
	opts := child.Options{Answer: func(_ json.RawMessage, files []*os.File) (any, *os.File, error) {
		namespace, files[0] = files[0], nil
		return control.None{}, nil, nil
	}}
	for layer, lower := range lowers {
		step.Layers, opts.Files = append(step.Layers, string(layer)), append(opts.Files, lower)
	}
	step.Helper = c.Helper
	if made, err = job.EnterDraft.Run(context.Background(), child.Root(), step, opts); err != nil {
		_ = namespace.Close()
	}
	return namespace, made, err
}

// Leave implements Steps.
func (c Children) Leave(step job.DraftStep, namespace *os.File) error {
	step.Helper = c.Helper
	_, err := job.LeaveDraft.Run(context.Background(), child.Root(), step, child.Options{Files: []*os.File{namespace}})
	return err
}

// Handle keeps a draft mounted, and so in use.
type Handle struct {
	uses    *Uses
	name    string
	overlay *Overlay
	// Created says that this Mount made the draft.
	Created bool
}

// Mount opens a draft for sessions, and makes it if it does not exist. Handles
// of one draft share one overlay. Whatever changes the project's files at the
// start of a session, such as a repair of ACLs, must come first.
func (u *Uses) Mount(name string, lowers Lowers) (_ *Handle, err error) {
	if err := record.CheckName(name); err != nil {
		return nil, err
	}
	d := u.lock(name)
	defer u.unlock(name, d)
	h := &Handle{uses: u, name: name, overlay: d.live}
	if d.Sessions == 0 {
		h.overlay = &Overlay{Dir: filepath.Join(layout.Drafts(u.Project), name)}
		h.overlay.Namespace, h.Created, err = u.Steps.Enter(job.DraftStep{Project: u.Project, Draft: name}, lowers)
	} else {
		err = d.live.Refresh() // a new session sees what the owner has saved since
	}
	if err != nil {
		return nil, err
	}
	d.live = h.overlay
	d.Sessions++
	d.Entries++
	return h, nil
}

// Clone returns a new detached mount of one of the layers given to Mount, for
// one sandbox.
func (h *Handle) Clone(layer Layer) (*os.File, error) {
	return h.overlay.Clone(layer, "merged", detached.Options{})
}

// Fresh wraps a function that covers hidden files, so that the draft first looks
// at the project anew. An overlay remembers that a file was missing: its cover
// would be skipped, and the file would show once the overlay forgets.
func (h *Handle) Fresh(apply func([]cover.Cover) error) func([]cover.Cover) error {
	return func(covers []cover.Cover) error {
		if len(covers) > 0 {
			if err := h.overlay.Refresh(); err != nil {
				return err
			}
		}
		return apply(covers)
	}
}

// Close is called once, when the last session that got a Clone has ended. The
// unmount goes on in the background. Without discard, an error means only that the
// inventory is behind, which can make later conflicts needlessly many.
func (h *Handle) Close(discard bool) error {
	u := h.uses
	d := u.lock(h.name)
	defer u.unlock(h.name, d)
	if d.Sessions--; d.Sessions == 0 {
		defer h.overlay.Close()
		d.live = nil
	} else if !discard {
		return nil
	}
	return u.Steps.Leave(job.DraftStep{Project: u.Project, Draft: h.name, Discard: discard, Use: d.DraftUse}, h.overlay.Namespace)
}
