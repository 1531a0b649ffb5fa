package cgroups

import (
	"slices"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/root/cgroup"
	"agentuser/internal/sys/cgroupfs"
)

// Usage returns what a project's sessions use together, or nil if the machine does
// not count. Memory leaves out cached files that have not been used lately, and
// the CPU time leaves out idleCPU.
func Usage(trees cgroup.Trees, project string, idleCPU time.Duration) *control.Usage {
	if len(trees) == 0 {
		return nil
	}
	u := &control.Usage{CPUSeconds: max(0, trees.CPU(project)-idleCPU).Seconds()}
	for _, t := range trees {
		dir := t.Group(project)
		if slices.Contains(t.Controllers, "pids") {
			u.Processes = cgroupfs.Number(dir, "pids.current", "")
		}
		total, inactive := "memory.usage_in_bytes", "total_inactive_file"
		if t.V2 {
			total, inactive = "memory.current", "inactive_file"
		}
		if slices.Contains(t.Controllers, "memory") {
			u.Memory = max(0, cgroupfs.Number(dir, total, "")-cgroupfs.Number(dir, "memory.stat", inactive))
		}
	}
	return u
}
