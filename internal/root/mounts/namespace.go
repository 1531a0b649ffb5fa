// Package mounts makes every mount whose source or place an owner or an agent
// can influence. It needs root and Linux 5.12.
//
// A source is opened with its owner's credentials (package safepath), copied
// into a detached mount (package detached), and attached inside a sandbox's own mount
// namespace (Namespace). Each step works on the descriptor from the one
// before, so nothing can be swapped in between, and the machine's own mount
// table never changes.
//
// Bubblewrap cannot make these mounts, because it follows links in sources and
// destinations, and leaves mount points behind. It starts as root, without a user
// namespace of its own, which also keeps `cp -a` working on files with ACLs.
package mounts

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/cover"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/safepath"
)

// StagingDir is a tmpfs that every sandbox must have, with mode 0700 and owned
// by root. The sources of masks, pins and device nodes are made there. No folder
// on the way to it is ever the agent's, as /run is under sudo.
const StagingDir = "/.agentuser/staging"

const maxTerminals = 128

// Namespace is a sandbox's mount namespace. Its root must be a tmpfs that
// belongs to root. Its methods may be called concurrently.
type Namespace struct {
	mu      sync.Mutex
	file    *os.File        // nil once closed
	made    int             // names used up in the staging folder
	covers  map[string]int  // how many mounts the covers have made at each path
	total   int             // their sum
	masked  map[string]bool // the paths that have been hidden
	guarded []*os.File
	copies  copies
}

// copies is what a Namespace remembers of the covers that show the agent's own copies.
type copies struct {
	shown  map[string]*os.File // by path: the mount, whose id no other can get while this is open
	buried map[string]*os.File // by path: the folder that lies under each
	shared map[string]*os.File // by path: the mounts that show through them
}

// NewNamespace takes over a descriptor of a mount namespace.
func NewNamespace(file *os.File) *Namespace {
	return &Namespace{file: file, covers: map[string]int{}, masked: map[string]bool{}}
}

// inside calls f where "/" is the sandbox's root, so that no path, whatever it
// holds, leads to anything that the sandbox lacks.
func (n *Namespace) inside(f func() error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.file == nil {
		return nil
	}
	return osthread.Run(func() error {
		if err := osthread.EnterMounts(n.file); err != nil {
			return err
		}
		unix.Umask(0) // this thread's alone by now
		return f()
	})
}

// Tree is a detached mount and its place in a sandbox.
type Tree struct {
	Path  string
	Mount *os.File
	// Scratch allows mount points to be made in the tree. They are made
	// nowhere else but on the sandbox's root, so none litters a project.
	Scratch bool
	// Guarded marks a tree that gets covers: see Freeze.
	Guarded bool
	// Root, if set, says that the tree is part of the system that this id may change. Such a
	// tree comes before all else. Mount points are made in it as that id, and the folders above them are pinned.
	Root uint32
}

// File is a read-only file with generated content.
type File struct {
	Path       string `json:"path"`
	Content    []byte `json:"-"`
	Executable bool   `json:"-"`
}

// Device is a character device that one account may read and write.
type Device struct {
	Path     string
	Number   uint64
	UID, GID uint32
}

// Additions is what a sandbox gets beyond the skeleton that bwrap builds.
type Additions struct {
	Files   []File
	Devices []Device
	Trees   []Tree
	Links   []safepath.Link // made unless the sandbox has something at that path
	// Folders are made, empty, where that is possible.
	Folders []string
	// Sockets are bound, by path, for anybody to connect to.
	Sockets map[string]*os.File
}

// AddAhead adds some files and trees before Add, and leaves the root writable for that.
// None of the trees may have a Root or be Scratch.
func (n *Namespace) AddAhead(files []File, trees []Tree) error {
	return n.inside(func() error {
		p := placer{}
		if err := p.allow("/"); err != nil {
			return err
		}
		if err := n.addNodes(p, Additions{Files: files}); err != nil {
			return err
		}
		return n.addTrees(p, outerFirst(trees), false)
	})
}

func outerFirst(trees []Tree) []Tree {
	return slices.SortedStableFunc(slices.Values(trees), func(a, b Tree) int { return cmp.Compare(a.Path, b.Path) })
}

// Add adds the additions, outer trees first, and makes the sandbox's root
// read-only. It follows no link. The caller still closes the trees' mounts.
func (n *Namespace) Add(f Additions) error {
	return n.inside(func() error {
		// All the machine's sandboxes and containers draw on one pool of terminals.
		options := fmt.Sprintf("ptmxmode=0666,mode=620,max=%d", maxTerminals)
		if err := unix.Mount("", "/dev/pts", "", unix.MS_REMOUNT|unix.MS_NOSUID|unix.MS_NOEXEC, options); err != nil {
			return fmt.Errorf("limit the terminals: %w", err)
		}
		p := placer{}
		if err := errors.Join(p.allow("/"), p.allow("/dev")); err != nil {
			return err
		}
		trees := outerFirst(f.Trees)
		if err := n.addTrees(p, trees, true); err != nil {
			return err
		}
		if err := n.addNodes(p, f); err != nil {
			return err
		}
		if err := n.addTrees(p, trees, false); err != nil {
			return err
		}
		for _, path := range f.Folders {
			if fd, err := p.folder(path); err == nil {
				_ = unix.Close(fd)
			}
		}
		for _, link := range f.Links {
			if err := p.link(link); err != nil {
				return fmt.Errorf("link %s: %w", link.Path, err)
			}
		}
		if root := int(p.systemRoot()); root != 0 { // systemd-tmpfiles distrusts all beneath a folder of somebody else's
			if err := unix.Chown("/", root, root); err != nil {
				return os.NewSyscallError("chown", err)
			}
		}
		return os.NewSyscallError("mount_setattr",
			unix.MountSetattr(unix.AT_FDCWD, "/", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
	})
}

// addNodes adds the sockets, files and devices.
func (n *Namespace) addNodes(p placer, f Additions) error {
	for path, socket := range f.Sockets {
		if err := unix.Bind(int(socket.Fd()), &unix.SockaddrUnix{Name: path}); err != nil {
			return fmt.Errorf("bind %s: %w", path, err)
		}
	}
	for _, file := range f.Files {
		if err := n.addFile(p, file); err != nil {
			return fmt.Errorf("write %s: %w", file.Path, err)
		}
	}
	for _, device := range f.Devices {
		if err := n.addDevice(p, device); err != nil {
			return fmt.Errorf("add %s: %w", device.Path, err)
		}
	}
	return nil
}

// addTrees adds either the system's trees or the others.
func (n *Namespace) addTrees(p placer, trees []Tree, system bool) error {
	for _, tree := range trees {
		if (tree.Root != 0) != system {
			continue
		}
		if err := n.addTree(p, tree); err != nil {
			return fmt.Errorf("attach %s: %w", tree.Path, err)
		}
	}
	return nil
}

func (n *Namespace) addTree(p placer, tree Tree) error {
	if err := p.attach(tree); err != nil {
		return err
	}
	if err := n.pinAbove(p, tree.Path); err != nil || !tree.Guarded {
		return err
	}
	fd, err := unix.FcntlInt(tree.Mount.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		n.guarded = append(n.guarded, os.NewFile(uintptr(fd), tree.Path))
	}
	return os.NewSyscallError("dup", err)
}

// pinAbove pins the system's folders on the way to a mount. If they were renamed, covers would miss their paths.
func (n *Namespace) pinAbove(p placer, path string) error {
	for dir := filepath.Dir(path); dir != "/" && p.systemRoot() != 0; dir = filepath.Dir(dir) {
		st, err := statx(unix.AT_FDCWD, dir)
		if err == nil && p[st.Mnt_id].root != 0 {
			err = n.apply(unix.AT_FDCWD, dir, cover.Cover{Path: dir, Kind: cover.Pin})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stagingPath returns an unused path in the staging folder.
func (n *Namespace) stagingPath() string {
	n.made++
	return filepath.Join(StagingDir, strconv.Itoa(n.made))
}

func (n *Namespace) addFile(p placer, file File) error {
	dir, err := p.folder(filepath.Dir(file.Path))
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	rights, err := p.rightsIn(dir)
	if err == nil && rights.root == 0 {
		return file.write(dir, filepath.Base(file.Path))
	}
	// The place lies in one of the machine's folders, or of the project's system: mount over it.
	source := n.stagingPath()
	if err := errors.Join(file.write(unix.AT_FDCWD, source), unix.Chown(source, int(rights.root), int(rights.root))); err != nil {
		return err
	}
	if err := p.attachPath(source, file.Path, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return err
	}
	return n.pinAbove(p, file.Path)
}

func (f File) write(dir int, name string) error {
	if err := writeAt(dir, name, f.Content); err != nil || !f.Executable {
		return err
	}
	return unix.Fchmodat(dir, name, 0o755, 0) // only root can write in that folder
}

// writeAt keeps this process from forking meanwhile. Until its exec, the child
// would hold the file open for writing, and the mount could not turn read-only.
func writeAt(dir int, name string, content []byte) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), name)
	_, err = f.Write(content)
	return errors.Join(err, f.Close())
}

func (n *Namespace) addDevice(p placer, device Device) error {
	source := n.stagingPath()
	if err := unix.Mknod(source, unix.S_IFCHR|0o600, int(device.Number)); err != nil {
		return err
	}
	if err := unix.Chown(source, int(device.UID), int(device.GID)); err != nil {
		return err
	}
	return p.attachPath(source, device.Path, unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_NODEV})
}
