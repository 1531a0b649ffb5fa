package mounts

// A process can pass a descriptor of a folder to another sandbox, where it
// outlives this one. When a mount namespace ends, the kernel takes its mounts
// apart, so that descriptor would lead to the bare tree, without its covers.

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/safepath"
)

// ErrStillWritten means that a process elsewhere has a file open for writing
// through one of the sandbox's mounts.
var ErrStillWritten = errors.New("a file is still open for writing")

// Freeze makes the Guarded trees read-only for good. Call it when the sandbox's
// processes have ended, before its covers stop being renewed.
func (n *Namespace) Freeze() error {
	return n.inside(func() error {
		var failure error
		for _, tree := range n.guarded {
			err := unix.MountSetattr(int(tree.Fd()), "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
			if errors.Is(err, unix.EBUSY) {
				failure = ErrStillWritten
			} else if failure == nil {
				failure = os.NewSyscallError("mount_setattr", err)
			}
		}
		return failure
	})
}

// Close lets the namespace end with its processes. Cover does nothing afterwards.
func (n *Namespace) Close() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	var err error
	for _, tree := range n.guarded {
		if n.masked {
			err = errors.Join(err, n.unmountWhole(tree))
		}
		_ = tree.Close()
	}
	err = errors.Join(err, n.file.Close())
	n.file, n.guarded = nil, nil
	return err
}

// unmountWhole leaves the covers on the tree for as long as anybody holds it.
// The kernel unmounts in that way when a mount point is removed from outside
// its namespace.
func (n *Namespace) unmountWhole(tree *os.File) error {
	place, staging := n.stagingPath(), -1
	err := osthread.Run(func() (err error) {
		if err := osthread.EnterMounts(n.file); err != nil {
			return err
		}
		if err := unix.Mkdir(place, 0o700); err != nil {
			return err
		}
		if err := unix.MoveMount(int(tree.Fd()), "", unix.AT_FDCWD, place, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
			return os.NewSyscallError("move_mount", err)
		}
		staging, err = safepath.OpenNoLinks(unix.AT_FDCWD, StagingDir)
		return err
	})
	if err != nil {
		return err
	}
	defer unix.Close(staging)
	return os.NewSyscallError("rmdir", unix.Unlinkat(staging, filepath.Base(place), unix.AT_REMOVEDIR))
}
