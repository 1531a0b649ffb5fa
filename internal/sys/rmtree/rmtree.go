// Package rmtree lets root delete a tree whose content somebody else chose.
//
// Unlike os.RemoveAll it never enters a mount, not even a bind mount of the same
// filesystem, and it needs a bounded number of descriptors however deep the tree.
package rmtree

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	// maxDepth is how far the removal descends. Folders below that are moved
	// to the top and removed from there.
	maxDepth = 64
	batch    = 1024
)

// Remove deletes path and all that it holds. A missing path is no error, and a
// link is removed, never followed. It stops with an error at a mount point.
// The folders above path must be ones that only root controls.
func Remove(path string) error {
	parent, err := os.Open(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	if err := remove(nil, parent, filepath.Base(path), 0); err != nil {
		return fmt.Errorf("remove %s: %w", path, err)
	}
	return nil
}

// remove deletes name from parent. top is the tree's own folder, once it is open.
func remove(top, parent *os.File, name string, depth int) error {
	at := int(parent.Fd())
	switch err := unix.Unlinkat(at, name, 0); {
	case err == nil || errors.Is(err, unix.ENOENT):
		return nil
	case !errors.Is(err, unix.EISDIR):
		return describe(name, err)
	case depth > maxDepth:
		return describe(name, unix.Renameat(at, name, int(top.Fd()), rand.Text()))
	}
	fd, err := unix.Openat2(at, name, &unix.OpenHow{
		Flags:   unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	})
	if err != nil {
		return describe(name, err)
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	if top == nil {
		top = dir
	}
	if err := empty(top, dir, depth+1); err != nil {
		return err
	}
	return describe(name, unix.Unlinkat(at, name, unix.AT_REMOVEDIR))
}

// empty reads dir again and again until a whole pass finds nothing, because a
// listing may skip entries while others come and go.
func empty(top, dir *os.File, depth int) error {
	for found := false; ; {
		names, err := dir.Readdirnames(batch)
		if errors.Is(err, io.EOF) {
			if !found {
				return nil
			}
			found = false
			_, err = dir.Seek(0, io.SeekStart)
		}
		if err != nil {
			return err
		}
		for _, name := range names {
			found = true
			if err := remove(top, dir, name, depth); err != nil {
				return err
			}
		}
	}
}

func describe(name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EBUSY):
		return fmt.Errorf("something is mounted on %q: %w", name, err)
	default:
		return fmt.Errorf("%q: %w", name, err)
	}
}
