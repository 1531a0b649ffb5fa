package cgroup

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"

	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/osthread"
	"agentuser/tests/workstation"
)

func TestMain(m *testing.M) { workstation.Main(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB) *Manager {
	m := Open()
	if gaps := Probe(os.Getpid()); len(gaps) > 0 {
		t.Fatalf("this machine has gaps: %v", gaps)
	}
	t.Cleanup(func() { must(t, m.Close()) })
	return m
}

func join(t testing.TB, m *Manager, project string, limits Limits) *Lease {
	lease, err := m.Join(project, limits)
	must(t, err)
	t.Cleanup(lease.Leave)
	return lease
}

func start(lease *Lease, cmd *exec.Cmd) error {
	return osthread.Run(func() error { return lease.Start(cmd) })
}

func run(t *testing.T, lease *Lease, script string) (string, error) {
	var out bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
	cmd.Stdout, cmd.Stderr = &out, &out
	must(t, start(lease, cmd))
	err := cmd.Wait()
	return out.String(), err
}

// hold keeps one process in the group until the test ends.
func hold(t *testing.T, lease *Lease) error {
	cmd := exec.CommandContext(t.Context(), "sleep", "600")
	err := start(lease, cmd)
	if err == nil {
		t.Cleanup(func() { _ = cmd.Wait() })
	}
	return err
}

func groups(m *Manager) (found []string) {
	for _, t := range m.trees {
		matches, _ := filepath.Glob(t.group("*"))
		found = append(found, matches...)
	}
	return found
}

// It needs 64 MiB whether or not a limit stops it.
const hog = "dd if=/dev/zero of=/dev/null bs=64M count=1"

func TestProcessIsBornInItsGroupAndTheServiceStaysOut(t *testing.T) {
	m := open(t)
	lease := join(t, m, "tasks", Limits{}) // also the name of a control file
	out, err := run(t, lease, "cat /proc/self/cgroup")
	if got := strings.Count(out, "/agentuser/agent-tasks\n"); err != nil || got != len(m.trees) {
		t.Errorf("%v:\n%s", err, out)
	}
	must(t, osthread.Run(func() error {
		cmd := exec.CommandContext(t.Context(), "true")
		if err := lease.Start(cmd); err != nil {
			return err
		}
		if own, _ := os.ReadFile("/proc/thread-self/cgroup"); bytes.Contains(own, []byte("agent-tasks")) {
			t.Errorf("the thread stayed:\n%s", own)
		}
		return cmd.Wait()
	}))
}

// This runs on the v2 hierarchy even where that has no controllers.
func TestProcessIsClonedIntoAV2Group(t *testing.T) {
	membership, _ := os.ReadFile("/proc/self/cgroup")
	mounts, _ := mountinfo.GetMounts(nil)
	_, own, _ := strings.Cut(string(membership), "0::")
	v2 := tree{own: mounted(mounts, "", strings.TrimSpace(own)), v2: true}
	must(t, os.Mkdir(v2.folder(), 0o700))
	t.Cleanup(func() { must(t, os.Remove(v2.folder())) })
	m := &Manager{trees: []tree{v2}, groups: map[string]*group{}}
	if out, err := run(t, join(t, m, "p", Limits{}), "grep ^0:: /proc/self/cgroup"); !strings.HasSuffix(out, "/agentuser/agent-p\n") {
		t.Errorf("%s%v", out, err)
	}
}

func TestMemoryLimitKillsTheHogAndIsNamed(t *testing.T) {
	m := open(t)
	tight, other := join(t, m, "tight", Limits{Memory: 16 << 20}), join(t, m, "other", Limits{Memory: 256 << 20})
	if out, err := run(t, tight, hog); err == nil {
		t.Fatalf("the hog lived: %s", out)
	}
	if out, err := run(t, other, hog); err != nil {
		t.Errorf("within the limit: %v: %s", err, out)
	}
	later := join(t, m, "tight", Limits{Memory: 16 << 20})
	if hits := tight.Hits(); len(hits) != 1 || hits[0].Limit != Memory || !strings.Contains(hits[0].String(), "16 MiB") {
		t.Errorf("hits: %v", hits)
	}
	if hits := slices.Concat(other.Hits(), later.Hits()); len(hits) > 0 {
		t.Errorf("others were blamed: %v", hits)
	}
	for _, c := range []struct {
		limit int64
		lives bool
	}{{256 << 20, true}, {16 << 20, false}, {0, true}} {
		must(t, m.Update("tight", Limits{Memory: c.limit}))
		if _, err := run(t, tight, hog); (err == nil) != c.lives {
			t.Errorf("with the limit changed to %d: %v", c.limit, err)
		}
	}
}

func TestProcessLimitRefusesForksAndIsNamed(t *testing.T) {
	m := open(t)
	lease := join(t, m, "p", Limits{Processes: 4})
	var err error
	for started := 0; err == nil; started++ {
		if started > 4 {
			t.Fatal("the limit does not hold")
		}
		err = hold(t, lease)
	}
	if !strings.Contains(hint.Of(err), "agentuser stop p") {
		t.Errorf("at the limit: %v", err)
	}
	if hits := lease.Hits(); len(hits) != 1 || hits[0].Limit != Processes {
		t.Errorf("hits: %v", hits)
	}
	if usage, ok := m.Usage("p"); !ok || usage.Processes < 3 || usage.Processes > 4 || usage.CPU == 0 {
		t.Errorf("usage: %+v", usage)
	}
	must(t, hold(t, join(t, m, "other", Limits{Processes: 4})))
}

func TestCPULimitThrottles(t *testing.T) {
	m := open(t)
	lease := join(t, m, "p", Limits{CPUs: 0.05})
	_, err := run(t, lease, "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done")
	must(t, err)
	cpu := m.trees[slices.IndexFunc(m.trees, func(t tree) bool { return t.has("cpu") })]
	if number(cpu.group("p"), "cpu.stat", "nr_throttled") == 0 || len(lease.Hits()) > 0 {
		t.Errorf("cpu.stat: %v; hits: %v", words(cpu.group("p"), "cpu.stat"), lease.Hits())
	}
}

func TestGroupGoesWithTheLastSession(t *testing.T) {
	m := open(t)
	first, second := join(t, m, "p", Limits{}), join(t, m, "p", Limits{})
	first.Leave()
	first.Leave()
	if len(groups(m)) != len(m.trees) {
		t.Errorf("with one session left: %v", groups(m))
	}
	dying := exec.CommandContext(t.Context(), "cat")
	stdin, err := dying.StdinPipe()
	must(t, err)
	must(t, start(second, dying))
	time.AfterFunc(10*time.Millisecond, func() { _ = stdin.Close() })
	second.Leave()
	must(t, dying.Wait())
	if _, running := m.Usage("p"); running || len(groups(m)) > 0 {
		t.Errorf("left behind: %v", groups(m))
	}
}

func TestGroupsOfACrashedServiceAreSweptOrTakenOver(t *testing.T) {
	crashed := Open()
	_, err := crashed.Join("idle", Limits{})
	must(t, err)
	busy, err := crashed.Join("busy", Limits{Memory: 16 << 20})
	must(t, err)
	survivor := exec.CommandContext(t.Context(), "sleep", "600")
	must(t, start(busy, survivor))

	m := open(t)
	if left := fmt.Sprint(groups(m)); strings.Contains(left, "idle") || !strings.Contains(left, "busy") {
		t.Errorf("after the sweep: %s", left)
	}
	if out, err := run(t, join(t, m, "busy", Limits{}), hog); err != nil {
		t.Errorf("the old limit stayed: %v: %s", err, out)
	}
	must(t, survivor.Process.Kill())
	_ = survivor.Wait()
}

func TestProbeSeesWhetherTheServiceEnforces(t *testing.T) {
	if gaps := Probe(0); len(gaps) > 0 {
		t.Errorf("this machine: %v", gaps)
	}
	if gaps := Probe(os.Getpid()); len(gaps) != 3 {
		t.Errorf("before Open: %v", gaps)
	}
	open(t)
	if gaps := Probe(os.Getpid()); len(gaps) > 0 {
		t.Errorf("after Open: %v", gaps)
	}
}

func BenchmarkSession(b *testing.B) {
	for name, m := range map[string]*Manager{"limited": open(b), "bare": {groups: map[string]*group{}}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				lease, err := m.Join("p", Limits{Memory: 1 << 30, CPUs: 1, Processes: 100})
				must(b, err)
				cmd := exec.CommandContext(b.Context(), "/bin/true")
				must(b, start(lease, cmd))
				must(b, cmd.Wait())
				lease.Hits()
				b.StopTimer()
				lease.Leave()
				b.StartTimer()
			}
		})
	}
}
