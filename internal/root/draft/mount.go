package draft

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"agentuser/internal/model/cover"
	"agentuser/internal/model/job"
	"agentuser/internal/root/mounts"
)

// Handle keeps a draft mounted, and so in use.
type Handle struct {
	store   *Store
	draft   *state
	overlay *overlay
	// Created says that this Mount made the draft.
	Created bool
}

// Mount opens a draft for sessions, and makes it if it does not exist. Handles
// of one draft share one overlay. Whatever changes the project's files at the
// start of a session, such as a repair of ACLs, must come first.
func (s *Store) Mount(name string, lowers Lowers) (*Handle, error) {
	return s.mount(name, lowers, true)
}

func (s *Store) mount(name string, lowers Lowers, mayCreate bool) (*Handle, error) {
	d, err := s.hold(name)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	var made bool
	if d.users == 0 {
		made, err = s.mountOverlay(d, lowers, mayCreate)
	} else {
		err = d.live.refresh() // a new session sees what the owner has saved since
	}
	if err != nil {
		s.release(d)
		return nil, err
	}
	d.users++
	d.entries++
	return &Handle{store: s, draft: d, overlay: d.live, Created: made}, nil
}

func (s *Store) mountOverlay(d *state, lowers Lowers, mayCreate bool) (made bool, err error) {
	if _, err = created(d.dir); mayCreate && errors.Is(err, ErrNotFound) {
		made, err = true, s.create(d.dir)
	}
	if err != nil {
		return false, err
	}
	// A marker that a crash has left stays: an earlier time is the safe one.
	if err = os.Symlink("-", filepath.Join(d.dir, "entered")); err == nil || errors.Is(err, fs.ErrExist) {
		d.live, err = mountOverlay(d.dir, lowers, writable)
	}
	if err != nil && made {
		err = errors.Join(err, s.Helper.Remove(d.dir))
	}
	return made, err
}

// Clone returns a new detached mount of one of the layers given to Mount, for
// one sandbox.
func (h *Handle) Clone(layer Layer) (*os.File, error) {
	return h.overlay.clone(layer, "merged", mounts.Options{})
}

// Fresh wraps a function that covers hidden files, so that the draft first looks
// at the project anew. An overlay remembers that a file was missing: its cover
// would be skipped, and the file would show once the overlay forgets.
func (h *Handle) Fresh(apply func([]cover.Cover) error) func([]cover.Cover) error {
	return func(covers []cover.Cover) error {
		if len(covers) > 0 {
			if err := h.overlay.refresh(); err != nil {
				return err
			}
		}
		return apply(covers)
	}
}

// Close is called once, when the last session that got a Clone has ended. The
// unmount goes on in the background. An error means only that the
// inventory is behind, which can make later conflicts needlessly many.
func (h *Handle) Close() error {
	d := h.draft
	defer h.store.release(d)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.users--; d.users > 0 {
		return nil
	}
	defer h.overlay.close()
	d.live = nil
	return h.store.work(d, h.overlay, job.DraftTask{Op: job.TakeInventory})
}
