//go:build stress

package tests

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"agentuser/internal/sys/layout"
)

// A footprint is what the service holds. All but memory must return exactly.
type footprint struct {
	kinds                                  string // of the other living processes, each with its number of descriptors
	monitorDescriptors                     int
	processes                              int // zombies and the sandboxes' commands included
	mounts, namespaces, cgroups, keptFiles int
}

func measureFootprint(t *testing.T) (f footprint, memoryKiB int) {
	t.Helper()
	var kinds []string
	namespaces := map[string]bool{}
	for _, process := range serviceProcesses() { // one that ends meanwhile adds nothing to the sums
		dir := fmt.Sprint("/proc/", process.pid)
		fds, _ := filepath.Glob(dir + "/fd/*")
		threads, _ := filepath.Glob(dir + "/task/*/ns/[mn][ne]t")
		for _, path := range slices.Concat(fds, threads) {
			target, _ := os.Readlink(path)
			if kind, _, _ := strings.Cut(target, ":"); kind == "net" || kind == "mnt" || kind == "user" {
				namespaces[target] = true
			}
		}
		if process.kind == "monitor" {
			f.monitorDescriptors += len(fds)
		} else {
			kinds = append(kinds, fmt.Sprint(process.kind, ":", len(fds)))
		}
		mounts, _ := os.ReadFile(dir + "/mountinfo")
		f.mounts += strings.Count(string(mounts), "\n")
		kib, _ := strconv.Atoi(strings.TrimSuffix(processStatus(process.pid, "RssAnon"), " kB"))
		memoryKiB += kib
	}
	slices.Sort(kinds)
	f.kinds, f.namespaces, f.cgroups = strings.Join(kinds, " "), len(namespaces), len(cgroupsNamed(""))
	f.processes = len(strings.Fields(root.run(t, "pgrep", "bwrap|agentuser|sleep").stdout))
	_ = filepath.WalkDir(layout.KeepersDir, func(string, fs.DirEntry, error) error {
		f.keptFiles++
		return nil
	})
	return f, memoryKiB
}

func listDescriptors() string {
	var b strings.Builder
	for _, process := range serviceProcesses() {
		fds, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", process.pid))
		for i, path := range fds {
			fds[i], _ = os.Readlink(path)
		}
		fmt.Fprintln(&b, process.kind, process.pid, fds)
	}
	return b.String()
}

// keptKiB is the memory that a crowd may leave behind. The Go runtime never frees
// its threads, nor its records of goroutines and of the heap.
// A keeper and its guard may keep as much again, until they end.
const keptKiB = 24 << 10

// watchFootprint returns a check that the service has come back to how it is now.
// It must be given all of the machine's projects. The check looks twice: with
// their keepers idle, which shows what those have leaked, and with no keeper.
func watchFootprint(t *testing.T, projects ...*project) (check func()) {
	t.Helper()
	serve := func() {
		t.Helper()
		for _, p := range projects {
			p.ssh("echo well").prints("well")
		}
	}
	dismiss := func() {
		t.Helper()
		for _, p := range projects {
			p.dismissKeeper()
		}
	}
	measure := func(prepare func(), allowed int) (wantBack func()) {
		prepare()
		time.Sleep(3 * time.Second) // networks close, and the log is flushed, in the background
		before, memoryBefore := measureFootprint(t)
		monitor, hasKeepers := runningMonitor(t), projects[0].findKeeper() != 0
		return func() {
			t.Helper()
			prepare()
			var after footprint
			var memory int
			if !poll(func() bool {
				after, memory = measureFootprint(t)
				if hasKeepers && runningMonitor(t) != monitor { // it holds less for a keeper that is not its child
					after.monitorDescriptors = max(after.monitorDescriptors, before.monitorDescriptors)
				}
				return after == before && memory <= memoryBefore+allowed
			}) {
				t.Fatalf("the service did not come back to its start\nbefore: %+v, %d KiB\nafter:  %+v, %d KiB\n%s",
					before, memoryBefore, after, memory, listDescriptors())
			}
		}
	}
	serve()
	wantBare, wantIdle := measure(dismiss, keptKiB), measure(serve, 2*keptKiB)
	return func() {
		t.Helper()
		wantIdle()
		wantBare()
		serve()
	}
}

// A keeper that starts makes its ID map, and forks its first helpers, all at once.
func TestStressHelpersInheritNoStrayDescriptor(t *testing.T) {
	if !alone(t) {
		return
	}
	p := newProject(t)
	for range 200 {
		p.dismissKeeper()
		p.ssh("true").ok()
		for _, kind := range []string{"net", "guard"} {
			root.run(t, "ls", "-l", fmt.Sprintf("/proc/%d/fd", p.keepersChild(kind))).says("socket:").lacks("id_map", "setgroups")
		}
	}
}
