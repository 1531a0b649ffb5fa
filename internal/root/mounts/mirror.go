package mounts

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/wire"
)

// A mirror and its file server's mount lie in the staging folder, where no path of the sandbox's leads.
const (
	mirrorDir = StagingDir + "/mirror"
	servedDir = StagingDir + "/served"
)

// File returns the namespace, for the caller to close.
func (n *Namespace) File() (*os.File, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.file == nil {
		return nil, os.ErrClosed
	}
	return wire.Reread(n.file)
}

// Mirror makes a copy of the sandbox's tree, in place of any earlier one, and returns its root folder. The
// copy has none of the mounts at and beneath paths. There it shows served, a detached mount of the sandbox's "/".
func (n *Namespace) Mirror(served *os.File, paths []string) (root *os.File, err error) {
	paths = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(paths))), func(path string) bool {
		return slices.ContainsFunc(paths, func(other string) bool { return other != path && safepath.Within(path, other) })
	})
	if err := n.inside(func() error { return replaceAt(servedDir, served) }); err != nil {
		return nil, err
	}
	parts, err := n.cloneServed(paths)
	defer wire.CloseAll(slices.Collect(maps.Values(parts)))
	if err != nil {
		return nil, err
	}
	err = n.inside(func() error {
		whole, err := unix.OpenTree(unix.AT_FDCWD, "/", unix.AT_RECURSIVE|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		if err != nil {
			return os.NewSyscallError("open_tree", err)
		}
		root = os.NewFile(uintptr(whole), mirrorDir)
		if err := replaceAt(mirrorDir, root); err != nil {
			return err
		}
		for _, path := range append(paths, StagingDir) {
			if err := swapMounts(mirrorDir+path, parts[path]); err != nil {
				return fmt.Errorf("mirror %s: %w", path, err)
			}
		}
		return nil
	})
	if err != nil || root == nil {
		_ = root.Close()
		return nil, errors.Join(err, errors.New("the sandbox has no mirror"))
	}
	return root, nil
}

// cloneServed leaves out the paths that the server cannot find. It waits for the server,
// and so must not hold the lock that covers need.
func (n *Namespace) cloneServed(paths []string) (map[string]*os.File, error) {
	namespace, err := n.File()
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	parts := map[string]*os.File{}
	return parts, osthread.Run(func() error {
		if err := osthread.EnterMounts(namespace); err != nil {
			return err
		}
		for _, path := range paths {
			source, err := safepath.OpenExact(servedDir + path)
			if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES) {
				continue
			} else if err != nil {
				return err
			}
			parts[path], err = detached.Clone(source, detached.Options{})
			if err := errors.Join(err, source.Close()); err != nil {
				return err
			}
		}
		return nil
	})
}

// replaceAt attaches a mount at a folder of the staging folder.
func replaceAt(dir string, mount *os.File) error {
	if err := unix.Mkdir(dir, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	return swapMounts(dir, mount)
}

// swapMounts detaches all that is mounted at path, and attaches mount unless it is nil. It changes the thread's folder.
func swapMounts(path string, mount *os.File) error {
	dir, err := safepath.OpenExact(filepath.Dir(path))
	if mount == nil && errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	name := filepath.Base(path)
	for err = dir.Chdir(); err == nil; {
		err = unix.Unmount(name, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	}
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
		return os.NewSyscallError("umount", err)
	} else if mount == nil {
		return nil
	}
	return os.NewSyscallError("move_mount", unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, name, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

// CloneMirror returns a detached copy of the mirror.
func (n *Namespace) CloneMirror() (*os.File, error) {
	tree, err := -1, os.ErrClosed
	_ = n.inside(func() error {
		tree, err = unix.OpenTree(unix.AT_FDCWD, mirrorDir, unix.AT_RECURSIVE|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		return nil
	})
	if tree < 0 {
		return nil, os.NewSyscallError("open_tree", err)
	}
	return os.NewFile(uintptr(tree), "mirror"), nil
}
