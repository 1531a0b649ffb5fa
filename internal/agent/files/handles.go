package files

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// keptFlags are those of a caller's that the real open gets. Each write says whether it appends.
const keptFlags = unix.O_ACCMODE | unix.O_SYNC | unix.O_DSYNC

// Open truncates only once it knows that the file is the node's, as another may have taken its name.
func (s *server) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	flags, truncates := int(in.Flags)&keptFlags, in.Flags&unix.O_TRUNC != 0
	if truncates && flags&unix.O_ACCMODE == unix.O_RDONLY {
		flags |= unix.O_RDWR
	}
	h, err := s.openNode(&in.InHeader, flags)
	if err != nil {
		return status(err)
	}
	if truncates {
		if err := unix.Ftruncate(h.fd, 0); err != nil {
			s.nodes.close(h)
			return status(err)
		}
	}
	*out = s.describe(h)
	return fuse.OK
}

func (s *server) OpenDir(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	h, err := s.openNode(&in.InHeader, unix.O_RDONLY)
	if err == nil {
		out.Fh = uint64(h.fd)
	}
	return status(err)
}

// describe has reads bypass the kernel's cache where it can. Elsewhere the kernel
// drops the cache at each open, and at each read if the file's size or time has changed.
// Bypassing the cache needs Linux 6.6.
func (s *server) describe(h *handle) fuse.OpenOut {
	out := fuse.OpenOut{Fh: uint64(h.fd)}
	if s.uncached {
		out.OpenFlags = fuse.FOPEN_DIRECT_IO
	}
	return out
}

func (s *server) openNode(in *fuse.InHeader, flags int) (h *handle, err error) {
	s.moving.RLock()
	defer s.moving.RUnlock()
	n := s.nodes.get(in.NodeId)
	p := s.nodes.path(n)
	access, need := flags&unix.O_ACCMODE, uint32(read)
	if access != unix.O_RDONLY {
		need |= write
	}
	if f := s.nameless(n, access); f != nil {
		return s.keep(n, f, access)
	}
	err = s.pastModes(in, func() error {
		f, err := s.openAs(n.kind, p, flags)
		if err == nil {
			s.watches.add(n, p, idOf(&f.Stat_t)) // the root of a mount is not looked up again
			h, err = s.keep(n, f, access)
		}
		return err
	}, right{p, need})
	return h, err
}

// nameless returns the node's open file if that has been removed. A caller can open it again through /proc.
func (s *server) nameless(n *node, access int) *file {
	fd, ok := s.nodes.borrow(n, access)
	if !ok {
		return nil
	}
	f, err := examine(fd)
	if err == nil && f.Nlink > 0 {
		f.close()
		return nil
	}
	return f
}

// keep makes a handle of a file, or closes it.
func (s *server) keep(n *node, f *file, access int) (*handle, error) {
	h := &handle{fd: f.fd, node: n, file: idOf(&f.Stat_t), access: access}
	if err := s.locks.claim(h, s.nodes.path(n)); err != nil {
		f.close()
		return nil, err
	}
	if !s.nodes.opened(h) {
		s.locks.unclaim(h)
		f.close()
		return nil, unix.ESTALE
	}
	return h, nil
}

func (s *server) Create(_ <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	if in.Mode&setID != 0 {
		return fuse.EPERM
	}
	flags := int(in.Flags)&(keptFlags|unix.O_TRUNC|unix.O_EXCL) | unix.O_CREAT | openFlags
	return s.withName(&in.InHeader, name, change, func(parent *node, p string) error {
		return s.creating(p, func(folder int, name string) error {
			f, err := create(folder, name, flags, in.Mode&modeBits)
			if err != nil {
				return err
			}
			n := s.nodes.found(parent, name, &f.Stat_t)
			h, err := s.keep(n, f, flags&unix.O_ACCMODE)
			if err != nil {
				s.nodes.forget(n.id, 1)
				return err
			}
			out.NodeId, out.Attr, out.OpenOut = n.id, s.attributes(&in.InHeader, &f.Stat_t), s.describe(h)
			return nil
		})
	})
}

// create gives ESTALE if anything but a regular file has got the name since the kernel looked.
func create(folder int, name string, flags int, mode uint32) (*file, error) {
	fd, err := unix.Openat(folder, name, flags, mode)
	if errors.Is(err, unix.ELOOP) {
		return nil, unix.ESTALE
	} else if err != nil {
		return nil, err
	}
	f, err := examine(fd)
	if err == nil && kindOf(&f.Stat_t) != unix.S_IFREG {
		f.close()
		return nil, unix.ESTALE
	}
	return f, err
}

func (s *server) Release(_ <-chan struct{}, in *fuse.ReleaseIn) { s.ReleaseDir(in) }

func (s *server) ReleaseDir(in *fuse.ReleaseIn) {
	h := s.nodes.handle(in.Fh)
	s.locks.release(h)
	s.nodes.close(h)
}

func (s *server) Read(_ <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	n, err := unix.Pread(int(in.Fh), buffer, int64(in.Offset))
	return fuse.ReadResultData(buffer[:max(n, 0)]), status(err)
}

func (s *server) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	flags := 0
	if in.Flags&unix.O_APPEND != 0 && in.WriteFlags&fuse.WRITE_CACHE == 0 {
		flags = unix.RWF_APPEND // the kernel's idea of the end misses what others have written
	}
	n, err := unix.Pwritev2(int(in.Fh), [][]byte{data}, int64(in.Offset), flags)
	return uint32(max(n, 0)), status(err)
}

func (s *server) CopyFileRange(_ <-chan struct{}, in *fuse.CopyFileRangeIn) (uint32, fuse.Status) {
	const most = 64 << 20 // a caller cannot be interrupted meanwhile
	from, to := int64(in.OffIn), int64(in.OffOut)
	n, err := unix.CopyFileRange(int(in.FhIn), &from, int(in.FhOut), &to, int(min(in.Len, most)), 0)
	return uint32(max(n, 0)), status(err)
}

func (s *server) Lseek(_ <-chan struct{}, in *fuse.LseekIn, out *fuse.LseekOut) fuse.Status {
	offset, err := unix.Seek(int(in.Fh), int64(in.Offset), int(in.Whence))
	out.Offset = uint64(offset)
	return status(err)
}

// Fallocate refuses preallocation, as the sandbox does: one call could fill a disk.
func (s *server) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	if in.Mode&unix.FALLOC_FL_PUNCH_HOLE == 0 {
		return fuse.ENOTSUP
	}
	return status(unix.Fallocate(int(in.Fh), in.Mode, int64(in.Offset), int64(in.Length)))
}

func (s *server) Ioctl(<-chan struct{}, *fuse.IoctlIn, []byte, *fuse.IoctlOut, []byte) fuse.Status {
	return status(unix.ENOTTY)
}

func (s *server) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	const dataOnly = 1
	if in.FsyncFlags&dataOnly != 0 {
		return status(unix.Fdatasync(int(in.Fh)))
	}
	return status(unix.Fsync(int(in.Fh)))
}

func (s *server) FsyncDir(cancel <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return s.Fsync(cancel, in)
}

// ReadDir passes on the real folder's own offsets. The kernel sends one request at a time for each handle.
func (s *server) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	h := s.nodes.handle(in.Fh)
	if _, err := unix.Seek(h.fd, int64(in.Offset), unix.SEEK_SET); err != nil {
		return status(err)
	}
	buffer := make([]byte, min(in.Size, 16<<10))
	n, err := unix.Getdents(h.fd, buffer)
	if err != nil {
		return status(err)
	}
	var layout unix.Dirent
	for rest := buffer[:n]; len(rest) > 0; {
		length := binary.NativeEndian.Uint16(rest[unsafe.Offsetof(layout.Reclen):])
		entry := fuse.DirEntry{
			Ino:  s.numbers.of(fileID{h.file.device, binary.NativeEndian.Uint64(rest)}),
			Off:  binary.NativeEndian.Uint64(rest[unsafe.Offsetof(layout.Off):]),
			Mode: uint32(rest[unsafe.Offsetof(layout.Type)]) << 12,
			Name: unix.ByteSliceToString(rest[unsafe.Offsetof(layout.Name):length]),
		}
		if !out.AddDirEntry(entry) {
			break
		}
		rest = rest[length:]
	}
	return fuse.OK
}
