package cgroups

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agentuser/internal/root/cgroup"
	"agentuser/internal/sys/cgroupfs"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Gap is a limit that this machine cannot enforce.
type Gap struct {
	Limit  cgroup.Limit `json:"limit"`
	Reason string       `json:"reason"`
}

func (g Gap) String() string {
	return fmt.Sprintf("the %s limit is not enforced: %s", g.Limit, g.Reason)
}

// gaps returns the limits that no tree provides, or whose tree fails check.
func gaps(trees []tree, check func(tree) error) []Gap {
	reasons := map[string]error{}
	for _, t := range trees {
		err := check(t)
		for _, controller := range t.Controllers {
			reasons[controller] = err
		}
	}
	var found []Gap
	for _, limit := range []cgroup.Limit{cgroup.Memory, cgroup.CPUs, cgroup.Processes} {
		if err, present := reasons[controller(limit)]; !present {
			found = append(found, Gap{limit, "the service's cgroup has no " + controller(limit) + " controller"})
		} else if err != nil {
			found = append(found, Gap{limit, err.Error()})
		}
	}
	return found
}

// Probe returns the limits that the service with this pid does not enforce.
// With pid 0 it returns those that no service here could. It changes nothing,
// and anybody may call it.
func Probe(pid int) []Gap {
	process := "self"
	if pid != 0 {
		process = strconv.Itoa(pid)
	}
	trees, _ := treesOf(process) // with no trees, every limit is a gap
	if pid == 0 {
		// A service would get a group of its own, beneath the root.
		mounts, _ := mountinfo.GetMounts(nil)
		trees = append(trees, locate("0::/\n", mounts)...)
	}
	return gaps(trees, func(t tree) error {
		if err := unix.Access(t.Own, unix.W_OK); errors.Is(err, unix.EROFS) {
			return fmt.Errorf("%s is read-only", t.Own)
		}
		if pid == 0 {
			return nil
		}
		_, err := os.Stat(t.Folder)
		switch {
		case t.V2 && len(cgroupfs.Words(t.Folder, "cgroup.subtree_control")) == 0:
			return errShared(t)
		case err != nil:
			return fmt.Errorf("the service could not make %s", t.Folder)
		}
		return nil
	})
}

func errShared(t tree) error {
	return fmt.Errorf("the service does not have the cgroup %s to itself (systemd gives it one, with Delegate=yes)", t.Own)
}

// prepare makes the folder, if an earlier monitor has not.
func (t tree) prepare() error {
	processes := cgroupfs.Words(t.Own, "cgroup.procs")
	if t.V2 && !t.isRoot() && !t.isUnit() && slices.ContainsFunc(processes, func(pid string) bool { return pid != strconv.Itoa(os.Getpid()) }) {
		return errShared(t)
	}
	if _, err := cgroupfs.MakeGroup(t.Folder); err != nil {
		return err
	}
	if !t.V2 {
		if slices.Contains(t.Controllers, "memory") && cgroupfs.Number(t.Folder, "memory.oom_control", "oom_kill_disable") != 0 {
			return cgroupfs.Set(t.Folder, "memory.oom_control", "0") // inherited, and would make a hog hang instead
		}
		return nil
	}
	if !t.isRoot() {
		if _, err := cgroupfs.MakeGroup(t.Service); err != nil {
			return err
		}
		for _, pid := range processes {
			if err := cgroupfs.Set(t.Service, "cgroup.procs", pid); err != nil {
				return err
			}
		}
	}
	if err := t.handDown(t.Own, "+"); err != nil {
		return err
	}
	return t.handDown(t.Folder, "+")
}

// isRoot reports whether the service is in the machine's root group on v2,
// which alone may have both processes and controllers for its children.
func (t tree) isRoot() bool {
	_, err := os.Stat(filepath.Join(t.Own, "cgroup.type"))
	return errors.Is(err, fs.ErrNotExist)
}

// isUnit reports whether systemd keeps the group for the projects.
func (t tree) isUnit() bool { return filepath.Base(t.Own) == projectsUnit }

func (t tree) handDown(dir, sign string) error {
	return cgroupfs.Set(dir, "cgroup.subtree_control", sign+strings.Join(t.Controllers, " "+sign))
}

// sweep removes the groups that are empty.
func (t tree) sweep() {
	entries, _ := os.ReadDir(t.Folder)
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), cgroup.Prefix) {
			_ = unix.Rmdir(filepath.Join(t.Folder, entry.Name()))
		}
	}
}

// restore undoes prepare, as far as processes that are still there allow.
func (t tree) restore() error {
	t.sweep()
	if t.isUnit() {
		return nil // systemd removes it
	}
	if t.V2 && !t.isRoot() {
		err := errors.Join(t.handDown(t.Folder, "-"), t.handDown(t.Own, "-"))
		if slices.Contains(cgroupfs.Words(t.Service, "cgroup.procs"), strconv.Itoa(os.Getpid())) {
			err = errors.Join(err, cgroupfs.Set(t.Own, "cgroup.procs", "0"))
		}
		if err := errors.Join(err, os.Remove(t.Service)); err != nil {
			return err
		}
	}
	return os.Remove(t.Folder)
}

func controller(l cgroup.Limit) string {
	switch l {
	case cgroup.CPUs:
		return "cpu"
	case cgroup.Processes:
		return "pids"
	default:
		return string(l)
	}
}
