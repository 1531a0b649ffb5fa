package layer

import (
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/tree"
	"agentuser/internal/sys/xattr"
)

// maxDepth is how far a walk descends into an upper folder.
const maxDepth = 256

// An uncoverer removes from an upper folder what hides the machine's files: a file of
// the same name, a whiteout, or an opaque folder. What the machine does not have stays.
type uncoverer struct {
	machine
	// since is the time after which a file of the machine's counts as changed.
	since int64
	// all makes every one count so.
	all bool
}

// look says what the machine has at a path.
func (c uncoverer) look(path string) (exists, isFolder, changed bool) {
	var st unix.Stat_t
	if unix.Lstat(c.path(path), &st) != nil {
		return false, false, false
	}
	return true, st.Mode&unix.S_IFMT == unix.S_IFDIR, c.all || st.Ctim.Nano() >= c.since
}

// affects reports whether the project has a file at a path of the part Rest that will be removed.
func (c uncoverer) affects(rest upper, path string) bool {
	info, _ := rest.Find(path[1:]) // removing it will report the error
	_, _, changed := c.look(path)
	return info.Kind == tree.File && changed
}

// folder handles all in a folder, which may be nil, that lies over the machine's path.
func (c uncoverer) folder(dir *tree.Dir, path string, depth int) error {
	names, err := dir.Names()
	for _, name := range names {
		if err == nil && depth < maxDepth {
			err = c.entry(dir, path+"/"+name, depth+1)
		}
	}
	return err
}

func (c uncoverer) entry(parent *tree.Dir, path string, depth int) error {
	name := filepath.Base(path)
	info, err := parent.Stat(name)
	if err != nil || info.Kind == tree.Absent {
		return err
	}
	exists, isFolder, changed := c.look(path)
	switch {
	case !exists && info.Kind == tree.Special && c.all: // a whiteout, which may hide a file of the seed's
		return removeAll(parent, name)
	case !exists:
		return nil
	case isFolder && info.Kind == tree.Folder:
		dir, err := parent.Enter(name)
		if err != nil {
			return err
		}
		defer dir.Close()
		if err := c.folder(dir, path, depth); err != nil || !changed {
			return err
		}
		if err := unmark(dir); err != nil {
			return fmt.Errorf("renew %q: %w", path, err)
		}
	case changed:
		return removeAll(parent, name)
	}
	return nil
}

// opaqueMark is on a folder that was removed and made again, and hides the machine's of that name.
const opaqueMark = "user.overlay.opaque"

func unmark(dir *tree.Dir) error {
	folder, err := dir.Readable()
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := unix.Fremovexattr(int(folder.Fd()), opaqueMark); !errors.Is(err, unix.ENODATA) {
		return err
	}
	return nil
}

func copyMark(to, from *tree.Dir) error {
	target, err := to.Readable()
	if err != nil {
		return err
	}
	defer target.Close()
	source, err := from.Readable()
	if err != nil {
		return err
	}
	defer source.Close()
	return xattr.Copy(target, source, opaqueMark)
}

// setOwnerAndMode sets them in that order, as a new owner clears the setuid bit.
func setOwnerAndMode(parent *tree.Dir, name string, info tree.Info) error {
	if err := unix.Fchownat(parent.FD(), name, int(info.UID), int(info.GID), unix.AT_SYMLINK_NOFOLLOW); err != nil || info.Kind == tree.Link {
		return err
	}
	return unix.Fchmodat(parent.FD(), name, info.Mode, 0) // it is no link, and no sandbox has the layer now
}
