package writer

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/tree"
	"agentuser/internal/sys/xattr"
)

var errOvertaken = errors.New("it changed in the project during the apply")

// files carries out a plan.
type files struct {
	project *tree.Dir
	// closing has the folders that are open to their owner for now, each with
	// its final mode.
	closing []closing
}

type closing struct {
	path change.Path
	mode uint32
}

// carryOut writes before it deletes, so that a moved file is never in neither
// place. Only what is in the way goes early.
func (p *plan) carryOut(parts *change.Importer) (err error) {
	f := &files{project: p.project}
	kept, err := f.sweep()
	if err != nil {
		return err
	}
	for _, name := range kept {
		p.outcome.Notes = append(p.outcome.Notes, fmt.Sprintf("An interrupted apply left %q, which may be a file that you saved just then. Look at it, then remove it.", name))
	}
	defer func() { err = errors.Join(err, f.finish()) }()

	replaced := change.Set{} // folders that give way to a file or link
	for _, s := range p.steps {
		replaced[s.Path] = !s.skip && s.found.Kind == tree.Folder && (s.New.Kind == tree.File || s.New.Kind == tree.Link)
	}
	removeAll := func(early bool) error {
		for _, s := range slices.Backward(p.steps) {
			if !s.skip && replaced.Covers(s.Path) == early && (s.New.Kind == tree.Absent || replaced[s.Path]) {
				if err := f.in(s.Path, func(dir *tree.Dir, name string) error { return f.remove(dir, name, s.found) }); err != nil {
					return err
				}
			}
		}
		return nil
	}
	if err := removeAll(true); err != nil {
		return err
	}
	for _, s := range p.steps {
		var content io.Reader
		if s.exported {
			if content, err = parts.Next(); err != nil {
				return err
			}
		}
		if s.skip {
			continue
		} else if replaced[s.Path] {
			s.found = tree.Info{}
		}
		if err := f.put(s, content); err != nil {
			return err
		}
		p.tally(s)
	}
	return removeAll(false)
}

func (p *plan) tally(s step) {
	if !s.isFile() {
		p.outcome.Folders++
	} else if p.outcome.Applied++; s.Ignored {
		p.outcome.Ignored++
	}
}

// in calls do with the folder that holds path, having opened it to its owner if
// it was read-only.
func (f *files) in(path change.Path, do func(dir *tree.Dir, name string) error) error {
	err := f.project.In(string(path), func(dir *tree.Dir, name string) error {
		if dir == nil {
			return errOvertaken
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

func (f *files) put(s step, content io.Reader) error {
	if s.New.Kind == tree.Absent {
		return nil
	}
	return f.in(s.Path, func(dir *tree.Dir, name string) error {
		switch s.New.Kind {
		case tree.Folder:
			return f.putFolder(dir, name, s)
		case tree.Link:
			if s.found.Kind == tree.Absent {
				return overtaken(unix.Symlinkat(string(s.New.Target), dir.FD(), name))
			}
			spare := spareFor(s.found)
			if err := unix.Symlinkat(string(s.New.Target), f.project.FD(), spare); err != nil {
				return err
			}
			return f.exchange(spare, dir, name, s.found)
		default:
			return f.putFile(dir, name, s, content)
		}
	})
}

func overtaken(err error) error {
	if errors.Is(err, unix.EEXIST) || errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.ENOENT) {
		return errOvertaken
	}
	return err
}

func (f *files) putFolder(dir *tree.Dir, name string, s step) error {
	if s.found.Kind != tree.Folder {
		if err := f.remove(dir, name, s.found); err != nil {
			return err
		}
		unix.Umask(0)
		err := unix.Mkdirat(dir.FD(), name, uint32(s.New.Mode)|0o700)
		unix.Umask(0o022)
		if err != nil {
			return overtaken(err)
		}
	}
	folder, err := dir.Enter(name)
	if folder == nil {
		return errors.Join(err, errOvertaken)
	}
	defer folder.Close()
	return f.setMode(folder, s.Path, uint32(s.New.Mode))
}

// setMode gives a folder its mode, but keeps it open to its owner until finish.
func (f *files) setMode(folder *tree.Dir, path change.Path, mode uint32) error {
	if mode&0o700 != 0o700 {
		f.closing = append(f.closing, closing{path, mode})
	}
	return chmod(folder, mode|0o700)
}

// chmod leaves a folder's setgid and sticky bits as the project has them.
func chmod(folder *tree.Dir, mode uint32) error {
	info, err := folder.Stat("")
	if err != nil || info.Perm() == mode {
		return err
	}
	if err := unix.Chmod(byHandle(folder.FD()), info.Mode&^0o777|mode); err != nil {
		return err
	}
	// Otherwise its times would look like those of a folder moved into place.
	return unix.UtimesNano(byHandle(folder.FD()), nil)
}

// byHandle names an open file for the calls that take only paths.
func byHandle(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// finish closes the folders again and puts all on disk, before the draft lets go
// of its copies.
func (f *files) finish() (err error) {
	slices.SortStableFunc(f.closing, func(a, b closing) int { return len(b.path) - len(a.path) })
	for _, c := range f.closing {
		folder, enterErr := f.project.Enter(string(c.path))
		if err = errors.Join(err, enterErr); folder != nil {
			err = errors.Join(err, chmod(folder, c.mode))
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
func (f *files) putFile(dir *tree.Dir, name string, s step, content io.Reader) error {
	fd, err := unix.Openat(dir.FD(), ".", unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(file, hash), io.LimitReader(content, s.New.Size+1))
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return draftjob.ErrCutShort
	case err != nil:
		return err
	case size != s.New.Size, s.New.SHA256 != "" && s.New.SHA256 != fmt.Sprintf("%x", hash.Sum(nil)):
		return errors.New("it changed in the draft during the apply")
	}
	if s.found.Kind == tree.File {
		inherit(file, dir, name, s.found)
	}
	if err := unix.Fchmod(fd, uint32(s.New.Mode)&0o777); err != nil {
		return err
	}
	if s.found.Kind == tree.Absent {
		return overtaken(unix.Linkat(unix.AT_FDCWD, byHandle(fd), dir.FD(), name, unix.AT_SYMLINK_FOLLOW))
	}
	if err := file.Sync(); err != nil {
		return err
	}
	made, err := tree.StatFile(file)
	if err != nil {
		return err
	}
	spare := spareFor(s.found, made)
	if err := unix.Linkat(unix.AT_FDCWD, byHandle(fd), f.project.FD(), spare, unix.AT_SYMLINK_FOLLOW); err != nil {
		return err
	}
	return f.exchange(spare, dir, name, s.found)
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
