//go:build bench

package tests

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// benchMemory reads the service's memory after one login and a stop, when the only keeper is the spare. Then it
// reads what 50 sessions of one project add to that, as soon as the last one is open.
func benchMemory(t *testing.T, r *benchTable) {
	const sessions = 50
	p := newProject(t)
	p.ssh("true").ok()
	idle := idleMemory(t, p)
	r.bound("memory (PSS) of the idle service", inMegabytes, benchSample{idle}, 40e6)

	forEach := func(sshFlag string) benchSample {
		for range sessions {
			openIdleSession(p, sshFlag)
		}
		added := measureMemory(t, fmt.Sprintf("%d sessions of ssh %s", sessions, sshFlag)) - idle
		return benchSample{added / sessions}
	}
	r.bound("memory (PSS) for each of 50 sessions", inMegabytes, forEach("-T"), 5e6)
	endKeepers(p)
	r.bound("memory (PSS) for each of 50 sessions with a terminal", inMegabytes, forEach("-tt"), 5e6)
}

// benchActive reads the memory that 100 projects add to the idle service, each with one open session and no
// terminal. It fails if they still cost a process after a stop.
func benchActive(t *testing.T, r *benchTable) {
	const count = 100
	// One project is used first, so that the service has started all that it shares among them.
	first := newProject(t)
	first.ssh("true").ok()
	idle := idleMemory(t, first)
	before := processCounts()

	projects := make([]*project, count)
	for i := range projects {
		projects[i] = newProject(t)
	}
	var sessions []*process
	for _, p := range projects {
		sessions = append(sessions, openIdleSession(p))
	}
	added := measureMemory(t, fmt.Sprint(count, " active projects")) - idle
	for _, session := range sessions {
		if !session.running() {
			t.Fatalf("a session ended before its memory was read\n%v", session.wait())
		}
	}
	r.bound("memory (PSS) for each of 100 active projects", inMegabytes, benchSample{added / count}, 15e6)

	endKeepers(projects...)
	if !poll(func() bool { return noMoreThan(before) }) {
		t.Fatalf("idle projects cost processes\nbefore they were made: %v\nafter stop: %v", before, processCounts())
	}
	t.Logf("after stop: %v", processCounts())
}

// noMoreThan reports whether no kind of process is more numerous than it was.
func noMoreThan(before map[string]int) bool {
	for comm, count := range processCounts() {
		if count > before[comm] {
			return false
		}
	}
	return true
}

// openIdleSession returns once the session's command runs. That ends with its input.
func openIdleSession(p *project, sshFlags ...string) *process {
	session := p.sshCommand(p.owner, "echo ready; exec cat", sshFlags...).start()
	session.expect("ready")
	return session
}

// idleMemory ends the project's keeper, and returns the memory of what remains.
func idleMemory(t *testing.T, p *project) float64 {
	t.Helper()
	endKeepers(p)
	quiet()
	return measureMemory(t, "no keeper")
}

// measureMemory is memoryInUse, and logs the part of each kind of process.
func measureMemory(t *testing.T, when string) (total float64) {
	t.Helper()
	counts, bytes := map[string]int{}, map[string]float64{}
	for _, p := range benchProcesses() {
		counts[p.comm]++
		bytes[p.comm] += p.pss()
	}
	var parts []string
	for _, comm := range slices.Sorted(maps.Keys(counts)) {
		total += bytes[comm]
		parts = append(parts, fmt.Sprintf("%d %s %s", counts[comm], comm, inMegabytes(bytes[comm])))
	}
	t.Logf("with %s: %s", when, strings.Join(parts, ", "))
	return total
}
