package drafts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/draftjob"
	"agentuser/internal/root/draft"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/xattr"
)

// The options name folders relative to a layer's own, so that a sandbox's mount
// table does not show where drafts are kept. Every feature is spelled out, as
// distributions differ in their defaults. redirect_dir lets folders be renamed;
// the others would tie a draft to inodes that the owner is free to replace.
const (
	features = "index=off,metacopy=off,xino=off,nfs_export=off"
	writable = "lowerdir=%slower,upperdir=upper,workdir=work,redirect_dir=on," + features
	readOnly = "lowerdir=upper:%slower,redirect_dir=follow," + features
)

func mountOverlay(dir string, lowers draft.Lowers, options string) (*draft.Overlay, error) {
	o := &draft.Overlay{Dir: dir}
	err := osthread.Run(func() (err error) {
		if o.Namespace, err = osthread.NewMounts(); err != nil {
			return err
		}
		for layer, lower := range lowers {
			if err := mountLayer(filepath.Join(dir, string(layer)), lower, options); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		_ = o.Namespace.Close()
		return nil, err
	}
	return o, nil
}

// mountLayer changes the calling thread's folder and mount namespace.
func mountLayer(dir string, lower *os.File, options string) error {
	for _, name := range []string{"", "upper", "work", "lower", "merged"} {
		if err := os.Mkdir(filepath.Join(dir, name), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if err := unix.Chdir(dir); err != nil {
		return os.NewSyscallError("chdir", err)
	}
	if err := unix.MoveMount(int(lower.Fd()), "", unix.AT_FDCWD, "lower", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return os.NewSyscallError("move_mount", err)
	}
	if err := mirror("upper", "lower"); err != nil {
		return fmt.Errorf("copy the project folder's permissions: %w", err)
	}
	var between string
	if info, err := os.Lstat(draftjob.GitStateLayer); err == nil && info.IsDir() {
		between = draftjob.GitStateLayer + ":"
	}
	switch err := unix.Mount("draft", "merged", "overlay", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprintf(options, between)); {
	case errors.Is(err, unix.ENODEV):
		return hint.Errorf("this kernel cannot make drafts: it has no overlay filesystem").Next("Load it with: sudo modprobe overlay")
	case errors.Is(err, unix.EINVAL):
		return hint.Errorf("this kernel cannot make a draft here: it refused the overlay").
			Next("Drafts need %s on a local filesystem such as ext4, XFS or Btrfs, and Linux 5.19 for a project with ownership \"mapped\". The kernel gives its reason in: sudo dmesg", layout.DraftsDir)
	default:
		return os.NewSyscallError("mount overlay", err)
	}
}

// mirror gives the folder to the owner, mode and ACLs of the folder from. An
// overlay takes those of its top folder from the upper side alone.
func mirror(to, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Open(to)
	if err != nil {
		return err
	}
	defer target.Close()
	var st syscall.Stat_t
	if err := syscall.Fstat(int(source.Fd()), &st); err != nil {
		return err
	}
	return errors.Join(
		target.Chown(int(st.Uid), int(st.Gid)),
		xattr.Copy(target, source, "system.posix_acl_access"),
		xattr.Copy(target, source, "system.posix_acl_default"),
		syscall.Fchmod(int(target.Fd()), st.Mode&^syscall.S_IFMT),
	)
}

// Probe returns nil if this machine can make drafts, and otherwise the reason.
// idmap stands for mapped ownership, and nil for acl. It needs root.
func Probe(idmap *detached.IDMap) (err error) {
	if err := os.MkdirAll(layout.DraftsDir, 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(layout.DraftsDir, ".probe")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }() // no agent has written there
	project := filepath.Join(dir, "project")
	if err := os.Mkdir(project, 0o700); err != nil {
		return err
	}
	source, err := os.Open(project)
	if err != nil {
		return err
	}
	defer source.Close()
	lower, err := detached.Clone(source, detached.Options{Map: idmap})
	if err != nil {
		return err
	}
	defer lower.Close()
	o, err := mountOverlay(dir, draft.Lowers{draft.Tree: lower}, writable)
	if err == nil {
		o.Close()
	}
	return err
}
