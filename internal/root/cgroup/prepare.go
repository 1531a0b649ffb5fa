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
func gaps(trees []tree, check func(tree) error) []Gap {
	reasons := map[string]error{}
	for _, t := range trees {
		err := check(t)
		for _, controller := range t.controllers {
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
	return gaps(trees, func(t tree) error {
		if err := unix.Access(t.own, unix.W_OK); errors.Is(err, unix.EROFS) {
			return fmt.Errorf("%s is read-only", t.own)
		}
		if pid == 0 {
			return nil
		}
		_, err := os.Stat(t.folder())
		switch {
		case t.v2 && len(words(t.folder(), "cgroup.subtree_control")) == 0:
			return errShared(t)
		case err != nil:
			return fmt.Errorf("the service could not make %s", t.folder())
		}
		return nil
	})
}

func errShared(t tree) error {
	return fmt.Errorf("the service does not have the cgroup %s to itself (systemd gives it one, with Delegate=yes)", t.own)
}

// prepare makes the folder, and removes the groups that a crash left in it.
func (t tree) prepare() error {
	if t.v2 && !t.isRoot() && slices.ContainsFunc(words(t.own, "cgroup.procs"), func(pid string) bool { return pid != strconv.Itoa(os.Getpid()) }) {
		return errShared(t)
	}
	if _, err := makeGroup(t.folder()); err != nil {
		return err
	}
	t.sweep()
	if !t.v2 {
		if t.has("memory") && number(t.folder(), "memory.oom_control", "oom_kill_disable") != 0 {
			return set(t.folder(), "memory.oom_control", "0") // inherited, and would make a hog hang instead
		}
		return nil
	}
	if !t.isRoot() {
		leaf := filepath.Join(t.folder(), serviceLeaf)
		if _, err := makeGroup(leaf); err != nil {
			return err
		}
		if err := set(leaf, "cgroup.procs", "0"); err != nil {
			return err
		}
	}
	if err := t.handDown(t.own, "+"); err != nil {
		return err
	}
	return t.handDown(t.folder(), "+")
}

// isRoot reports whether the service is in the machine's root group on v2,
// which alone may have both processes and controllers for its children.
func (t tree) isRoot() bool {
	_, err := os.Stat(filepath.Join(t.own, "cgroup.type"))
	return errors.Is(err, fs.ErrNotExist)
}

func (t tree) handDown(dir, sign string) error {
	return set(dir, "cgroup.subtree_control", sign+strings.Join(t.controllers, " "+sign))
}

// sweep removes the groups that are empty. Others are taken over by Join.
func (t tree) sweep() {
	entries, _ := os.ReadDir(t.folder())
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), groupPrefix) {
			_ = unix.Rmdir(filepath.Join(t.folder(), entry.Name()))
		}
	}
}

// restore undoes prepare, as far as processes that are still there allow.
func (t tree) restore() error {
	t.sweep()
	if t.v2 && !t.isRoot() {
		err := errors.Join(t.handDown(t.folder(), "-"), t.handDown(t.own, "-"), set(t.own, "cgroup.procs", "0"),
			os.Remove(filepath.Join(t.folder(), serviceLeaf)))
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
