package draft

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/root/mounts"
	"agentuser/internal/sys/rmtree"
	"agentuser/internal/sys/tree"
)

// View is a draft and its project side by side and read-only, for a reader. It
// is an overlay of its own, so it remembers nothing stale of the project and
// does not disturb the draft's sessions. It is no snapshot.
type View struct {
	Ledger change.Ledger
	// InUse says that the draft had sessions when the view was opened.
	InUse bool

	store   *Store
	draft   *state
	overlay *overlay
	entries int
	opened  int64
}

// View opens a view of a draft that exists.
func (s *Store) View(project, name string, lowers Lowers) (*View, error) {
	d, err := s.hold(project, name)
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
		// The ledger is right even if a full disk keeps it from being saved.
		if v.Ledger, err = d.account(v.overlay.project); full(err) {
			err = nil
		} else if err != nil {
			v.overlay.close()
		}
	}
	if err != nil {
		s.letGo(d)
		return nil, err
	}
	d.viewers++
	return v, nil
}

func full(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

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
	v.overlay.close()
	v.draft.mu.Lock()
	v.draft.viewers--
	v.draft.mu.Unlock()
	v.store.letGo(v.draft)
}

// Settle records where a reader of this view found the draft and the project
// equal, so that the draft's next edit there does not conflict with the apply.
// If nobody else is using the draft, it also drops the spent copies, and the
// draft shows the project's files there again.
//
// The settlement can at worst damage this draft: only its own entries are dropped.
func (v *View) Settle(s change.Settlement) error {
	d := v.draft
	d.mu.Lock()
	defer d.mu.Unlock()
	stamps, err := d.loadStamps()
	if err != nil {
		return err
	}
	for _, equal := range s.Equal {
		stamp, _ := stamps.Of(equal.Path)
		stamp.Agreed, stamp.Copy = v.opened, equal.Copy
		stamps[equal.Path] = stamp
	}
	if len(s.Equal) > 0 {
		if err := d.saveStamps(stamps); err != nil {
			return err
		}
	}
	if d.users > 0 {
		return d.live.refresh()
	}
	if v.InUse || d.entries != v.entries || d.viewers > 1 {
		return nil
	}
	if err := errors.Join(d.drop(Tree, s.Spent), d.drop(Git, s.SpentGit)); err != nil {
		return err
	}
	_, err = d.account(v.overlay.project)
	return err
}

// drop removes touches from a draft that is not mounted for writing.
func (d *state) drop(layer Layer, paths []change.Path) error {
	if len(paths) == 0 {
		return nil
	}
	spent := change.Set{}
	for _, path := range paths {
		spent[path] = true
	}
	touched, err := touches(d.dir, layer, func(change.Path) bool { return false })
	if err != nil {
		return err
	}
	upper, err := tree.OpenPath(filepath.Join(d.dir, string(layer), "upper"))
	if err != nil {
		return err
	}
	defer upper.Close()
	trash := filepath.Join(d.dir, "trash")
	for _, touch := range slices.Backward(touched) {
		if !spent[touch.Path] {
			continue
		}
		err := upper.In(string(touch.Path), func(parent *tree.Dir, name string) error {
			if !touch.Whole {
				return unix.Unlinkat(parent.FD(), name, unix.AT_REMOVEDIR)
			}
			// In one step: a half-emptied folder would read as deletions.
			if err := rmtree.Remove(trash); err != nil {
				return err
			}
			return unix.Renameat(parent.FD(), name, unix.AT_FDCWD, trash)
		})
		if err != nil && !errors.Is(err, unix.ENOTEMPTY) {
			return fmt.Errorf("drop the draft's copy of %q: %w", touch.Path, err)
		}
	}
	return rmtree.Remove(trash)
}

// CopyRenamed gives a draft its own copy of everything in the folders that it
// has renamed. Until then those files are the project's, under their old names,
// and an apply that removes the old names would take them from the draft too.
func (s *Store) CopyRenamed(project, name string, lowers Lowers) error {
	d, err := s.hold(project, name)
	if err != nil {
		return err
	}
	defer s.letGo(d)
	var renamed []string
	var held tally
	err = walkUpper(d.dir, Tree, func(parent *tree.Dir, name, path string, info tree.Info) (bool, error) {
		if info.Kind != tree.Folder {
			return false, nil
		}
		is, err := marked(parent, name, redirectMark)
		if is {
			renamed, err = append(renamed, path), held.add(path)
		}
		return !is, err
	})
	if err != nil || len(renamed) == 0 {
		return err
	}
	h, err := s.mount(project, name, lowers, false)
	if err != nil {
		return err
	}
	err = h.overlay.inside(Tree, "merged", func(top *os.File) error { return copyUp(top, filepath.Join(d.dir, string(Tree), "upper"), renamed) })
	return errors.Join(err, h.Close())
}

func copyUp(top *os.File, upperPath string, folders []string) error {
	merged, err := tree.Open(top)
	if err != nil {
		return err
	}
	defer merged.Close()
	upper, err := tree.OpenPath(upperPath)
	if err != nil {
		return err
	}
	defer upper.Close()
	for _, folder := range folders {
		dir, err := merged.Enter(folder)
		if err == nil {
			err = dir.Walk(folder+"/", func(parent *tree.Dir, name, path string, _ tree.Info) (bool, error) {
				if own, err := upper.Find(path); err != nil || own.Kind != tree.Absent {
					return true, err
				}
				// Changing nothing is enough to make the overlay copy.
				return true, unix.Fchownat(parent.FD(), name, -1, -1, unix.AT_SYMLINK_NOFOLLOW)
			})
			dir.Close()
		}
		if err != nil {
			return fmt.Errorf("copy the renamed folder %q into the draft: %w", folder, err)
		}
	}
	return nil
}
