package layer

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/rmtree"
	"agentuser/internal/sys/tree"
)

// maxText is the size of the largest file of an upper folder that is read. dpkg's status has a few MiB.
const maxText = 64 << 20

// An upper is an upper folder. Its methods take clean relative paths, and follow no link.
type upper struct{ *tree.Dir }

func (l layer) openUpper(part system.Part) (upper, error) {
	dir, err := tree.OpenPath(l.path(part.Upper()))
	return upper{dir}, err
}

// text returns a file's content, or nothing if that is no plain file of at most maxText.
func (u upper) text(path string) string {
	f, err := u.Read(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	if info, err := tree.StatFile(f); err != nil || info.Size > maxText {
		return ""
	}
	data, err := io.ReadAll(io.LimitReader(f, maxText))
	if err != nil {
		return ""
	}
	return string(data)
}

// replace writes a file whole and to disk, in a folder that exists. It keeps an old file's owner and mode.
func (u upper) replace(path string, data []byte) error {
	return u.In(path, func(parent *tree.Dir, name string) error {
		if parent == nil {
			return &os.PathError{Op: "write", Path: path, Err: unix.ENOENT}
		}
		old, err := parent.Stat(name)
		if err != nil {
			return err
		}
		partial := name + ".agentuser-new"
		if err := removeAll(parent, partial); err != nil {
			return err
		}
		fd, err := unix.Openat(parent.FD(), partial, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o644)
		if err != nil {
			return &os.PathError{Op: "write", Path: path, Err: err}
		}
		f := os.NewFile(uintptr(fd), path)
		if old.Kind == tree.File {
			err = errors.Join(f.Chown(int(old.UID), int(old.GID)), unix.Fchmod(fd, old.Perm()))
		} else {
			err = removeAll(parent, name)
		}
		_, writeErr := f.Write(data)
		if err := errors.Join(err, writeErr, f.Sync(), f.Close()); err != nil {
			return err
		}
		return os.NewSyscallError("rename", unix.Renameat(parent.FD(), partial, parent.FD(), name))
	})
}

// makeFolders makes a folder and those on the way to it, in place of whatever else is there.
func (u upper) makeFolders(path string) error {
	at := ""
	for name := range strings.SplitSeq(path, "/") {
		at = filepath.Join(at, name)
		err := u.In(at, func(parent *tree.Dir, name string) error {
			if info, err := parent.Stat(name); err != nil || info.Kind == tree.Folder {
				return err
			}
			return errors.Join(removeAll(parent, name), unix.Mkdirat(parent.FD(), name, 0o755))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// remove deletes a path with all that it holds.
func (u upper) remove(path string) error { return u.In(path, removeAll) }

func removeAll(parent *tree.Dir, name string) error {
	if parent == nil {
		return nil
	}
	return rmtree.RemoveIn(parent, name)
}

// empty removes all that a folder of the layer holds.
func empty(folder string) error {
	dir, err := tree.OpenPath(folder)
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Names()
	for _, name := range names {
		err = errors.Join(err, removeAll(dir, name))
	}
	return err
}
