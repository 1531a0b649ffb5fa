//go:build bench

package tests

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentuser/internal/sys/layout"
	"agentuser/tests/workstation"
)

// keeperComm is the name that ps shows for a keeper, and for the spare.
const keeperComm = "agentuser-keep"

// A benchProcess is a process of agentuser or bwrap.
type benchProcess struct {
	dir  string // in /proc
	comm string
}

// benchProcesses lists the processes that run agentuser or bwrap, or that are
// named after either. The name also finds zombies, and children that run a
// binary which has since been replaced.
func benchProcesses() (found []benchProcess) {
	var programs []os.FileInfo
	for _, path := range []string{workstation.Product, "/usr/bin/bwrap"} {
		if info, err := os.Stat(path); err == nil {
			programs = append(programs, info)
		}
	}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		text, _ := os.ReadFile(dir + "/comm") // It may have just ended.
		comm := strings.TrimSpace(string(text))
		exe, err := os.Stat(dir + "/exe")
		runsOne := err == nil && slices.ContainsFunc(programs, func(p os.FileInfo) bool { return os.SameFile(p, exe) })
		if runsOne || comm == "bwrap" || strings.HasPrefix(comm, "agentuser") {
			found = append(found, benchProcess{dir, comm})
		}
	}
	return found
}

// pss is the proportional set size in bytes. It is 0 once the process has ended.
func (p benchProcess) pss() float64 {
	rollup, _ := os.ReadFile(p.dir + "/smaps_rollup")
	_, rest, _ := strings.Cut(string(rollup), "\nPss:")
	var kibibytes float64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return 0
	}
	return kibibytes * 1024
}

// memoryInUse sums the PSS of all processes of agentuser and bwrap: the monitor, each kind of child, each
// sandbox's init and each ssh's proxy. The ssh clients, the sandboxes' commands and the kernel's own memory do not
// count.
func memoryInUse() (total float64) {
	for _, p := range benchProcesses() {
		total += p.pss()
	}
	return total
}

// processCounts counts those processes by name.
func processCounts() map[string]int {
	counts := map[string]int{}
	for _, p := range benchProcesses() {
		counts[p.comm]++
	}
	return counts
}

func keeperIsGone(p *project) bool {
	_, err := os.Stat(filepath.Dir(layout.KeeperSocket(p.name)))
	return errors.Is(err, fs.ErrNotExist)
}

// endKeepers stops the projects, and waits until the only keeper is a spare.
// No other project on the workstation may have one.
func endKeepers(projects ...*project) {
	for _, p := range projects {
		p.owner.agentuser(p.t, "stop", p.name).ok()
	}
	for _, p := range projects {
		eventually(p.t, "the keeper of "+p.name+" to end", func() bool { return keeperIsGone(p) })
	}
	eventually(projects[0].t, "a spare to be the only keeper", func() bool {
		keepers := slices.DeleteFunc(benchProcesses(), func(p benchProcess) bool { return p.comm != keeperComm })
		return len(keepers) == 1 && keepers[0].pss() > 0
	})
}
