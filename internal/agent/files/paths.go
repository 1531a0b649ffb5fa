package files

import (
	"errors"
	"path"
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// A file is a descriptor, often an O_PATH one, with what fstat said of it.
type file struct {
	fd int
	unix.Stat_t
}

func (f *file) close() { _ = unix.Close(f.fd) } // nothing has been written to it

// examine takes over a descriptor.
func examine(fd int) (*file, error) {
	f := &file{fd: fd}
	if err := unix.Fstat(fd, &f.Stat_t); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

// openFlags keep an open from following a link, and from waiting if a FIFO has taken a file's place.
const openFlags = unix.O_NOFOLLOW | unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_NOCTTY

// resolve opens a path through no link, however long it is. A link on the way means that
// the kernel's idea of the path is out of date, and ESTALE has it look each name up again.
func resolve(from int, p string, flags int) (int, error) {
	if len(p) >= unix.PathMax {
		cut := strings.LastIndexByte(p[:unix.PathMax], '/')
		if cut <= 0 {
			return -1, unix.ENAMETOOLONG
		}
		folder, err := resolve(from, p[:cut], unix.O_PATH)
		if err != nil {
			return -1, err
		}
		defer unix.Close(folder)
		return resolve(folder, p[cut+1:], flags)
	}
	if flags&unix.O_PATH == 0 {
		flags |= openFlags
	}
	fd, err := unix.Openat2(from, p, &unix.OpenHow{Flags: uint64(flags | unix.O_NOFOLLOW | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ELOOP) {
		err = unix.ESTALE
	}
	return fd, err
}

// open opens what is at a path now, if it may be served. With O_PATH that can be a link.
func (s *server) open(p string, flags int) (*file, error) {
	switch top, _, _ := strings.Cut(p[1:], "/"); top {
	case "proc", "sys", "dev":
		return nil, unix.EPERM
	}
	fd, err := resolve(unix.AT_FDCWD, p, flags)
	if err != nil {
		return nil, err
	}
	if err := s.checkFilesystem(fd); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return examine(fd)
}

// peek is a stat that sends no request to a FUSE server, which may be this one.
func peek(fd int) (st unix.Statx_t, err error) {
	err = unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, 0, &st)
	return st, err
}

// checkFilesystem refuses the server's own mount, and the kernel's interfaces wherever they are mounted.
func (s *server) checkFilesystem(fd int) error {
	st, err := peek(fd)
	switch {
	case err != nil:
		return err
	case unix.Mkdev(st.Dev_major, st.Dev_minor) == s.device:
		return unix.EPERM
	case st.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0:
		return nil // the kernel has looked up the mount's root on its way here
	}
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil {
		return err
	}
	switch fs.Type {
	case unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.DEVPTS_SUPER_MAGIC, unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC:
		return unix.EPERM
	}
	return nil
}

// openAs is open for a node's path, where a file of another kind may be by now.
func (s *server) openAs(kind uint32, p string, flags int) (*file, error) {
	f, err := s.open(p, flags)
	if err == nil && kindOf(&f.Stat_t) != kind {
		f.close()
		return nil, unix.ESTALE
	}
	return f, err
}

// reopen opens the path if it still leads to that file.
func (s *server) reopen(id fileID, p string, flags int) (*file, error) {
	f, err := s.open(p, flags)
	if err == nil && idOf(&f.Stat_t) != id {
		f.close()
		return nil, unix.ESTALE
	}
	return f, err
}

// inFolder calls op with the folder that holds a path, and the last name.
func (s *server) inFolder(p string, op func(folder int, name string) error) error {
	folder, err := s.openAs(unix.S_IFDIR, path.Dir(p), unix.O_PATH)
	if err != nil {
		return err
	}
	defer folder.close()
	return op(folder.fd, path.Base(p))
}

// withFile calls op with the file that the request's node stands for, and its path. The file
// is opened with the flags, unless it is open already. Root gets past a lack of the mode bits in need.
func (s *server) withFile(in *fuse.InHeader, flags int, need uint32, op func(f *file, p string) error) fuse.Status {
	s.moving.RLock()
	defer s.moving.RUnlock()
	n := s.nodes.get(in.NodeId)
	p := s.nodes.path(n)
	return status(s.pastModes(in, func() (err error) {
		var f *file
		if fd, ok := s.nodes.borrow(n, anyAccess); ok {
			f, err = examine(fd)
		} else {
			f, err = s.openAs(n.kind, p, flags)
		}
		if err != nil {
			return err
		}
		defer f.close()
		return op(f, p)
	}, right{p, need}))
}

// child returns the path of a name in a folder. The caller holds s.moving.
func (s *server) child(folder *node, name string) (string, error) {
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return "", unix.EINVAL // the kernel resolves these itself
	}
	return path.Join(s.nodes.path(folder), name), nil
}

// withName calls op with the request's folder, and the path of a name in it. Root gets
// past a lack of the folder's mode bits in need.
func (s *server) withName(in *fuse.InHeader, name string, need uint32, op func(parent *node, p string) error) fuse.Status {
	s.moving.RLock()
	defer s.moving.RUnlock()
	parent := s.nodes.get(in.NodeId)
	p, err := s.child(parent, name)
	if err != nil {
		return status(err)
	}
	return status(s.pastModes(in, func() error { return op(parent, p) }, right{path.Dir(p), need}))
}
