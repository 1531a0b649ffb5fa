package writer

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
	"agentuser/internal/sys/xattr"
)

// ErrOvertaken means that the project no longer has what a step was planned for.
var ErrOvertaken = errors.New("it changed in the project during the apply")

// Files changes a project one entry at a time, for an apply and for an undo. Each
// call takes what was found at the path, and fails if something else is there now.
type Files struct {
	// Durable has each file on disk before it replaces another.
	Durable bool

	project *tree.Dir
	cursor  tree.Cursor
	// closing has the folders that are open to their owner for now, each with
	// its final mode.
	closing []closing
}

type closing struct {
	path change.Path
	mode uint32
}

// Fill gives an empty file its content.
type Fill func(*os.File) error

// Begin clears up after a run that was killed, and returns notes on what it dares not remove. Call Finish afterwards.
func Begin(project *tree.Dir) (f *Files, notes []string, err error) {
	f = &Files{project: project, cursor: tree.Cursor{Top: project}}
	top, err := project.Stat("")
	if err == nil && top.Mode&0o700 != 0o700 { // every replacement passes through it
		err = f.setMode(project, ".", top.Perm())
	}
	if err != nil {
		return nil, nil, err
	}
	kept, err := f.sweep()
	for _, name := range kept {
		notes = append(notes, fmt.Sprintf("An interrupted run left %q, which may be a file that you saved just then. Look at it, then remove it.", name))
	}
	return f, notes, err
}

// in calls do with the folder that holds path, having opened it to its owner if
// it was read-only.
func (f *Files) in(path change.Path, do func(dir *tree.Dir, name string) error) error {
	err := f.cursor.In(string(path), func(dir *tree.Dir, name string) error {
		if dir == nil {
			return ErrOvertaken
		}
		info, err := dir.Stat("")
		if err == nil && info.Mode&0o700 != 0o700 && path.Parent() != "" {
			err = f.setMode(dir, path.Parent(), info.Perm())
		}
		if err != nil {
			return err
		}
		return do(dir, name)
	})
	if err != nil {
		return fmt.Errorf("%q: %w", path, err)
	}
	return nil
}

// Remove deletes a file, or a folder that is empty.
func (f *Files) Remove(path change.Path, found tree.Info) error {
	return f.in(path, func(dir *tree.Dir, name string) error { return f.remove(dir, name, found) })
}

// Put makes a folder, a link, or with fill a file. Only a folder can take a folder's place.
func (f *Files) Put(path change.Path, found tree.Info, wanted change.Side, fill Fill) error {
	return f.in(path, func(dir *tree.Dir, name string) error {
		switch wanted.Kind {
		case tree.Folder:
			return f.putFolder(dir, path, found, uint32(wanted.Mode))
		case tree.Link:
			if found.Kind == tree.Absent {
				return overtaken(unix.Symlinkat(string(wanted.Target), dir.FD(), name))
			}
			spare := spareFor(found) + "-" + linkFingerprint(string(wanted.Target))
			if err := unix.Symlinkat(string(wanted.Target), f.project.FD(), spare); err != nil {
				return err
			}
			return f.exchange(spare, dir, name, found)
		default:
			return f.putFile(dir, name, found, wanted, fill)
		}
	})
}

// link gives a file of the project a second name, as the first half of a move.
func (f *Files) link(path change.Path, found tree.Info, source change.Path, moving tree.Info) error {
	file, err := f.project.Read(string(source))
	if err != nil {
		return err
	}
	defer file.Close()
	if is, err := tree.StatFile(file); err != nil || fingerprint(is) != fingerprint(moving) {
		return ErrOvertaken
	}
	return f.in(path, func(dir *tree.Dir, name string) error { return f.place(file, dir, name, found) })
}

func overtaken(err error) error {
	if errors.Is(err, unix.EEXIST) || errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.ENOENT) {
		return ErrOvertaken
	}
	return err
}

func (f *Files) putFolder(dir *tree.Dir, path change.Path, found tree.Info, mode uint32) error {
	name := path.Name()
	if found.Kind != tree.Folder {
		if err := f.remove(dir, name, found); err != nil {
			return err
		}
		unix.Umask(0)
		err := unix.Mkdirat(dir.FD(), name, mode|0o700)
		unix.Umask(0o022)
		if err != nil {
			return overtaken(err)
		}
	}
	folder, err := dir.Enter(name)
	if folder == nil {
		return errors.Join(err, ErrOvertaken)
	}
	defer folder.Close()
	f.closing = slices.DeleteFunc(f.closing, func(c closing) bool { return found.Kind == tree.Folder && c.path == path })
	return f.setMode(folder, path, mode)
}

// setMode gives a folder its mode, but keeps it open to its owner until Finish.
func (f *Files) setMode(folder *tree.Dir, path change.Path, mode uint32) error {
	if mode&0o700 != 0o700 {
		f.closing = append(f.closing, closing{path, mode})
	}
	return chmod(folder, 0o777, mode|0o700)
}

// SetTopMode has Finish give the project's folder that mode.
func (f *Files) SetTopMode(mode uint32) {
	f.closing = append(slices.DeleteFunc(f.closing, func(c closing) bool { return c.path == "." }), closing{".", mode})
}

// SetSpecialBits gives a folder the setgid and sticky bits of mode. Put leaves them as the project has them.
func (f *Files) SetSpecialBits(path change.Path, mode uint32) error {
	folder, err := f.project.Enter(string(path))
	if folder == nil {
		return errors.Join(err, ErrOvertaken)
	}
	defer folder.Close()
	return chmod(folder, unix.S_ISGID|unix.S_ISVTX, mode)
}

// chmod changes the bits in mask.
func chmod(folder *tree.Dir, mask, mode uint32) error {
	info, err := folder.Stat("")
	if err != nil || info.Mode&mask == mode&mask {
		return err
	}
	return unix.Chmod(byHandle(folder.FD()), info.Mode&^mask|mode&mask)
}

// byHandle names an open file for the calls that take only paths.
func byHandle(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// Finish closes the folders again and puts all on disk, before the other copy is let go.
func (f *Files) Finish() (err error) {
	f.cursor.Close()
	slices.SortStableFunc(f.closing, func(a, b closing) int { return len(b.path) - len(a.path) })
	for _, c := range f.closing {
		folder, enterErr := f.project.Enter(string(c.path))
		if err = errors.Join(err, enterErr); folder != nil {
			err = errors.Join(err, chmod(folder, 0o777, c.mode))
			folder.Close()
		}
	}
	top, openErr := f.project.Readable()
	if openErr != nil {
		return errors.Join(err, openErr)
	}
	defer top.Close()
	return errors.Join(err, unix.Syncfs(int(top.Fd())))
}

// putFile writes a file that has no name until it is whole. Being made in its
// own folder, it inherits that folder's group and default ACL.
func (f *Files) putFile(dir *tree.Dir, name string, found tree.Info, wanted change.Side, fill Fill) error {
	fd, err := unix.Openat(dir.FD(), ".", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	if err := fill(file); err != nil {
		return err
	}
	if wanted.SHA256 != "" {
		if sum, err := change.DigestOf(file); err != nil || sum != wanted.SHA256 {
			return cmp.Or(err, errors.New("its content is not the one that was expected"))
		}
	}
	if found.Kind == tree.File {
		inherit(file, dir, name, found)
	}
	if err := unix.Fchmod(fd, uint32(wanted.Mode)&0o777); err != nil {
		return err
	}
	if f.Durable && found.Kind != tree.Absent {
		if err := file.Sync(); err != nil {
			return err
		}
	}
	return f.place(file, dir, name, found)
}

// place gives an open file a name.
func (f *Files) place(file *os.File, dir *tree.Dir, name string, found tree.Info) error {
	handle := byHandle(int(file.Fd()))
	if found.Kind == tree.Absent {
		return overtaken(unix.Linkat(unix.AT_FDCWD, handle, dir.FD(), name, unix.AT_SYMLINK_FOLLOW))
	}
	made, err := tree.StatFile(file)
	if err != nil {
		return err
	}
	spare := spareFor(found, made)
	if err := unix.Linkat(unix.AT_FDCWD, handle, f.project.FD(), spare, unix.AT_SYMLINK_FOLLOW); err != nil {
		return err
	}
	return f.exchange(spare, dir, name, found)
}

// inherit gives file the group and ACL of the one that it replaces, as far as
// the owner may.
func inherit(file *os.File, dir *tree.Dir, name string, found tree.Info) {
	_ = file.Chown(-1, int(found.GID))
	if old, err := dir.Read(name); err == nil {
		_ = xattr.Copy(file, old, "system.posix_acl_access")
		_ = old.Close()
	}
}
