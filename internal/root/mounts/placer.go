package mounts

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"agentuser/internal/sys/safepath"

	"golang.org/x/sys/unix"
)

// placer finds and makes mount points. It holds its rights on each mount, by id.
type placer map[uint64]rights

type rights struct {
	create bool
	root   uint32 // see Tree
}

var errNoPlace = errors.New("its place is missing from the folder that holds it")

func (p placer) allow(path string) error {
	st, err := statx(unix.AT_FDCWD, path)
	if err == nil {
		p[st.Mnt_id] = rights{create: true}
	}
	return err
}

// systemRoot returns the Root of the trees that have one, or 0.
func (p placer) systemRoot() (id uint32) {
	for _, r := range p {
		id = max(id, r.root)
	}
	return id
}

// rightsIn fails unless things may be created in dir.
func (p placer) rightsIn(dir int) (rights, error) {
	st, err := statx(dir, "")
	if err == nil && !p[st.Mnt_id].create {
		err = errNoPlace
	}
	return p[st.Mnt_id], err
}

// createIn calls create if things may be created in dir. What exists already will do, as sessions share some folders.
func (p placer) createIn(dir int, create func() error) error {
	r, err := p.rightsIn(dir)
	if err != nil {
		return err
	}
	if r.root != 0 {
		uid, _ := unix.SetfsuidRetUid(int(r.root))
		gid, _ := unix.SetfsgidRetGid(int(r.root))
		defer func() { _, _ = unix.Setfsuid(uid), unix.Setfsgid(gid) }()
	}
	if err := create(); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

func (p placer) folder(path string) (int, error) { return p.open(path, unix.S_IFDIR) }

// open returns path as an O_PATH descriptor, first making it, empty and of the
// given kind, if it is missing.
func (p placer) open(path string, kind uint32) (int, error) {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, how)
	if !errors.Is(err, unix.ENOENT) || !strings.HasPrefix(path, "/") {
		return fd, err
	}
	dir, err := p.folder(filepath.Dir(path))
	if err != nil {
		return -1, err
	}
	defer unix.Close(dir)
	name := filepath.Base(path)
	err = p.createIn(dir, func() error {
		if kind == unix.S_IFDIR {
			return unix.Mkdirat(dir, name, 0o755)
		}
		return unix.Mknodat(dir, name, unix.S_IFREG|0o444, 0)
	})
	if err != nil {
		return -1, err
	}
	return unix.Openat2(dir, name, how)
}

func (p placer) attach(tree Tree) error {
	defer runtime.KeepAlive(tree.Mount)
	mount := int(tree.Mount.Fd())
	st, err := statx(mount, "")
	if err != nil {
		return err
	}
	place, err := p.open(tree.Path, uint32(st.Mode)&unix.S_IFMT)
	if err != nil {
		return err
	}
	defer unix.Close(place)
	p[st.Mnt_id] = rights{create: tree.Scratch || tree.Root != 0, root: tree.Root}
	return moveMount(mount, place)
}

// attachPath shows a file of the staging folder at path.
func (p placer) attachPath(source, path string, attr unix.MountAttr) error {
	place, err := p.open(path, unix.S_IFREG)
	if err != nil {
		return err
	}
	defer unix.Close(place)
	return bind(unix.AT_FDCWD, source, place, attr)
}

func (p placer) link(link safepath.Link) error {
	if fd, err := safepath.OpenNoLinks(unix.AT_FDCWD, link.Path); err == nil {
		return unix.Close(fd)
	} else if errors.Is(err, unix.ELOOP) && p.systemRoot() != 0 { // such as /var/run
		return nil
	}
	dir, err := p.folder(filepath.Dir(link.Path))
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return p.createIn(dir, func() error { return unix.Symlinkat(link.Target, dir, filepath.Base(link.Path)) })
}

// bind mounts a copy of the source, with the mounts beneath it, on place.
func bind(sourceDir int, source string, place int, attr unix.MountAttr) error {
	const flags = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	mount, err := unix.OpenTree(sourceDir, source, flags|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("open_tree", err)
	}
	defer unix.Close(mount)
	if err := unix.MountSetattr(mount, "", flags, &attr); err != nil {
		return os.NewSyscallError("mount_setattr", err)
	}
	return moveMount(mount, place)
}

func moveMount(mount, place int) error {
	return os.NewSyscallError("move_mount",
		unix.MoveMount(mount, "", place, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
}

func statx(dir int, path string) (st unix.Statx_t, err error) {
	err = unix.Statx(dir, path, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE|unix.STATX_INO|unix.STATX_MNT_ID, &st)
	return st, os.NewSyscallError("statx", err)
}
