package layer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/sparse"
	"agentuser/internal/sys/tree"
	"agentuser/internal/sys/xattr"
)

// startFrom makes a new layer a copy of the project's, whose sessions may be running.
// The base is written last, so a copy that was cut short starts again.
func (l layer) startFrom(folder *os.File) error {
	if _, err := os.Stat(l.path(system.Notes, baseNote)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	project, err := tree.Open(folder)
	if err != nil {
		return err
	}
	defer project.Close()
	note, err := project.Read(system.Notes + "/" + baseNote)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it has never been mounted
	} else if err != nil {
		return err
	}
	defer note.Close()
	for _, part := range system.Parts() {
		if err := l.copyUpper(project, part); err != nil {
			return err
		}
	}
	data, err := io.ReadAll(note)
	if err != nil {
		return err
	}
	return atomicfile.Write(l.path(system.Notes, baseNote), data, 0o600)
}

// A place is a folder of the copy, with its path there.
type place struct {
	dir  *tree.Dir
	path string
}

// A copier copies one upper folder.
type copier struct {
	top upper
	// linked holds the path of the copy of each file with several names, by the original's inode.
	linked map[uint64]string
}

func (l layer) copyUpper(project *tree.Dir, part system.Part) error {
	if err := empty(l.path(part.Upper())); err != nil {
		return err
	}
	from, err := project.Enter(part.Upper())
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := l.openUpper(part)
	if err != nil {
		return err
	}
	defer to.Close()
	c := copier{to, map[uint64]string{}}
	var open []*tree.Dir
	return tree.Walker[place]{
		MaxDepth: maxDepth,
		Visit: func(e tree.Entry[place]) (bool, error) {
			info, err := e.Parent.Stat(e.Name)
			if err == nil {
				err = c.copy(e, info)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return false, fmt.Errorf("%q: %w", e.State.path+e.Name, err)
			}
			return err == nil && info.Kind == tree.Folder, nil
		},
		Enter: func(e tree.Entry[place], original *tree.Dir) (place, error) {
			dir, err := e.State.dir.Enter(e.Name)
			if open = append(open, dir); err == nil {
				err = copyMark(dir, original)
			}
			return place{dir, e.State.path + e.Name + "/"}, err
		},
		Leave: func(e tree.Entry[place], reason error) error {
			if last := len(open) - 1; last == strings.Count(e.State.path, "/") { // else it was never entered
				open[last].Close()
				open = open[:last]
			}
			if errors.Is(reason, tree.ErrGone) {
				return nil
			}
			return reason
		},
	}.Run(context.Background(), from, place{to.Dir, ""})
}

// copy copies an entry, without a folder's content.
func (c copier) copy(e tree.Entry[place], info tree.Info) (err error) {
	to := e.State.dir
	switch info.Kind {
	case tree.Folder:
		err = unix.Mkdirat(to.FD(), e.Name, 0o700)
	case tree.Link:
		var target string
		if target, err = e.Parent.Target(e.Name); err == nil {
			err = unix.Symlinkat(target, to.FD(), e.Name)
		}
	case tree.File:
		if first, ok := c.linked[info.Inode]; ok {
			return c.top.In(first, func(parent *tree.Dir, name string) error { return unix.Linkat(parent.FD(), name, to.FD(), e.Name, 0) })
		}
		if err = copyEntry(to, e.Parent, e.Name, info); err == nil && info.Links > 1 {
			c.linked[info.Inode] = e.State.path + e.Name
		}
		return errors.Join(err, setTime(to, e.Name, info))
	case tree.Special:
		var st unix.Stat_t
		if err := unix.Fstatat(e.Parent.FD(), e.Name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil || st.Mode&unix.S_IFMT == unix.S_IFSOCK {
			return err
		}
		err = unix.Mknodat(to.FD(), e.Name, st.Mode, 0) // a named pipe, or a whiteout
		if st.Mode&unix.S_IFMT == unix.S_IFCHR {
			return err // the kernel made the original, so its owner is the machine's root
		}
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return setOwnerAndMode(to, e.Name, info)
}

func copyEntry(toDir, fromDir *tree.Dir, name string, info tree.Info) error {
	from, err := fromDir.Read(name)
	if err != nil {
		return err
	}
	defer from.Close()
	fd, err := unix.Openat(toDir.FD(), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	to := os.NewFile(uintptr(fd), name)
	return errors.Join(sparse.Copy(to, from, info.Size), setOwnerAndMode(toDir, name, info), xattr.Copy(to, from, "system.posix_acl_access"), to.Close())
}

func setTime(parent *tree.Dir, name string, info tree.Info) error {
	at := unix.NsecToTimespec(info.Modified)
	return unix.UtimesNanoAt(parent.FD(), name, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW)
}
