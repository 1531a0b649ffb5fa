package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
)

const (
	// logFile has all that the daemon and the host have said since they started.
	logFile = system.EngineData + "/log"
	// tmpDir stands in for /tmp, which comes from the file server and is the sessions' too.
	tmpDir = system.EngineData + "/tmp"
	runDir = "/run/engine"

	cgroupRoot = "/sys/fs/cgroup"
)

// openLog makes logFile the standard error.
func openLog() error {
	if err := os.RemoveAll(logFile); err != nil {
		return err
	}
	file, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("dup3", unix.Dup3(int(file.Fd()), unix.Stderr, 0))
}

const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// mountShared makes the relay's mounts, which the host inherits: a /proc that hides the relay from it, and the sockets' folder.
func mountShared() error {
	return errors.Join(mount("proc", "/proc", inert, "hidepid=ptraceable"), makeWritable("/run"), os.Mkdir(runDir, 0o755))
}

// mountFiles turns the mirror into what a daemon expects of a machine.
func mountFiles() error {
	return errors.Join(
		mount("proc", "/proc", inert, ""),
		mount("sysfs", "/sys", inert, ""),
		mount("cgroup2", cgroupRoot, inert, ""),
		mount("tmpfs", "/dev/shm", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777"),
		makeWritable("/etc", "resolv.conf"),
		makeWritable("/var"),
		makeWritable("/var/lib"),
		os.WriteFile("/etc/resolv.conf", fmt.Appendf(nil, "nameserver %s\n", ownAddress()), 0o644),
		os.RemoveAll(tmpDir),
		os.Mkdir(tmpDir, 0o755),
		// Volumes with the option "shared" or "slave" need it, and podman's networks.
		os.NewSyscallError("mount", unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")),
	)
}

func mount(kind, path string, flags uintptr, options string) error {
	if err := unix.Mount(kind, path, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", kind, path, err)
	}
	return nil
}

// makeWritable covers a folder with one in memory that shows the same entries, but for those
// named. An overlay would not do: it leaves out the mounts beneath, which the kernel forbids here.
func makeWritable(path string, without ...string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(0)
	if err != nil {
		return err
	}
	if err := mount("tmpfs", path, 0, "mode=755"); err != nil {
		return err
	}
	for _, entry := range entries {
		if slices.Contains(without, entry.Name()) {
			continue
		}
		covered := fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), entry.Name())
		if err := show(covered, filepath.Join(path, entry.Name()), entry.Type()); err != nil {
			return fmt.Errorf("keep %s in %s: %w", entry.Name(), path, err)
		}
	}
	return nil
}

func show(source, place string, kind fs.FileMode) (err error) {
	switch kind {
	case fs.ModeSymlink:
		target, err := os.Readlink(source)
		if err != nil {
			return err
		}
		return os.Symlink(target, place)
	case fs.ModeDir:
		err = os.Mkdir(place, 0o755)
	default:
		err = os.WriteFile(place, nil, 0o644)
	}
	if err != nil {
		return err
	}
	return os.NewSyscallError("mount", unix.Mount(source, place, "", unix.MS_BIND|unix.MS_REC, ""))
}
