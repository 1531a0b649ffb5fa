package supervisor

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// node is a file of any kind, held by an O_PATH descriptor.
type node struct {
	fd int
	place
	kind uint32 // one of S_IFMT's
	// mode, uid and gid are as they were when it was opened.
	mode, uid, gid uint32
	// device is the one that a device's node stands for.
	device uint64
	fs     unix.Statfs_t
}

// place tells one node from another, and the same file on two mounts apart.
type place struct{ mount, filesystem, inode uint64 }

func openNode(dir int, path string, flags, resolve uint64) (n node, err error) {
	if n.fd, err = unix.Openat2(dir, path, &unix.OpenHow{Flags: flags | unix.O_PATH | unix.O_CLOEXEC, Resolve: resolve}); err != nil {
		return n, err
	}
	var st unix.Statx_t
	if err = unix.Statx(n.fd, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE|unix.STATX_MODE|unix.STATX_UID|unix.STATX_GID|unix.STATX_INO|unix.STATX_MNT_ID, &st); err == nil {
		err = unix.Fstatfs(n.fd, &n.fs)
	}
	if err != nil {
		n.close()
		return n, err
	}
	n.place = place{st.Mnt_id, unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino}
	n.kind, n.device = uint32(st.Mode)&unix.S_IFMT, unix.Mkdev(st.Rdev_major, st.Rdev_minor)
	n.mode, n.uid, n.gid = uint32(st.Mode)&0o7777, st.Uid, st.Gid
	return n, nil
}

func (n node) close() { _ = unix.Close(n.fd) }

// path leads the supervisor to just this node, even if it is a link.
func (n node) path() string { return "/proc/self/fd/" + strconv.Itoa(n.fd) }

func (n node) clone() (node, error) {
	var err error
	n.fd, err = unix.FcntlInt(uintptr(n.fd), unix.F_DUPFD_CLOEXEC, 0)
	return n, err
}

func readlink(dir int, path string) (string, error) {
	text := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(dir, path, text)
	if err != nil {
		return "", err
	}
	return string(text[:n]), nil
}
