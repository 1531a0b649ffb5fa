// Package rmtree lets root delete a tree whose content somebody else chose.
//
// Unlike os.RemoveAll it never enters a mount, not even a bind mount of the same
// filesystem, and it needs a bounded number of descriptors however deep the tree.
package rmtree

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/tree"
)

// maxDepth is how far the removal descends. Folders at that level are moved to
// the top and removed from there.
const maxDepth = 64

// Remove deletes path and all that it holds. A missing path is no error, and a
// link is removed, never followed. It stops with an error at a mount point.
// The folders above path must be ones that only root controls.
func Remove(path string) error {
	_, name := filepath.Split(path)
	if name == "" || name == "." || name == ".." {
		return fmt.Errorf("remove %q: the path does not end in a name", path)
	}
	parent, err := tree.OpenPath(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	if err := RemoveIn(parent, name); err != nil {
		return fmt.Errorf("remove %s: %w", path, err)
	}
	return nil
}

// RemoveIn is Remove for a name in an open folder.
func RemoveIn(parent *tree.Dir, name string) error {
	if err := unix.Unlinkat(parent.FD(), name, 0); !errors.Is(err, unix.EISDIR) {
		return describe(name, err)
	}
	top, err := parent.Enter(name)
	if err != nil {
		return describe(name, err)
	}
	defer top.Close()
	if err := empty(top); err != nil {
		return err
	}
	return describe(name, unix.Unlinkat(parent.FD(), name, unix.AT_REMOVEDIR))
}

// empty walks top again and again until a whole pass changes nothing, because a
// listing may skip entries while others come and go.
func empty(top *tree.Dir) error {
	for {
		p := pass{top: top}
		walker := tree.Walker[struct{}]{MaxDepth: maxDepth, Visit: p.unlink, Leave: p.removeFolder}
		if err := walker.Run(context.Background(), top, struct{}{}); err != nil || !p.changed {
			return err
		}
	}
}

// A pass is one walk that deletes what it finds.
type pass struct {
	top     *tree.Dir
	changed bool
}

// unlink deletes e, unless it is a folder.
func (p *pass) unlink(e tree.Entry[struct{}]) (isFolder bool, _ error) {
	err := unix.Unlinkat(e.Parent.FD(), e.Name, 0)
	if errors.Is(err, unix.EISDIR) {
		return true, nil
	}
	p.changed = p.changed || err == nil
	return false, describe(e.Name, err)
}

// removeFolder deletes a folder that has been emptied, or moves it to the top if it
// lay too deep for that.
func (p *pass) removeFolder(e tree.Entry[struct{}], reason error) error {
	err := reason
	if reason == nil {
		err = unix.Unlinkat(e.Parent.FD(), e.Name, unix.AT_REMOVEDIR)
	} else if errors.Is(reason, tree.ErrTooDeep) {
		err = unix.Renameat(e.Parent.FD(), e.Name, p.top.FD(), rand.Text())
	}
	if errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, tree.ErrGone) {
		return nil // what is there now is left for the next pass
	}
	p.changed = p.changed || err == nil
	return describe(e.Name, err)
}

// describe adds the name to an error. That the name is gone already is no error.
func describe(name string, err error) error {
	switch {
	case err == nil || errors.Is(err, unix.ENOENT):
		return nil
	case errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EBUSY):
		return fmt.Errorf("something is mounted on %q: %w", name, err)
	default:
		return fmt.Errorf("%q: %w", name, err)
	}
}
