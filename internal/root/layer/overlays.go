package layer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
	"agentuser/internal/root/mounts"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/mounttable"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
)

const (
	// mountsDir, in a layer's folder, is a tmpfs with all the mount points. Options name folders
	// relative to it, so that a sandbox's mount table does not show where layers are kept.
	mountsDir = "mounts"
	// Distributions differ in their defaults, and these would tie a layer to inodes that an upgrade replaces.
	features = "index=off,metacopy=off,xino=off,nfs_export=off"
	safely   = unix.MS_NOSUID | unix.MS_NODEV
)

// overlays are a layer's mounts. Like a draft's, they live in a mount namespace that holds no process.
type overlays struct {
	dir       string
	users     *Users
	namespace *os.File
	hasLists  bool
	beneath   []string // the machine's other mounts in /usr, which stay read-only
}

func mountOverlays(dir string, users *Users) (*overlays, error) {
	table, err := mounttable.Read()
	if err != nil {
		return nil, err
	}
	o := &overlays{dir: filepath.Join(dir, mountsDir), users: users}
	o.beneath = slices.DeleteFunc(table.Beneath("/usr"), func(point string) bool { return point == "/usr/local" })
	err = osthread.Run(func() (err error) {
		if o.namespace, err = osthread.NewMounts(); err != nil {
			return err
		}
		unix.Umask(0) // this thread's alone by now
		if err := errors.Join(unix.Mount("tmpfs", o.dir, "tmpfs", safely, "mode=755"), unix.Chdir(o.dir)); err != nil {
			return err
		}
		return o.mountParts()
	})
	if err != nil {
		_ = o.namespace.Close()
		return nil, err
	}
	return o, nil
}

func (o *overlays) mountParts() error {
	if err := errors.Join(unix.Mkdir("empty", 0o755), unix.Mkdir("run", 0o755)); err != nil {
		return err
	}
	usr, err := o.public(system.Usr, "/usr")
	if err != nil {
		return hint.Errorf("this machine's /usr cannot have a layer: %w", err).
			Next("It must be on a filesystem with ID-mapped mounts, such as ext4, XFS or Btrfs, and not on an overlay. Linux must be 5.19 or later.")
	}
	local, err := o.public(system.Local, "/usr/local")
	if err != nil { // unmapped, its files are nobody's, and the project's root has everybody's rights to them
		local = "/usr/local"
	}
	lists := "empty"
	if o.hasLists = unix.Access(system.ListsDir, unix.F_OK) == nil; o.hasLists {
		lists = system.ListsDir
	}
	// With userxattr, the job that prepares a layer can read its marks, and a renamed folder is copied and not marked.
	for part, lower := range map[system.Part]string{system.Usr: usr, system.Local: local, system.Lists: lists, system.Rest: "empty"} {
		options := fmt.Sprintf("lowerdir=../%s:%s,upperdir=../%s,workdir=../%s,userxattr,%s", part.Seed(), lower, part.Upper(), workOf(part), features)
		if err := errors.Join(unix.Mkdir(string(part), 0o755), unix.Mount("layer", string(part), "overlay", safely, options)); err != nil {
			return hint.Errorf("mount the layer's %s: %w", part, err).Next("Check this machine with: sudo agentuser doctor")
		}
	}
	return nil
}

// public mounts a folder of the machine's so that its files seem to be the project's root's, and yet
// only those can be read that everybody can read. An overlay repeats each check as whoever has
// mounted it, and this one is mounted with an id that owns nothing.
func (o *overlays) public(part system.Part, path string) (place string, err error) {
	source, err := safepath.OpenExact(path)
	if err != nil {
		return "", err
	}
	defer source.Close()
	var fs unix.Statfs_t
	if unix.Fstatfs(int(source.Fd()), &fs) == nil && fs.Type == unix.OVERLAYFS_SUPER_MAGIC {
		return "", errors.New("it is an overlay itself, and overlays stack only two deep")
	}
	mount, err := detached.Clone(source, detached.Options{ReadOnly: true, Map: detached.MapOf(o.users.Sandbox)})
	if err != nil {
		return "", err
	}
	defer mount.Close()
	mapped, place := string(part)+".mapped", string(part)+".public"
	err = errors.Join(unix.Mkdir(mapped, 0o755), unix.Mkdir(place, 0o755),
		unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, mapped, unix.MOVE_MOUNT_F_EMPTY_PATH))
	if err != nil {
		return "", err
	}
	here, err := safepath.OpenExact(o.dir)
	if err != nil {
		return "", err
	}
	defer here.Close()
	nobody := people.User{Name: "nobody", UID: o.users.Range.Spare(), GID: o.users.Range.Spare()}
	return place, osthread.AsUser(nobody, func() error {
		if err := errors.Join(osthread.EnterMounts(o.namespace), here.Chdir()); err != nil {
			return err
		}
		return os.NewSyscallError("mount", unix.Mount("machine", place, "overlay", safely|unix.MS_RDONLY, "lowerdir="+mapped+":empty,"+features))
	}, unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT)
}

// trees returns the mounts for one sandbox. With boot, /run is first made anew. With
// refresh, the overlays forget what they remember of the machine's files.
func (o *overlays) trees(boot, refresh bool) (trees []mounts.Tree, err error) {
	root := uint32(o.users.Range)
	sources := map[string]string{"/usr": string(system.Usr), "/usr/local": string(system.Local), "/run": "run"}
	for _, name := range system.RestFolders() {
		sources["/"+name] = filepath.Join(string(system.Rest), name)
	}
	if o.hasLists {
		sources[system.ListsDir] = string(system.Lists)
	}
	add := func(source string, tree mounts.Tree, opts detached.Options) error {
		file, err := safepath.OpenExact(source)
		if err != nil {
			return err
		}
		defer file.Close()
		if tree.Mount, err = detached.Clone(file, opts); err == nil {
			trees = append(trees, tree)
		}
		return err
	}
	err = osthread.Run(func() (err error) {
		if err := errors.Join(osthread.EnterMounts(o.namespace), unix.Chdir(o.dir)); err != nil {
			return err
		}
		if boot {
			err = mountRun(root)
		}
		if refresh {
			forget()
		}
		for path, source := range sources {
			err = errors.Join(err, add(source, mounts.Tree{Path: path, Root: root}, detached.Options{}))
		}
		for _, point := range o.beneath {
			err = errors.Join(err, add(point, mounts.Tree{Path: point}, detached.Options{ReadOnly: true}))
		}
		return err
	})
	return trees, err
}

func mountRun(root uint32) error {
	_ = unix.Unmount("run", unix.MNT_DETACH) // there is none at first
	if err := unix.Mount("tmpfs", "run", "tmpfs", safely, fmt.Sprintf("mode=755,uid=%d,gid=%d", root, root)); err != nil {
		return os.NewSyscallError("mount", err)
	}
	return errors.Join(unix.Mkdir("run/lock", 0), unix.Chown("run/lock", int(root), int(root)), unix.Chmod("run/lock", unix.S_ISVTX|0o777))
}

// forget does what it can: at worst, the sessions go on seeing some of the machine's old files.
func forget() {
	for _, name := range []string{string(system.Usr), string(system.Local), string(system.Usr) + ".public", string(system.Local) + ".public"} {
		_ = mounts.RefreshOverlay(unix.AT_FDCWD, name)
	}
}

// close does not wait, because unmounting a writable overlay syncs the whole filesystem beneath it.
func (o *overlays) close() { go o.namespace.Close() }

func workOf(part system.Part) string { return string(part) + ".work" }
