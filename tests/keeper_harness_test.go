package tests

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
	"agentuser/tests/workstation"
)

// A serviceProcess is the monitor, or something of agentuser's that descends from one.
type serviceProcess struct {
	pid, parent int
	kind        string // monitor, bwrap, init, those two with "waiting-" before they have a session, or the NAME of `agentuser __child NAME`
}

// serviceProcesses lists the living ones. The shared workstation also sees
// those of lone tests, so there only the parent says whose a process is.
func serviceProcesses() (found []serviceProcess) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if kind := processKind(pid); kind != "" {
			parent, _ := strconv.Atoi(processStatus(pid, "PPid"))
			found = append(found, serviceProcess{pid, parent, kind})
		}
	}
	return found
}

// processKind is empty for a process that has ended, or is not the service's.
func processKind(pid int) string {
	cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	switch args := strings.Split(string(cmdline), "\x00"); {
	case len(args) < 3:
		return ""
	case args[1] == "__child":
		return args[2]
	case args[1] == "serve":
		return "monitor"
	case filepath.Base(args[0]) == "bwrap":
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", pid, pid))
		if child, _ := strconv.Atoi(strings.TrimSpace(string(children))); processKind(child) != "init" {
			return "waiting-bwrap"
		}
		return "bwrap"
	case args[1] == "__init" && processStatus(pid, "Name") != "agentuser-init":
		return "waiting-init"
	case args[1] == "__init":
		return "init"
	}
	return ""
}

// processStatus returns one line of /proc/PID/status, with single spaces.
func processStatus(pid int, key string) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut("\n"+string(status), "\n"+key+":")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Join(strings.Fields(line), " ")
}

func childrenOfKind(parent int, kind string) (pids []int) {
	for _, process := range serviceProcesses() {
		if process.parent == parent && process.kind == kind {
			pids = append(pids, process.pid)
		}
	}
	return pids
}

// onlyChild waits until parent has exactly one child of that kind.
func onlyChild(t testing.TB, parent int, kind string) int {
	t.Helper()
	var pids []int
	eventually(t, "one child of the kind "+kind, func() bool { pids = childrenOfKind(parent, kind); return len(pids) == 1 })
	return pids[0]
}

func runningMonitor(t testing.TB) int {
	t.Helper()
	text, err := os.ReadFile(layout.PIDFile)
	must(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	must(t, err)
	if processKind(pid) != "monitor" {
		t.Fatal("no monitor is running")
	}
	return pid
}

// findKeeper returns the pid of the project's keeper, or 0.
func (p *project) findKeeper() int {
	p.t.Helper()
	conn, err := wire.Dial(p.t.Context(), layout.KeeperSocket(p.name))
	if err != nil {
		return 0
	}
	defer conn.Close()
	peer, err := wire.PeerCredentials(conn)
	must(p.t, err)
	return int(peer.Pid)
}

func (p *project) keeper() int {
	p.t.Helper()
	pid := p.findKeeper()
	if pid == 0 {
		p.t.Fatalf("%s has no keeper", p.name)
	}
	return pid
}

// keepersChild returns the keeper's one child of that kind.
func (p *project) keepersChild(kind string) int {
	p.t.Helper()
	return onlyChild(p.t, p.keeper(), kind)
}

// dismissKeeper stops the project, and waits until its keeper has been cleared away.
func (p *project) dismissKeeper() {
	p.t.Helper()
	root.agentuser(p.t, "stop", p.name).ok()
	eventually(p.t, "the keeper's folder to go", func() bool {
		_, err := os.Stat(filepath.Dir(layout.KeeperSocket(p.name)))
		return err != nil
	})
}

// endProcess signals one of the service's processes, and waits for its end.
func endProcess(t testing.TB, pid int, signal syscall.Signal) {
	t.Helper()
	if processKind(pid) == "" {
		t.Fatalf("%d is none of the service's processes", pid)
	}
	must(t, syscall.Kill(pid, signal))
	awaitProcessEnd(t, pid)
}

// awaitProcessEnd waits for the last thread, as that one closes the descriptors.
func awaitProcessEnd(t testing.TB, pid int) {
	t.Helper()
	eventually(t, fmt.Sprintf("the end of %s %d", processKind(pid), pid), func() bool {
		threads := processStatus(pid, "Threads")
		return threads == "" || threads == "1" && strings.HasPrefix(processStatus(pid, "State"), "Z")
	})
}

func killMonitor(t testing.TB) {
	t.Helper()
	endProcess(t, runningMonitor(t), syscall.SIGKILL)
}

// startMonitor starts one where none runs.
func startMonitor(t testing.TB) {
	t.Helper()
	root.agentuser(t, "setup").ok().says("started the service").lacks("restarted")
}

// installChangedBinary replaces the installed binary with another file that does the same.
func installChangedBinary(t testing.TB) {
	t.Helper()
	root.sh(t, `cp "$1" changed; echo newer >>changed; install changed "$1"`, workstation.Product).ok()
}

// detach starts a script with `run --detach`, and returns the session's id.
func (p *project) detach(script string) string {
	p.t.Helper()
	return p.owner.agentuser(p.t, "run", p.name, "--detach", "--", "sh", "-c", script).text()
}

// obeyLines is a script that runs each line of its input.
const obeyLines = `while read -r line; do eval "$line"; done`

// wantDetachedRunAlive takes a run of obeyLines, has it answer, and leaves it again.
func (p *project) wantDetachedRunAlive(id string) {
	p.t.Helper()
	term, word := p.owner.command(p.t, "agentuser", "attach", id).terminal(), unique("w")
	term.send("echo " + word + "-$((6*7))\n")
	term.expect(word + "-42")
	term.kill()
}

// listedIDs returns the ids that who's `ps` shows for the project.
func (p *project) listedIDs(who person) (ids []string) {
	p.t.Helper()
	var all []control.SessionInfo
	who.agentuser(p.t, "ps", "--json").ok().decode(&all)
	for _, s := range all {
		if s.Project == p.name {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

// awaitLoggedEnds waits until each session that the log starts has an end there,
// and returns the ends by session. No session may end twice, and the log must verify.
func awaitLoggedEnds(t *testing.T, p *project) (ends map[string]journal.Entry) {
	t.Helper()
	var open []string
	poll(func() bool {
		ends, open = map[string]journal.Entry{}, nil
		for _, e := range logEntries(t, root, p.name, "--kind", "session") {
			if e.Action == "start" && e.Verdict != journal.Refused {
				open = append(open, e.Session)
			}
			if e.Action != "end" {
				continue
			}
			if _, twice := ends[e.Session]; twice {
				t.Fatalf("the end of %s is logged twice", e.Session)
			}
			ends[e.Session] = e
		}
		open = slices.DeleteFunc(open, func(id string) bool { return ends[id].Status != nil })
		return len(open) == 0
	})
	if len(open) > 0 {
		t.Fatalf("the log has no end for %v", open)
	}
	root.agentuser(t, "log", "--verify").ok()
	return ends
}

func wantLoggedEnd(t *testing.T, ends map[string]journal.Entry, id string, status int, reason string) {
	t.Helper()
	if e := ends[id]; e.Status == nil {
		t.Errorf("the log has no end for %s", id)
	} else if *e.Status != status || !strings.Contains(e.Reason, reason) {
		t.Errorf("%s ended with %d, %q; want %d, %q", id, *e.Status, e.Reason, status, reason)
	}
}

// cgroupsNamed lists the cgroups whose path contains text.
func cgroupsNamed(text string) (found []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.Contains(path, text) {
			found = append(found, path)
		}
		return nil
	})
	return found
}
