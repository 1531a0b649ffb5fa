// Package draft is a keeper's part of drafts, the copy-on-write copies of a
// project. It holds the overlays that sessions use, and knows who uses which.
// Package drafts makes, compares and removes them, in a child.
package draft

import (
	"errors"
	"os"
	"path/filepath"

	"agentuser/internal/model/cover"
	"agentuser/internal/model/job"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/layout"
)

// MaxDrafts is how many drafts one project may have.
const MaxDrafts = 200

// Steps are job.EnterDraft, job.LeaveDraft and job.ShareLogins.
type Steps interface {
	Enter(step job.DraftStep, lowers Lowers) (namespace *os.File, entered job.Entered, err error)
	Leave(step job.DraftStep, namespace *os.File) error
	// ShareLogins goes on until stop is called. With wait, the logins are the same when it returns.
	ShareLogins(step job.DraftStep, o *Overlay, wait bool) (stop func(), err error)
}

// Handle keeps a draft mounted, and so in use.
type Handle struct {
	uses    *Uses
	step    job.DraftStep
	overlay *Overlay
	// Entered is empty unless this Mount began a run of sessions.
	job.Entered
}

// Mount opens a draft for sessions, and makes it if it does not exist. Handles
// of one draft share one overlay. Whatever changes the project's files at the
// start of a session, such as a repair of ACLs, must come first.
func (u *Uses) Mount(step job.DraftStep, lowers Lowers) (_ *Handle, err error) {
	name := step.Draft
	if err := record.CheckName(name); err != nil {
		return nil, err
	}
	d := u.lock(name)
	defer u.unlock(name, d)
	h := &Handle{uses: u, step: step, overlay: d.live}
	if d.Sessions > 0 {
		for layer := range lowers { // a new session sees what the owner has saved since
			err = errors.Join(err, d.live.Refresh(layer))
		}
	} else {
		h.overlay = &Overlay{Dir: filepath.Join(layout.Drafts(step.Project.Name), name)}
		if h.overlay.Namespace, h.Entered, err = u.Steps.Enter(step, lowers); err != nil {
			return nil, err
		} else if d.stopSharing, err = u.Steps.ShareLogins(step, h.overlay, !h.Made); err != nil {
			h.overlay.Close()
		} else {
			d.stopFollowing = h.overlay.followObjects(lowers[Git] != nil)
		}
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
			if err := h.overlay.Refresh(Tree); err != nil {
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
	d := u.lock(h.step.Draft)
	defer u.unlock(h.step.Draft, d)
	if d.Sessions--; d.Sessions == 0 {
		defer h.overlay.Close()
		d.live = nil
		d.stopFollowing()
		d.stopSharing()
	} else if !discard {
		return nil
	}
	h.step.Discard, h.step.Use = discard, d.DraftUse
	return u.Steps.Leave(h.step, h.overlay.Namespace)
}
