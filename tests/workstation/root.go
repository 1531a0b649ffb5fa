package workstation

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// buildRoot assembles the workstation's tree and makes it the root. Afterwards
// the namespace holds no writable mount of anything but the scratch folder.
func (s *spec) buildRoot() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	b := &builder{scratch: s.Scratch, root: filepath.Join(s.Scratch, "root")}
	b.readOnly("/", "/")

	b.replace("proc", "/proc", 0, "")
	b.replace("sysfs", "/sys", unix.MS_RDONLY, "")
	b.cgroups(s.Cgroups)
	b.devices()
	b.replace("tmpfs", "/run", 0, "mode=755")
	b.mkdir(b.in("/run/lock"), fs.ModeSticky|0o777)
	b.mkdir(b.in(stateDir), 0o700)

	for _, dir := range []string{"/etc", "/opt", "/usr", "/usr/local", "/var"} {
		b.readOnly(pristine(dir), pristinePath(dir))
	}
	for _, dir := range s.Overlays {
		b.overlay(pristine(dir), dir)
	}
	b.plain("/home", 0o755)
	b.plain("/root", 0o700)
	b.plain("/srv", 0o755)
	b.plain("/tmp", fs.ModeSticky|0o777)
	b.plain("/var/lib/agentuser", 0o755)

	b.readOnly(s.Cache, Cache)
	b.overlay(pristineGoCache(s.GoCache), s.GoCache)
	b.readOnly(pristineGoCache(s.GoCache), pristinePath("/gocache"))
	for _, dir := range s.Keep {
		if _, err := os.Stat(b.in(dir)); err != nil {
			b.readOnly(dir, dir)
		}
	}

	b.install(s.Self, Self)
	b.do("remove", Product, func() error { return os.RemoveAll(b.in(Product)) })
	if s.Product != "" {
		b.install(s.Product, Product)
	}
	b.do("pivot to", b.root, func() error { return pivot(b.root) })
	return b.err
}

// pristinePath is where a workstation keeps the real folder beneath an overlay.
func pristinePath(dir string) string {
	return filepath.Join(stateDir, strings.ReplaceAll(dir[1:], "/", "-"))
}

// pristine returns the real machine's version of dir, even on a workstation.
func pristine(dir string) string {
	if Inside() {
		return pristinePath(dir)
	}
	return dir
}

func pristineGoCache(dir string) string {
	if Inside() {
		return pristinePath("/gocache")
	}
	return dir
}

func pivot(root string) error {
	if err := os.Chdir(root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return err
	}
	return os.Chdir("/")
}

// A builder lays out the new root. After a step fails, the others do nothing.
type builder struct {
	scratch, root string
	err           error
}

func (b *builder) in(path string) string { return filepath.Join(b.root, path) }

func (b *builder) do(verb, path string, step func() error) {
	if b.err != nil {
		return
	}
	if err := step(); err != nil {
		b.err = fmt.Errorf("%s %s: %w", verb, path, err)
	}
}

func (b *builder) mkdir(path string, mode fs.FileMode) {
	b.do("create", path, func() error { return errors.Join(os.MkdirAll(path, 0o755), os.Chmod(path, mode)) })
}

func (b *builder) symlink(target, path string) {
	b.do("link", path, func() error { return os.Symlink(target, b.in(path)) })
}

func (b *builder) mount(source, path, fstype string, flags uintptr, options string) {
	b.do("mount", path, func() error {
		if err := os.MkdirAll(b.in(path), 0o755); err != nil {
			return err
		}
		return unix.Mount(source, b.in(path), fstype, flags, options)
	})
}

// uncover drops the copies of real mounts at path, so that they do not linger
// beneath the workstation's own.
func (b *builder) uncover(path string) {
	for b.err == nil {
		if unix.Unmount(b.in(path), unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) != nil {
			return
		}
	}
}

func (b *builder) replace(fstype, path string, flags uintptr, options string) {
	b.uncover(path)
	b.mount(fstype, path, fstype, flags|unix.MS_NOSUID, options)
}

func (b *builder) readOnly(source, path string) {
	b.mount(source, path, "", unix.MS_BIND|unix.MS_REC, "")
	b.do("protect", path, func() error {
		return unix.MountSetattr(unix.AT_FDCWD, b.in(path), unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	})
}

func (b *builder) scratchDir(kind, path string, mode fs.FileMode) string {
	dir := filepath.Join(b.scratch, kind+strings.ReplaceAll(path, "/", "-"))
	b.mkdir(dir, mode)
	return dir
}

func (b *builder) plain(path string, mode fs.FileMode) {
	b.uncover(path)
	b.mount(b.scratchDir("plain", path, mode), path, "", unix.MS_BIND, "")
}

// overlay mounts a volatile overlay: one that does not flush the whole disk
// when it is unmounted. dpkg needs redirect_dir, to rename folders.
func (b *builder) overlay(lower, path string) {
	b.uncover(path)
	b.mount("overlay", path, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,redirect_dir=on,volatile",
		lower, b.scratchDir("upper", path, 0o755), b.scratchDir("work", path, 0o700)))
}

// devices makes a /dev without the machine's disks and terminals.
func (b *builder) devices() {
	b.replace("tmpfs", "/dev", 0, "mode=755")
	loops, _ := filepath.Glob("/dev/loop*")
	for _, path := range slices.Concat(loops, []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/fuse"}) {
		var st unix.Stat_t
		if unix.Stat(path, &st) != nil {
			continue
		}
		b.do("create", path, func() error {
			return errors.Join(unix.Mknod(b.in(path), st.Mode, int(st.Rdev)), unix.Chmod(b.in(path), st.Mode&0o777))
		})
	}
	b.mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID, "newinstance,ptmxmode=0666,mode=0620,gid=5")
	b.mount("tmpfs", "/dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777")
	b.symlink("pts/ptmx", "/dev/ptmx")
	b.symlink("/proc/self/fd", "/dev/fd")
	for fd, name := range []string{"stdin", "stdout", "stderr"} {
		b.symlink(fmt.Sprint("/proc/self/fd/", fd), "/dev/"+name)
	}
}

func (b *builder) install(source, path string) {
	b.do("install", path, func() error {
		from, err := os.Open(source)
		if err != nil {
			return err
		}
		defer from.Close()
		if err := os.MkdirAll(filepath.Dir(b.in(path)), 0o755); err != nil {
			return err
		}
		to, err := os.OpenFile(b.in(path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
		if err != nil {
			return err
		}
		_, err = io.Copy(to, from)
		return errors.Join(err, to.Close())
	})
}
