package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/control"
	"agentuser/internal/sys/cgroupfs"
	"agentuser/internal/sys/hint"
)

// Limit is one of a project's limits, by its key in the policy.
type Limit string

// The limits.
const (
	Memory    Limit = "memory"
	CPUs      Limit = "cpus"
	Processes Limit = "processes"
)

// The kernel's bounds, and its default period in microseconds.
const (
	maxPids   = 1 << 22
	minQuota  = 1000
	cpuPeriod = 100_000
)

// apply writes the limits that t can enforce, where they differ from old.
func (t Tree) apply(dir string, old, l control.Limits) error {
	var errs []error
	if t.has("memory") && l.Memory != old.Memory {
		errs = append(errs, t.limitMemory(dir, l.Memory))
	}
	if t.has("pids") && l.Processes != old.Processes {
		errs = append(errs, cgroupfs.Set(dir, "pids.max", bound(min(l.Processes, maxPids), "max")))
	}
	if t.has("cpu") && l.CPUs != old.CPUs {
		errs = append(errs, t.limitCPU(dir, l.CPUs))
	}
	return errors.Join(errs...)
}

func bound(n int64, none string) string {
	if n <= 0 {
		return none
	}
	return strconv.FormatInt(n, 10)
}

func (t Tree) limitMemory(dir string, bytes int64) error {
	if t.V2 {
		swap := "0"
		if bytes <= 0 {
			swap = "max"
		}
		return errors.Join(cgroupfs.Set(dir, "memory.max", bound(bytes, "max")), ifPresent(cgroupfs.Set(dir, "memory.swap.max", swap)))
	}
	// The limit on memory plus swap may never be the lower one, so it goes
	// first or last, depending on whether the limit rises or falls.
	const withSwap = "memory.memsw.limit_in_bytes"
	limit := bound(bytes, "-1")
	_ = cgroupfs.Set(dir, withSwap, limit)
	err := cgroupfs.Set(dir, "memory.limit_in_bytes", limit)
	if errors.Is(err, unix.EBUSY) {
		return hint.Errorf("the project uses more memory than its new limit").Next("Stop its sessions first, with: agentuser stop")
	}
	return errors.Join(err, ifPresent(cgroupfs.Set(dir, withSwap, limit)))
}

// ifPresent forgives a control file that this kernel lacks.
func ifPresent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (t Tree) limitCPU(dir string, cpus float64) error {
	var quota int64
	if cpus > 0 {
		quota = max(int64(min(cpus, 1<<16)*cpuPeriod), minQuota)
	}
	if t.V2 {
		return cgroupfs.Set(dir, "cpu.max", fmt.Sprintf("%s %d", bound(quota, "max"), cpuPeriod))
	}
	err := cgroupfs.Set(dir, "cpu.cfs_quota_us", bound(quota, "-1"))
	if errors.Is(err, unix.EINVAL) { // a group above has a lower quota, which then holds
		return cgroupfs.Set(dir, "cpu.cfs_quota_us", "-1")
	}
	return err
}

// CPU returns the time that a project's group has used.
func (trees Trees) CPU(project string) (used time.Duration) {
	for _, t := range trees {
		if t.V2 {
			used = time.Duration(cgroupfs.Number(t.Group(project), "cpu.stat", "usage_usec")) * time.Microsecond
		} else if t.has("cpuacct") {
			used = time.Duration(cgroupfs.Number(t.Group(project), "cpuacct.usage", ""))
		}
	}
	return used
}

// events are the kernel's counts of what the limits have stopped.
type events struct{ killed, refused int64 }

func (t Tree) addEvents(dir string, e *events) {
	if t.has("pids") {
		e.refused = cgroupfs.Number(dir, "pids.events", "max")
	}
	if t.V2 && t.has("memory") {
		e.killed = cgroupfs.Number(dir, "memory.events", "oom_kill")
	} else if t.has("memory") {
		e.killed = cgroupfs.Number(dir, "memory.oom_control", "oom_kill")
	}
}

// Hit is a limit that stopped something. The CPU limit only slows things down.
type Hit struct {
	Project string
	Limit   Limit
	Value   int64 // the limit
	Count   int64 // processes killed, or not started
}

// String tells the user what happened and what to do.
func (h Hit) String() string {
	what := fmt.Sprintf("%s reached its limit of %d processes and threads, and %d could not start", h.Project, h.Value, h.Count)
	if h.Limit == Memory {
		what = fmt.Sprintf("%s ran out of memory (its limit is %d MiB), and the kernel killed %d of its processes", h.Project, h.Value>>20, h.Count)
	}
	return fmt.Sprintf("%s. To raise `%s` under [limits]: agentuser edit %s", what, h.Limit, h.Project)
}
