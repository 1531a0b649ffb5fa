package copies

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/tree"
)

// tempName is what a file is called while it is written. One that a kill leaves is replaced by the next.
const tempName = ".agentuser-copy"

var (
	errChanged = errors.New("it has just changed")
	errLinked  = errors.New("it has other hard links, which would change too")
)

// put replaces what the side has at rel, provided that it still has the sum was.
func (s side) put(rel, was string, f file) error {
	full := path.Join(s.path, rel)
	if f.kind != tree.Absent && rel != "" {
		dir, err := makeFolders(s.top, path.Dir(full))
		if dir.Close(); err != nil {
			return err
		}
	}
	err := s.top.In(full, func(dir *tree.Dir, name string) error {
		if dir == nil {
			return errChanged
		}
		if s.locks {
			lock, err := openAt(dir, name+".lock", unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o644)
			if err != nil {
				return fmt.Errorf("create %s.lock: %w", name, err)
			}
			_ = lock.Close()
			defer func() { _ = unix.Unlinkat(dir.FD(), name+".lock", 0) }() // if it stays, git names it
		}
		if s.inPlace && was != "" {
			return s.overwrite(dir, name, was, f)
		}
		return s.replace(dir, name, was, f)
	})
	for rel = path.Dir(rel); f.kind == tree.Absent && rel != "." && s.removeEmpty(rel); {
		rel = path.Dir(rel)
	}
	return err
}

func (s side) removeEmpty(rel string) bool {
	return s.top.In(path.Join(s.path, rel), func(dir *tree.Dir, name string) error {
		if dir == nil {
			return unix.ENOENT
		}
		return unix.Unlinkat(dir.FD(), name, unix.AT_REMOVEDIR)
	}) == nil
}

// permFor returns the mode for f where old was. An owner's file keeps who may read it.
func (s side) permFor(f, old file) uint32 {
	perm := old.perm
	switch {
	case s.isCopy:
		return f.perm | 0o600
	case old.kind != tree.File:
		return newPerm(f.perm)
	case f.executable() == old.executable():
		return perm
	case f.executable():
		return perm | 0o100 | perm&0o044>>2
	}
	return perm &^ 0o111
}

// newPerm leaves the rest to the umask or a default ACL, unless perm is private.
func newPerm(perm uint32) uint32 {
	wide := uint32(0o666)
	if perm&0o100 != 0 {
		wide = 0o777
	}
	if perm&0o044 == 0 {
		return wide & 0o700
	}
	return wide
}

func (s side) replace(dir *tree.Dir, name, was string, f file) error {
	old, err := readFile(dir, name)
	if err != nil || old.sum != was {
		return cmp.Or(err, errChanged)
	} else if f.kind == tree.Absent {
		return unix.Unlinkat(dir.FD(), name, 0)
	}
	if err := removeAll(dir, tempName, 0); err != nil {
		return err
	}
	if f.kind == tree.Link {
		err = unix.Symlinkat(f.data, dir.FD(), tempName)
	} else {
		err = s.writeTemp(dir, f, old, !isSample(name))
	}
	if err == nil { // writing took long enough for somebody to save the file
		if now, readErr := readFile(dir, name); readErr != nil || now.sum != was {
			err = cmp.Or(readErr, errChanged)
		}
	}
	if err == nil {
		err = unix.Renameat(dir.FD(), tempName, dir.FD(), name)
	}
	if err != nil {
		_ = unix.Unlinkat(dir.FD(), tempName, 0)
	}
	return err
}

// isSample reports whether a name is that of one of git's examples, of which every repository has a dozen.
func isSample(name string) bool { return strings.HasSuffix(name, ".sample") }

func (s side) writeTemp(dir *tree.Dir, f, old file, durable bool) error {
	perm := s.permFor(f, old)
	out, err := openAt(dir, tempName, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, perm)
	if err != nil {
		return err
	}
	if _, err = out.WriteString(f.data); err == nil && (s.isCopy || old.kind == tree.File) {
		err = out.Chmod(os.FileMode(perm))
	}
	if err == nil && s.isCopy && f.modified != 0 { // so that git's index fits both
		err = setModified(dir, tempName, f.modified)
	}
	if err == nil && durable {
		err = out.Sync()
	}
	return errors.Join(err, out.Close())
}

func setModified(dir *tree.Dir, name string, modified int64) error {
	return unix.UtimesNanoAt(dir.FD(), name, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(modified)}, unix.AT_SYMLINK_NOFOLLOW)
}

// overwrite does not replace the file, as that would drop its cover in each sandbox,
// and at a moment that the agent can choose. Blank lines pad the content while its
// size changes, so that it is whole after each step.
//
// A crash of the machine between the steps can still leave the file mixed.
func (s side) overwrite(dir *tree.Dir, name, was string, f file) error {
	out, err := openAt(dir, name, unix.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer out.Close()
	info, err := tree.StatFile(out)
	switch {
	case err != nil:
		return err
	case info.Kind != tree.File || f.kind != tree.File:
		return errSpecial
	case info.Links > 1:
		return errLinked
	}
	old, err := readOpen(out, info)
	if err != nil || old.sum != was {
		return cmp.Or(err, errChanged)
	}
	padding := func(text, other string) string { return strings.Repeat("\n", max(len(other)-len(text), 0)) }
	if _, err := out.WriteAt([]byte(padding(old.data, f.data)), int64(len(old.data))); err != nil {
		return errors.Join(err, out.Truncate(int64(len(old.data))))
	} else if _, err := out.WriteAt([]byte(f.data+padding(f.data, old.data)), 0); err != nil {
		return err
	}
	if err = out.Truncate(int64(len(f.data))); err == nil && s.permFor(f, old) != old.perm {
		err = out.Chmod(os.FileMode(s.permFor(f, old)))
	}
	return errors.Join(err, out.Sync())
}

// makeFolders opens a folder, and makes what is missing of its path.
func makeFolders(parent *tree.Dir, rel string) (*tree.Dir, error) {
	name, rest, deeper := strings.Cut(rel, "/")
	dir, err := makeFolder(parent, name, 0o777)
	if err != nil || !deeper {
		return dir, err
	}
	defer dir.Close()
	return makeFolders(dir, rest)
}

func makeFolder(parent *tree.Dir, name string, perm uint32) (*tree.Dir, error) {
	if dir, err := parent.Enter(name); dir != nil || err != nil {
		return dir, err
	}
	if err := unix.Mkdirat(parent.FD(), name, perm); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, err
	}
	dir, err := parent.Enter(name)
	if err == nil && dir == nil {
		err = unix.ENOTDIR
	}
	return dir, err
}

// removeAll removes an entry of a folder that lies depth folders down, whatever its modes.
func removeAll(parent *tree.Dir, name string, depth int) error {
	err := unix.Unlinkat(parent.FD(), name, 0)
	if errors.Is(err, unix.EISDIR) {
		if err = empty(parent, name, depth); err == nil {
			err = unix.Unlinkat(parent.FD(), name, unix.AT_REMOVEDIR)
		}
	}
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

func empty(parent *tree.Dir, name string, depth int) error {
	if depth > 2*maxDepth {
		return errTooMany
	} else if err := parent.Chmod(name, 0o755); err != nil {
		return err
	}
	dir, err := parent.Enter(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Names()
	for _, name := range names {
		err = cmp.Or(err, removeAll(dir, name, depth+1))
	}
	return err
}
