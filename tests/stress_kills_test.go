//go:build stress

package tests

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"
)

func TestStressWorkersKilledUnderLoad(t *testing.T) {
	if !alone(t) {
		return
	}
	allowed, refused := newHost(t, nil), newHost(t, nil)
	p := newProject(t, "--allow", allowed.name)
	id := p.detach(fmt.Sprintf("while :; do curl -sm 2 http://%s http://%s >/dev/null; done", allowed.name, refused.name))
	for i := range 20 {
		switch kind := []string{"gate", "net", "disk", "monitor"}[i%4]; kind {
		case "monitor":
			killMonitor(t)
			startMonitor(t)
		case "net":
			endProcess(t, p.keepersChild(kind), syscall.SIGKILL)
		default:
			endProcess(t, onlyChild(t, runningMonitor(t), kind), syscall.SIGKILL)
		}
		seen := len(allowed.requests())
		eventually(t, "service to resume", func() bool {
			return len(allowed.requests()) > seen+1 && p.ssh("true").status == 0
		})
	}
	if ids := p.listedIDs(alice); !slices.Equal(ids, []string{id}) {
		t.Errorf("the detached session did not survive: %v", ids)
	}
	if len(refused.requests()) > 0 || world.wasAsked(refused.name) {
		t.Error("a refused host was reached while the filter was down")
	}
}

// These kills fall between the steps at which a session can be held.
func TestStressProcessesKilledWhileSessionsStart(t *testing.T) {
	if !alone(t) {
		return
	}
	p := newProject(t)
	p.write(".env", "s3cret\n")
	p.setPolicy(hidingPolicy)
	check := watchFootprint(t, p)
	random, kinds := rand.New(rand.NewPCG(3, 4)), []string{"monitor", "keep", "gate", "net", "guard", "tty", "log", "disk", "bwrap", "init"}
	for round := range 5 * len(kinds) {
		kind := kinds[round%len(kinds)]
		if random.IntN(2) == 0 {
			p.dismissKeeper()
		}
		var clients []*process
		for i := range 8 {
			target := []*project{p, p.draft("d")}[i/2%2]
			clients = append(clients, target.sshCommand(alice, "trap '' HUP; cat .env; read -r _", []string{"-T", "-tt"}[i%2]).start())
		}
		time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
		var victims []serviceProcess
		eventually(t, "a process of the kind "+kind, func() bool {
			victims = slices.DeleteFunc(serviceProcesses(), func(s serviceProcess) bool { return s.kind != kind })
			return len(victims) > 0
		})
		t.Log("killing:", victims)
		for _, victim := range victims {
			_ = syscall.Kill(victim.pid, syscall.SIGKILL) // it may have ended by itself
			awaitProcessEnd(t, victim.pid)
		}
		root.agentuser(t, "setup").ok()
		for _, c := range clients {
			_, _ = c.stdin.Write([]byte("\n")) // fails if the client has ended
		}
		for _, c := range clients {
			c.wait().lacks("s3cret")
		}
		eventually(t, "every sandbox to end", func() bool { return p.processes() == "" })
		awaitLoggedEnds(t, p)
		if kind == "guard" || kind == "log" { // the spare keeper has lost its own, and starts another only when it is used
			p.dismissKeeper()
			p.ssh("true").ok()
		}
		check()
	}
}

func TestStressShortHelpersKilled(t *testing.T) {
	if !alone(t) {
		return
	}
	p := newProject(t)
	p.draft("d").ssh("touch work").ok()
	check := watchFootprint(t, p)
	monitor := func() int { return runningMonitor(t) }
	for _, request := range []struct {
		kind   string
		parent func() int
		args   []string
	}{
		{"settings", monitor, []string{"allow", p.name, "example.com"}},
		{"command", monitor, []string{"show", p.name}},
		{"draft-review", p.keeper, []string{"draft", "diff", p.name, "d"}},
		{"query", monitor, []string{"log", p.name}},
		{"files", p.keeper, []string{"draft", "list", p.name}},
		{"rules", p.keeper, []string{"draft", "diff", p.name, "d"}},
	} {
		t.Log("killing:", request.kind)
		parent := request.parent()
		// A helper may have answered before the signal arrives.
		eventually(t, "a request to fail for its helper's death", func() bool {
			client := alice.command(t, "agentuser").with(request.args...).start()
			if pid := spotChild(parent, request.kind, client.running); pid != 0 {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
			r := client.wait()
			if r.status != 0 {
				t.Log(r.says("agentuser: ").stderr)
			}
			return r.status != 0
		})
		alice.agentuser(t, request.args...).ok()
		check()
	}
	root.agentuser(t, "log", "--verify").ok()
}

func TestStressSessionsStopWhenNothingWatchesTheDisk(t *testing.T) {
	if !alone(t) {
		return
	}
	p := newProject(t)
	shell := holdShell(p)
	watchdog := onlyChild(t, runningMonitor(t), "disk")
	killMonitor(t)
	endProcess(t, watchdog, syscall.SIGKILL)
	shell.do("true") // a monitor has a minute in which to bring another
	shell.timeout(3 * time.Minute)
	shell.wait().exits(137).says("nothing watches the disk's space")
	awaitLoggedEnds(t, p)
}
