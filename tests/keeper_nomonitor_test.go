package tests

import (
	"slices"
	"strings"
	"testing"
)

func TestNothingIsWidenedWithoutAMonitor(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	revoked, added := newHost(t, nil), newHost(t, nil)
	p := newProject(t, "--allow", revoked.name)
	shell := holdShell(p)
	killMonitor(t)

	p.ssh("true").fails("sudo agentuser setup")
	alice.agentuser(t, "run", p.name, "--", "true").fails("sudo agentuser setup")
	alice.agentuser(t, "allow", p.name, added.name).fails("sudo agentuser setup")
	root.agentuser(t, "allow", p.name, added.name).fails("is saved", "running sessions do not have", "sudo agentuser setup")
	root.agentuser(t, "revoke", p.name, revoked.name).fails("is saved", "running sessions do not have")
	if text := p.policyText(); !strings.Contains(text, added.name) || strings.Contains(text, revoked.name) {
		t.Errorf("the policy is:\n%s", text)
	}
	shell.wantFetch(added, "not on the allowlist")

	startMonitor(t)
	eventually(t, "the saved policy", func() bool { return strings.Contains(shell.do("curl -sS http://"+added.name), "hello from") })
	shell.wantFetch(revoked, "not on the allowlist")
	shell.end()
}

func TestQuestionsAreRefusedWithoutAMonitor(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	h, p := newHost(t, nil), newProject(t)
	p.setPolicy(netMode("ask"))
	shell := holdShell(p)
	ask := func() *screen {
		t.Helper()
		watch := alice.command(t, "agentuser", "watch", p.name).tmux()
		watch.expect("Sessions (1)")
		shell.send("curl -sS http://" + h.name + "\n")
		watch.expect(p.name + " wants " + h.name)
		return watch
	}
	first := ask()
	killMonitor(t)
	shell.expect("nobody is watching")
	shell.wantFetch(h, "nobody is watching")
	if world.wasAsked(h.name) {
		t.Error("the name was looked up without approval")
	}

	first.press("q")
	startMonitor(t)
	watch := ask()
	eventually(t, "the answer to be taken", func() bool { // a key is ignored while a question is brand new
		watch.press("o")
		return !strings.Contains(watch.text(), " wants ")
	})
	shell.expect("hello from")
}

func TestRootReachesKeepersWithoutAMonitor(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	alice.agentuser(t, "share", p.name, "bob").ok()
	shell, run := holdShell(p), p.detach(obeyLines)
	bobs := p.sshCommand(bob, "echo ready; cat").start()
	bobs.expect("ready")
	ids, keeper := p.listedIDs(root), p.keeper()
	killMonitor(t)
	wantListed := func(want ...string) {
		t.Helper()
		if got := p.listedIDs(root); !slices.Equal(got, want) {
			t.Fatalf("ps lists %v, want %v", got, want)
		}
	}

	alice.agentuser(t, "ps").fails("sudo agentuser setup")
	wantListed(ids[0], run, ids[2])
	root.agentuser(t, "unshare", p.name, "bob").ok()
	bobs.wait().fails("no longer shared")
	wantListed(ids[0], run)
	root.agentuser(t, "stop", run).prints("Stopped " + run)
	wantListed(ids[0])
	root.agentuser(t, "stop", p.name).prints("Stopped " + ids[0])
	shell.wait().fails("stopped by root")
	awaitProcessEnd(t, keeper)
	wantListed()
	awaitLoggedEnds(t, p)
}

func TestDiskLimitHoldsWithoutAMonitor(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	p.setPolicy("[limits]\ndisk = \"20MiB\"\n")
	shell := holdShell(p)
	killMonitor(t)
	shell.wantStoppedForDisk()
}

// wantStoppedForDisk has the session write past a limit of 20 MiB.
func (s heldShell) wantStoppedForDisk() {
	s.p.t.Helper()
	s.do("head -c 5M /dev/zero >~/small")
	s.send(limitWriter + " >~/big; exit\n")
	s.wait().fails("was stopped", "its disk limit is 20 MiB")
}
