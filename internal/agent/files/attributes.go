package files

import (
	"errors"
	"strings"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// inodeNumbers keeps the files of different filesystems apart, as the mount shows one device for all.
type inodeNumbers struct {
	mu      sync.Mutex
	devices map[uint64]uint64
}

// of leaves the low bits alone, which git keeps in its index, and the highest, which overlayfs uses.
func (t *inodeNumbers) of(file fileID) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	index, known := t.devices[file.device]
	if !known {
		index = uint64(len(t.devices))
		t.devices[file.device] = index
	}
	return file.inode ^ index<<48
}

func (s *server) attributes(in *fuse.InHeader, st *unix.Stat_t) fuse.Attr {
	owner := fuse.Owner{Uid: st.Uid, Gid: st.Gid}
	if s.asCaller {
		owner = in.Owner
	}
	return fuse.Attr{
		Ino: s.numbers.of(idOf(st)), Mode: st.Mode, Owner: owner, Rdev: uint32(st.Rdev),
		Nlink: uint32(st.Nlink),
		Size:  uint64(st.Size), Blocks: uint64(st.Blocks), Blksize: uint32(st.Blksize),
		Atime: uint64(st.Atim.Sec), Atimensec: uint32(st.Atim.Nsec),
		Mtime: uint64(st.Mtim.Sec), Mtimensec: uint32(st.Mtim.Nsec),
		Ctime: uint64(st.Ctim.Sec), Ctimensec: uint32(st.Ctim.Nsec),
	}
}

func (s *server) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	return s.withFile(&in.InHeader, unix.O_PATH, 0, func(f *file, _ string) error {
		out.Attr = s.attributes(&in.InHeader, &f.Stat_t)
		return nil
	})
}

// SetAttr ignores a change of owner or group, which thus succeeds.
func (s *server) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	if size, ok := in.GetSize(); ok {
		if err := s.truncate(in, int64(size)); err != nil {
			return status(err)
		}
	}
	return s.withFile(&in.InHeader, unix.O_PATH, 0, func(f *file, p string) error {
		if mode, ok := in.GetMode(); ok {
			if err := s.chmod(f, p, mode); err != nil {
				return err
			}
		}
		if in.Valid&(fuse.FATTR_ATIME|fuse.FATTR_MTIME) != 0 {
			times := []unix.Timespec{
				timeToSet(in.Valid, fuse.FATTR_ATIME, fuse.FATTR_ATIME_NOW, in.Atime, in.Atimensec),
				timeToSet(in.Valid, fuse.FATTR_MTIME, fuse.FATTR_MTIME_NOW, in.Mtime, in.Mtimensec),
			}
			if err := unix.UtimesNanoAt(f.fd, "", times, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW); err != nil {
				return err
			}
		}
		err := unix.Fstat(f.fd, &f.Stat_t)
		out.Attr = s.attributes(&in.InHeader, &f.Stat_t)
		return err
	})
}

func timeToSet(valid, given, now uint32, seconds uint64, nanoseconds uint32) unix.Timespec {
	switch {
	case valid&given == 0:
		return unix.Timespec{Nsec: unix.UTIME_OMIT}
	case valid&now != 0:
		return unix.Timespec{Nsec: unix.UTIME_NOW}
	}
	return unix.Timespec{Sec: int64(seconds), Nsec: int64(nanoseconds)}
}

func (s *server) truncate(in *fuse.SetAttrIn, size int64) error {
	if fh, ok := in.GetFh(); ok {
		return unix.Ftruncate(int(fh), size)
	}
	h, err := s.openNode(&in.InHeader, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer s.nodes.close(h)
	return unix.Ftruncate(h.fd, size)
}

func (s *server) Access(_ <-chan struct{}, in *fuse.AccessIn) fuse.Status {
	return s.withFile(&in.InHeader, unix.O_PATH, 0, func(f *file, _ string) error {
		err := unix.Faccessat2(f.fd, "", in.Mask, unix.AT_EMPTY_PATH|unix.AT_EACCESS)
		executes := in.Mask&unix.X_OK != 0 && kindOf(&f.Stat_t) != unix.S_IFDIR
		if errors.Is(err, unix.EACCES) && isRoot(&in.InHeader) && s.mayWiden(f) && (!executes || f.Mode&0o111 != 0) {
			return nil
		}
		return err
	})
}

func (s *server) StatFs(_ <-chan struct{}, in *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	return s.withFile(in, unix.O_PATH, 0, func(f *file, _ string) error {
		var fs unix.Statfs_t
		err := unix.Fstatfs(f.fd, &fs)
		*out = fuse.StatfsOut{
			Blocks: fs.Blocks, Bfree: fs.Bfree, Bavail: fs.Bavail, Files: fs.Files, Ffree: fs.Ffree,
			Bsize: uint32(fs.Bsize), Frsize: uint32(fs.Frsize), NameLen: uint32(fs.Namelen),
		}
		return err
	})
}

// served reports whether an extended attribute can be seen and set. All but the user's carry
// rights or name ids. They are refused as a filesystem without them would, which cp, tar and rsync accept.
func served(attribute string) bool { return strings.HasPrefix(attribute, "user.") }

// hasAttributes reports whether the request's node is of a kind that can have the user's attributes.
func (s *server) hasAttributes(in *fuse.InHeader) bool {
	kind := s.nodes.get(in.NodeId).kind
	return kind == unix.S_IFREG || kind == unix.S_IFDIR
}

func (s *server) GetXAttr(_ <-chan struct{}, in *fuse.InHeader, attribute string, value []byte) (size uint32, code fuse.Status) {
	if !served(attribute) || !s.hasAttributes(in) {
		return 0, fuse.ENODATA
	}
	code = s.withFile(in, unix.O_RDONLY, read, func(f *file, _ string) error {
		n, err := unix.Fgetxattr(f.fd, attribute, value)
		size = uint32(max(n, 0))
		return err
	})
	return size, code
}

func (s *server) ListXAttr(_ <-chan struct{}, in *fuse.InHeader, list []byte) (uint32, fuse.Status) {
	if !s.hasAttributes(in) {
		return 0, fuse.OK
	}
	var all []byte
	code := s.withFile(in, unix.O_RDONLY, read, func(f *file, _ string) error {
		n, err := unix.Flistxattr(f.fd, nil)
		if err == nil && n > 0 {
			all = make([]byte, n)
			n, err = unix.Flistxattr(f.fd, all)
			all = all[:max(n, 0)]
		}
		return err
	})
	if code != fuse.OK && code != fuse.EACCES { // ls asks this of files that it may not read
		return 0, code
	}
	var names []byte
	for name := range strings.SplitAfterSeq(string(all), "\x00") {
		if served(name) {
			names = append(names, name...)
		}
	}
	if copy(list, names) < len(names) {
		return uint32(len(names)), fuse.ERANGE
	}
	return uint32(len(names)), fuse.OK
}

func (s *server) SetXAttr(_ <-chan struct{}, in *fuse.SetXAttrIn, attribute string, value []byte) fuse.Status {
	return s.changeAttribute(&in.InHeader, attribute, func(fd int) error { return unix.Fsetxattr(fd, attribute, value, int(in.Flags)) })
}

func (s *server) RemoveXAttr(_ <-chan struct{}, in *fuse.InHeader, attribute string) fuse.Status {
	return s.changeAttribute(in, attribute, func(fd int) error { return unix.Fremovexattr(fd, attribute) })
}

func (s *server) changeAttribute(in *fuse.InHeader, attribute string, op func(fd int) error) fuse.Status {
	if !served(attribute) || !s.hasAttributes(in) {
		return fuse.ENOTSUP
	}
	return s.withFile(in, unix.O_RDONLY, read|write, func(f *file, _ string) error { return op(f.fd) })
}
