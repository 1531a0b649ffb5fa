package draftfiles

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/tree"
)

// reconcile records where a reader found the draft and the project equal, so that
// the draft's next edit there does not conflict with the apply. If it may, it also
// drops the spent copies, and the draft shows the project's files there again.
//
// The reader's word can at worst damage this draft: only its own entries are dropped.
//
// Once the copies are dropped, only a checkpoint holds the applied work after an undo. A draft that
// is in use keeps them, until an apply at which it is not.
func (d Draft) reconcile(project *tree.Dir, found io.Reader) error {
	var r change.Reconciliation
	if err := json.NewDecoder(io.LimitReader(found, change.MaxReport)).Decode(&r); err != nil {
		return err
	}
	stamps, err := d.loadStamps()
	if err != nil {
		return err
	}
	for _, equal := range r.Equal {
		stamp, _ := stamps.Of(equal.Path)
		stamp.Agreed, stamp.Copy, stamp.Content, stamp.Text = d.Opened, equal.Copy, equal.Content, equal.Text
		stamp.Emptied = stamp.Emptied || equal.Copy.Kind != tree.Folder
		stamps[equal.Path] = stamp
	}
	if len(r.Equal) > 0 {
		if err := d.saveStamps(stamps); err != nil {
			return err
		}
	}
	if !d.DropSpent {
		return nil
	}
	if err = d.drop(treeLayer, r.Spent); err == nil && r.GitSpent {
		err = d.dropGitState()
	}
	if err != nil {
		return err
	}
	_, err = d.takeInventory(project)
	return err
}

// drop removes touches from a draft that is not mounted for writing.
func (d Draft) drop(layer string, paths []change.Path) error {
	if len(paths) == 0 {
		return nil
	}
	spent := change.Set{}
	for _, path := range paths {
		spent[path] = true
	}
	touched, err := d.touches(layer, isObjects)
	if err != nil || len(touched) == 0 {
		return err
	}
	upper, err := tree.OpenPath(filepath.Join(d.Dir, layer, "upper"))
	if err != nil {
		return err
	}
	defer upper.Close()
	for _, touch := range slices.Backward(touched) {
		if !spent[touch.Path] {
			continue
		}
		err := upper.In(string(touch.Path), func(parent *tree.Dir, name string) error {
			if !touch.Whole {
				return unix.Unlinkat(parent.FD(), name, unix.AT_REMOVEDIR)
			}
			return d.discard(parent.FD(), name)
		})
		if err != nil && !errors.Is(err, unix.ENOTEMPTY) {
			return fmt.Errorf("drop the draft's copy of %q: %w", touch.Path, err)
		}
	}
	return nil
}

// discard takes an entry away in one step: a half-emptied folder would read as
// deletions. Nobody waits for the trash to be emptied.
func (d Draft) discard(at int, name string) error {
	if err := unix.Unlinkat(at, name, 0); err == nil || errors.Is(err, unix.ENOENT) {
		return nil
	}
	trash := filepath.Join(d.Dir, draftjob.Trash)
	if err := os.MkdirAll(trash, 0o700); err != nil {
		return err
	}
	return unix.Renameat(at, name, unix.AT_FDCWD, filepath.Join(trash, rand.Text()))
}
