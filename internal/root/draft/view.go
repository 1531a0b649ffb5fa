package draft

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/job"
	"agentuser/internal/root/mounts"
	"agentuser/internal/sys/wire"
)

// View is a draft and its project side by side and read-only, for a reader. It
// is an overlay of its own, so it remembers nothing stale of the project and
// does not disturb the draft's sessions. It is no snapshot.
type View struct {
	// InUse says that the draft had sessions when the view was opened.
	InUse bool

	store     *Store
	draft     *state
	overlay   *overlay
	entries   int
	inventory *os.File
	opened    int64
}

// View opens a view of a draft that exists.
func (s *Store) View(name string, lowers Lowers) (*View, error) {
	d, err := s.hold(name)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	v := &View{InUse: d.users > 0, store: s, draft: d, entries: d.entries, opened: fileTime()}
	if _, err = created(d.dir); err == nil {
		v.overlay, err = mountOverlay(d.dir, lowers, readOnly)
	}
	if err == nil {
		if v.inventory, err = wire.Buffer(); err == nil {
			err = s.work(d, v.overlay, job.DraftTask{Op: job.TakeInventory}, v.inventory)
		}
		if err != nil {
			v.overlay.close()
			_ = v.inventory.Close()
		}
	}
	if err != nil {
		s.release(d)
		return nil, err
	}
	d.viewers++
	return v, nil
}

// Inventory returns the draft's change.Inventory, as JSON.
func (v *View) Inventory() (*os.File, error) { return wire.Reread(v.inventory) }

// fileTime is a time that no later change to a file can be stamped before.
func fileTime() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // fails only for an unknown clock
	return now.Nano()
}

// AwaitTick returns once every change made so far is older than any view opened
// from now on. The clock of file times moves every few milliseconds.
func AwaitTick() {
	for start := time.Now(); fileTime() <= start.UnixNano() && time.Since(start) < time.Second; {
		time.Sleep(time.Millisecond)
	}
}

// Draft returns a detached read-only mount of the draft's side of a layer.
func (v *View) Draft(layer Layer) (*os.File, error) {
	return v.overlay.clone(layer, "merged", mounts.Options{ReadOnly: true})
}

// Project returns a detached read-only mount of the real side of a layer.
func (v *View) Project(layer Layer) (*os.File, error) {
	return v.overlay.clone(layer, "lower", mounts.Options{ReadOnly: true})
}

// Close ends the view. Call it once.
func (v *View) Close() {
	_ = v.inventory.Close()
	v.overlay.close()
	v.draft.mu.Lock()
	v.draft.viewers--
	v.draft.mu.Unlock()
	v.store.release(v.draft)
}

// Reconcile tells the draft what a reader of this view has found after an apply.
// If nobody else is using the draft, its spent copies go.
func (v *View) Reconcile(found *os.File) error {
	d := v.draft
	d.mu.Lock()
	defer d.mu.Unlock()
	alone := d.users == 0 && !v.InUse && d.entries == v.entries && d.viewers == 1
	err := v.store.work(d, v.overlay, job.DraftTask{Op: job.Reconcile, Opened: v.opened, DropSpent: alone}, found)
	if err == nil && d.users > 0 {
		err = d.live.refresh()
	}
	return err
}

// CopyRenamed gives a draft its own copy of everything in the folders that it
// has renamed. Until then those files are the project's, under their old names,
// and an apply that removes the old names would take them from the draft too.
func (s *Store) CopyRenamed(name string, lowers Lowers) error {
	d, err := s.hold(name)
	if err != nil {
		return err
	}
	defer s.release(d)
	if _, err := created(d.dir); err != nil {
		return err
	}
	task := job.DraftTask{Op: job.CopyRenamed}
	if found, err := s.Helper(d.dir, task); err != nil || !found.Renamed {
		return err
	}
	h, err := s.mount(name, lowers, false)
	if err != nil {
		return err
	}
	merged, err := h.Clone(Tree)
	if err == nil {
		_, err = s.Helper(d.dir, task, merged)
		_ = merged.Close()
	}
	return errors.Join(err, h.Close())
}
