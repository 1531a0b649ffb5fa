package mounts

// A process can pass a descriptor of a folder to another sandbox, where it
// outlives this one. When a mount namespace ends, the kernel takes its mounts
// apart, so that descriptor would lead to the bare tree, without its covers.

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/wire"
)

// ErrStillWritten means that a process elsewhere has a file open for writing
// through one of the sandbox's mounts.
var ErrStillWritten = errors.New("a file is still open for writing")

// Freeze makes the Guarded trees read-only for good. Call it when the sandbox's
// processes have ended, before its covers stop being renewed.
//
// A hidden file that the owner replaces after that shows through a descriptor that was
// passed on.
func (n *Namespace) Freeze() error {
	return n.inside(func() error {
		var failure error
		for _, tree := range slices.AppendSeq(slices.Clone(n.guarded), maps.Values(n.copies.shared)) {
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
	if len(n.masked) > 0 {
		err = n.unmountWhole()
	}
	wire.CloseAll(n.guarded)
	n.copies.close()
	err = errors.Join(err, n.file.Close())
	n.file, n.guarded = nil, nil
	return err
}

// unmountWhole keeps together, for as long as anybody holds one of them, all the
// mounts on the way to each hidden path. The kernel unmounts in that way when a
// mount point is removed from outside its namespace.
func (n *Namespace) unmountWhole() error {
	place, staging := n.stagingPath(), -1
	err := osthread.Run(func() (err error) {
		if err := osthread.EnterMounts(n.file); err != nil {
			return err
		}
		if err := unix.Mkdir(place, 0o700); err != nil {
			return err
		}
		if err := unix.Mount("tmpfs", place, "tmpfs", 0, ""); err != nil {
			return os.NewSyscallError("mount", err)
		}
		for hidden := range n.masked {
			for top := outermostMount(hidden); top != "" && err == nil; top = outermostMount(hidden) {
				err = n.moveInto(place, top)
			}
		}
		staging, _ = safepath.OpenNoLinks(unix.AT_FDCWD, StagingDir) // if it fails, so does the removal
		return err
	})
	defer unix.Close(staging)
	return errors.Join(err, os.NewSyscallError("rmdir", unix.Unlinkat(staging, filepath.Base(place), unix.AT_REMOVEDIR)))
}

// outermostMount returns the first mount point on the way to path, if it is a folder.
// All before it lies on the sandbox's root, which nobody can change.
func outermostMount(path string) string {
	for top, rest := "", path[1:]; rest != ""; {
		name, more, _ := strings.Cut(rest, "/")
		top, rest = top+"/"+name, more
		if st, err := statx(unix.AT_FDCWD, top); err != nil || st.Mode&unix.S_IFMT != unix.S_IFDIR {
			break
		} else if st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
			return top
		}
	}
	return ""
}

func (n *Namespace) moveInto(dir, mount string) error {
	place := filepath.Join(dir, filepath.Base(n.stagingPath()))
	if err := unix.Mkdir(place, 0o700); err != nil {
		return err
	}
	return os.NewSyscallError("move_mount", unix.MoveMount(unix.AT_FDCWD, mount, unix.AT_FDCWD, place, 0))
}
