package drafts

import (
	"context"
	"os"
	"time"

	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/model/job"
	"agentuser/internal/model/record"
	"agentuser/internal/model/savejob"
	"agentuser/internal/root/draft"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/tree"
	"agentuser/internal/sys/wire"
)

// View is a draft and its project side by side and read-only, for a reader. It
// is an overlay of its own, so it remembers nothing stale of the project and
// does not disturb the draft's sessions. It is no snapshot.
type View struct {
	// InUse says that the draft had sessions when the view was opened, and Shared that it had other views.
	InUse, Shared bool
	// Applied says that all that the view shows has been applied.
	Applied bool

	store     *Store
	name      string
	overlay   *draft.Overlay
	entries   int
	inventory *os.File
	opened    int64
}

// View opens a view of a draft that exists. With renames, its inventory lists the renamed folders.
func (s *Store) View(ctx context.Context, name string, lowers draft.Lowers, renames bool) (*View, error) {
	if err := record.CheckName(name); err != nil {
		return nil, err
	}
	if _, _, err := s.Hold(job.DraftHold{Draft: name, View: true}); err != nil {
		return nil, err
	}
	v := &View{store: s, name: name}
	if err := v.mount(ctx, lowers, renames); err != nil {
		v.Close()
		return nil, err
	}
	return v, nil
}

func (v *View) mount(ctx context.Context, lowers draft.Lowers, renames bool) error {
	s, name := v.store, v.name
	err := s.locked(name, func(use job.DraftUse, _ *draft.Overlay) (err error) {
		v.InUse, v.Shared, v.entries, v.opened = use.Sessions > 0, use.Viewers > 1, use.Entries, tree.Now()
		if _, err := created(s.dir(name)); err != nil {
			return err
		}
		if v.overlay, err = mountOverlay(s.dir(name), lowers, readOnly); err != nil {
			return err
		}
		if v.inventory, err = wire.Buffer(); err != nil {
			return err
		}
		return s.work(use, v.overlay, draftjob.DraftTask{Op: draftjob.TakeInventory, Renames: renames}, v.inventory)
	})
	if err != nil {
		return err
	}
	return v.addBases(ctx)
}

func (v *View) addBases(ctx context.Context) error {
	bare, err := v.Inventory()
	if err != nil {
		return err
	}
	defer bare.Close()
	_ = v.inventory.Close()
	if v.inventory, err = wire.Buffer(); err != nil {
		return err
	}
	found, err := v.store.Checkpoints.Do(ctx, savejob.Task{Op: savejob.Resolve, Draft: v.name}, bare, v.inventory)
	// What times can still prove of a run without a base, they cannot once an apply has moved them.
	for _, since := range found.NoBase {
		base := savejob.Task{Op: savejob.SaveBase, Draft: v.name, Since: since, KeepRuns: true, Late: true, Afterwards: true}
		if _, failure := v.store.Checkpoints.Do(ctx, base); failure != nil {
			break // the next view tries again
		}
	}
	return err
}

// Inventory returns the draft's change.Inventory, as JSON.
func (v *View) Inventory() (*os.File, error) { return wire.Reread(v.inventory) }

// AwaitTick returns once every change made so far is older than any view opened
// from now on. The clock of file times moves every few milliseconds.
func AwaitTick() {
	for start := time.Now(); tree.Now() <= start.UnixNano() && time.Since(start) < time.Second; {
		time.Sleep(time.Millisecond)
	}
}

// Draft returns a detached read-only mount of the draft's side of a layer.
func (v *View) Draft(layer draft.Layer) (*os.File, error) {
	return v.overlay.Clone(layer, "merged", detached.Options{ReadOnly: true})
}

// Project returns a detached read-only mount of the real side of a layer.
func (v *View) Project(layer draft.Layer) (*os.File, error) {
	return v.overlay.Clone(layer, "lower", detached.Options{ReadOnly: true})
}

// Close ends the view. Call it once.
func (v *View) Close() {
	v.unmount()
	v.store.release()
}

// unmount keeps the view's hold, so the keeper goes on counting the sessions that enter.
func (v *View) unmount() {
	_ = v.inventory.Close()
	if v.overlay != nil {
		v.overlay.Close()
	}
	v.inventory, v.overlay = nil, nil
}

// discard removes the draft, unless a session has had it since the view was opened.
func (v *View) discard() error {
	v.unmount()
	return v.store.locked(v.name, func(use job.DraftUse, _ *draft.Overlay) error {
		if use.Sessions == 0 && (v.InUse || use.Entries != v.entries) {
			return change.DraftChanged(v.store.Project, v.name, "discarded")
		}
		use.Viewers-- // this one
		return v.store.discard(v.name, use)
	})
}

// Reconcile tells the draft what a reader of this view has found after an apply.
// If nobody else has used the draft since the view was opened, its spent copies go.
func (v *View) Reconcile(ctx context.Context, found *os.File) (dropped bool, err error) {
	if v.InUse { // its next changes start from what was applied. Without this state, they conflict where they could merge
		_, _ = v.store.Checkpoints.Do(ctx, savejob.Task{Op: savejob.SaveBase, Draft: v.name, Since: v.opened, KeepRuns: true, Late: true})
	}
	err = v.store.locked(v.name, func(use job.DraftUse, live *draft.Overlay) error {
		dropped = use == job.DraftUse{Viewers: 1, Entries: v.entries} && !v.InUse && !v.Shared
		err := v.store.work(use, v.overlay, draftjob.DraftTask{Op: draftjob.Reconcile, Opened: v.opened, DropSpent: dropped}, found)
		if err == nil && live != nil {
			err = live.Refresh(draft.Tree)
		}
		return err
	})
	return dropped, err
}
