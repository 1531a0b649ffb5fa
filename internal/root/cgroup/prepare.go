package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Gap is a limit that this machine cannot enforce.
type Gap struct {
	Limit  Limit  `json:"limit"`
	Reason string `json:"reason"`
}

func (g Gap) String() string {
	return fmt.Sprintf("the %s limit is not enforced: %s", g.Limit, g.Reason)
}

// gaps returns the limits that no tree provides, or whose tree fails check.
func gaps(trees []Tree, check func(Tree) error) []Gap {
	reasons := map[string]error{}
	for _, t := range trees {
		err := check(t)
		for _, controller := range t.Controllers {
			reasons[controller] = err
		}
	}
	var found []Gap
	for _, limit := range []Limit{Memory, CPUs, Processes} {
		if err, present := reasons[limit.controller()]; !present {
			found = append(found, Gap{limit, "the service's cgroup has no " + limit.controller() + " controller"})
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
	return gaps(trees, func(t Tree) error {
		if err := unix.Access(t.Own, unix.W_OK); errors.Is(err, unix.EROFS) {
			return fmt.Errorf("%s is read-only", t.Own)
		}
		if pid == 0 {
			return nil
		}
		_, err := os.Stat(t.folder())
		switch {
		case t.V2 && len(words(t.folder(), "cgroup.subtree_control")) == 0:
			return errShared(t)
		case err != nil:
			return fmt.Errorf("the service could not make %s", t.folder())
		}
		return nil
	})
}

func errShared(t Tree) error {
	return fmt.Errorf("the service does not have the cgroup %s to itself (systemd gives it one, with Delegate=yes)", t.Own)
}

// prepare makes the folder, if an earlier monitor has not.
func (t Tree) prepare() error {
	processes := words(t.Own, "cgroup.procs")
	if t.V2 && !t.isRoot() && !t.isUnit() && slices.ContainsFunc(processes, func(pid string) bool { return pid != strconv.Itoa(os.Getpid()) }) {
		return errShared(t)
	}
	if _, err := makeGroup(t.folder()); err != nil {
		return err
	}
	if !t.V2 {
		if t.has("memory") && number(t.folder(), "memory.oom_control", "oom_kill_disable") != 0 {
			return set(t.folder(), "memory.oom_control", "0") // inherited, and would make a hog hang instead
		}
		return nil
	}
	if !t.isRoot() {
		if _, err := makeGroup(t.service()); err != nil {
			return err
		}
		for _, pid := range processes {
			if err := set(t.service(), "cgroup.procs", pid); err != nil {
				return err
			}
		}
	}
	if err := t.handDown(t.Own, "+"); err != nil {
		return err
	}
	return t.handDown(t.folder(), "+")
}

// isRoot reports whether the service is in the machine's root group on v2,
// which alone may have both processes and controllers for its children.
func (t Tree) isRoot() bool {
	_, err := os.Stat(filepath.Join(t.Own, "cgroup.type"))
	return errors.Is(err, fs.ErrNotExist)
}

// isUnit reports whether systemd keeps the group for the projects.
func (t Tree) isUnit() bool { return filepath.Base(t.Own) == projectsUnit }

// service is the group of the keepers and the workers.
func (t Tree) service() string {
	if t.V2 && !t.isRoot() {
		return filepath.Join(t.folder(), serviceLeaf)
	}
	return t.Own
}

func (t Tree) handDown(dir, sign string) error {
	return set(dir, "cgroup.subtree_control", sign+strings.Join(t.Controllers, " "+sign))
}

// sweep removes the groups that are empty.
func (t Tree) sweep() {
	entries, _ := os.ReadDir(t.folder())
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), groupPrefix) {
			_ = unix.Rmdir(filepath.Join(t.folder(), entry.Name()))
		}
	}
}

// restore undoes prepare, as far as processes that are still there allow.
func (t Tree) restore() error {
	t.sweep()
	if t.isUnit() {
		return nil // systemd removes it
	}
	if t.V2 && !t.isRoot() {
		err := errors.Join(t.handDown(t.folder(), "-"), t.handDown(t.Own, "-"), set(t.Own, "cgroup.procs", "0"),
			os.Remove(t.service()))
		if err != nil {
			return err
		}
	}
	return os.Remove(t.folder())
}

// makeGroup creates a group that anybody may inspect, whatever the umask:
// runtimes size themselves by their limits, and doctor runs as anyone.
func makeGroup(dir string) (created bool, err error) {
	if err := os.Mkdir(dir, 0o700); errors.Is(err, fs.ErrExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, os.Chmod(dir, 0o755) //nolint:gosec // see above
}
