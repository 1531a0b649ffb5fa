package files

import (
	"errors"
	"path"
	"runtime"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

func (s *server) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	return s.withName(in, name, search, func(parent *node, p string) error { return s.enter(in, parent, p, out) })
}

// enter tells the kernel what is at a path.
func (s *server) enter(in *fuse.InHeader, parent *node, p string, out *fuse.EntryOut) error {
	f, err := s.open(p, unix.O_PATH)
	if errors.Is(err, unix.ENOENT) {
		s.nodes.removed(parent, path.Base(p))
	}
	if err != nil {
		return err
	}
	defer f.close()
	n := s.nodes.found(parent, path.Base(p), &f.Stat_t)
	out.NodeId, out.Attr = n.id, s.attributes(in, &f.Stat_t)
	s.watches.use(parent)
	s.watches.add(n, p, idOf(&f.Stat_t))
	return nil
}

func (s *server) Forget(id, lookups uint64) { s.watches.remove(s.nodes.forget(id, lookups)) }

// creating is inFolder for an op that makes a file. The kernel has applied the caller's umask already.
// Each thread has its own, which AllThreadsSyscall cannot set, as it needs the same result from all.
func (s *server) creating(p string, op func(folder int, name string) error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	unix.Umask(0)
	return s.inFolder(p, op)
}

// add has op make a name in the request's folder.
func (s *server) add(in *fuse.InHeader, name string, out *fuse.EntryOut, op func(folder int, name string) error) fuse.Status {
	return s.withName(in, name, change, func(parent *node, p string) error {
		if err := s.creating(p, op); err != nil {
			return err
		}
		s.nodes.removed(parent, name)
		return s.enter(in, parent, p, out)
	})
}

func (s *server) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return s.add(&in.InHeader, name, out, func(folder int, name string) error {
		return unix.Mkdirat(folder, name, in.Mode&^setID) // as the kernel does; setgid is inherited
	})
}

func (s *server) Mknod(_ <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	kind := in.Mode & unix.S_IFMT
	if in.Mode&setID != 0 || kind != unix.S_IFREG && kind != unix.S_IFIFO && kind != unix.S_IFSOCK {
		return fuse.EPERM
	}
	return s.add(&in.InHeader, name, out, func(folder int, name string) error { return unix.Mknodat(folder, name, in.Mode, 0) })
}

func (s *server) Symlink(_ <-chan struct{}, in *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	return s.add(in, name, out, func(folder int, name string) error { return unix.Symlinkat(target, folder, name) })
}

func (s *server) Link(_ <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	return s.add(&in.InHeader, name, out, func(folder int, name string) error {
		old := s.nodes.get(in.Oldnodeid)
		oldPath := s.nodes.path(old)
		if fd, ok := s.nodes.borrow(old, anyAccess); ok {
			if err := s.checkNamed(fd, oldPath); err != nil {
				return err
			}
		}
		return s.inFolder(oldPath, func(oldFolder int, oldName string) error { return unix.Linkat(oldFolder, oldName, folder, name, 0) })
	})
}

// checkNamed fails unless the path leads to the open file, which it closes.
func (s *server) checkNamed(fd int, p string) error {
	held, err := examine(fd)
	if err != nil {
		return err
	}
	defer held.close()
	named, err := s.reopen(idOf(&held.Stat_t), p, unix.O_PATH)
	if err == nil {
		named.close()
	}
	return err
}

func (s *server) Readlink(_ <-chan struct{}, in *fuse.InHeader) (target []byte, code fuse.Status) {
	code = s.withFile(in, unix.O_PATH, 0, func(f *file, _ string) error {
		buffer := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(f.fd, "", buffer)
		target = buffer[:max(n, 0)]
		return err
	})
	return target, code
}

func (s *server) Unlink(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return s.remove(in, name, 0)
}

func (s *server) Rmdir(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return s.remove(in, name, unix.AT_REMOVEDIR)
}

func (s *server) remove(in *fuse.InHeader, name string, flags int) fuse.Status {
	return s.withName(in, name, change, func(parent *node, p string) error {
		err := s.inFolder(p, func(folder int, name string) error { return unix.Unlinkat(folder, name, flags) })
		if err == nil {
			s.nodes.removed(parent, name)
		}
		return err
	})
}

func (s *server) Rename(_ <-chan struct{}, in *fuse.RenameIn, oldName, newName string) fuse.Status {
	if in.Flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0 {
		return fuse.EPERM // a whiteout is a device
	}
	s.moving.Lock()
	defer s.moving.Unlock()
	from, to := s.nodes.get(in.NodeId), s.nodes.get(in.Newdir)
	oldPath, oldErr := s.child(from, oldName)
	newPath, newErr := s.child(to, newName)
	if err := errors.Join(oldErr, newErr); err != nil {
		return status(err)
	}
	rename := func() error {
		return s.inFolder(oldPath, func(oldFolder int, _ string) error {
			return s.inFolder(newPath, func(newFolder int, _ string) error {
				return unix.Renameat2(oldFolder, oldName, newFolder, newName, uint(in.Flags))
			})
		})
	}
	// A folder that gets another parent must be writable itself.
	err := s.pastModes(&in.InHeader, rename, right{path.Dir(oldPath), change}, right{path.Dir(newPath), change}, right{oldPath, write})
	if err == nil {
		s.nodes.renamed(from, oldName, to, newName, in.Flags&unix.RENAME_EXCHANGE != 0)
	}
	return status(err)
}
