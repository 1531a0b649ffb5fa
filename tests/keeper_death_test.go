package tests

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"agentuser/internal/sys/layout"
)

const keeperDied = "keeper ended unexpectedly"

// stubbornJobs starts processes that only SIGKILL ends, one in a session of its own.
const stubbornJobs = `trap '' HUP TERM; setsid sleep 1000 >/dev/null 2>&1 & echo ready; sleep 1000`

func TestAKeepersDeathEndsItsProjectAndNoOther(t *testing.T) {
	t.Parallel()
	h := newHost(t, nil)
	p, other := newProject(t), newProject(t, "--allow", h.name)
	bystander, othersRun := holdShell(other), other.detach(obeyLines)
	othersHelpers := func() []int { return []int{other.keeper(), other.keepersChild("net"), other.keepersChild("guard")} }
	before := othersHelpers()
	clients := []*process{
		p.sshCommand(alice, stubbornJobs).start(), p.draft("d").sshCommand(alice, "touch work; "+stubbornJobs, "-tt").start(),
		alice.command(t, "agentuser", "run", p.name, "--", "sh", "-c", stubbornJobs).start(),
	}
	for _, client := range clients {
		client.expect("ready")
	}
	run := p.detach(stubbornJobs)
	ids, keeper := p.listedIDs(alice), p.keeper()
	children := slices.DeleteFunc(serviceProcesses(), func(s serviceProcess) bool { return s.parent != keeper })
	if len(ids) != 4 || len(children) < 8 || !strings.Contains(p.processes(), "sleep") || len(cgroupsNamed(p.account())) == 0 {
		t.Fatalf("the project has the sessions %v and the processes %v", ids, children)
	}

	endProcess(t, keeper, syscall.SIGKILL)
	for _, client := range clients {
		client.wait().fails("agentuser")
	}
	for _, child := range children {
		awaitProcessEnd(t, child.pid)
	}
	ends := awaitLoggedEnds(t, p)
	for _, id := range ids {
		wantLoggedEnd(t, ends, id, 137, keeperDied)
	}
	if left := p.processes(); left != "" || len(p.sessions()) > 0 || len(cgroupsNamed(p.account())) > 0 {
		t.Errorf("left: %v, %v\n%s", p.sessions(), cgroupsNamed(p.account()), left)
	}
	alice.agentuser(t, "attach", run).exits(137).says(keeperDied)
	p.draft("d").ssh("ls").prints("README\nwork")

	bystander.wantFetch(h, "hello from")
	other.wantDetachedRunAlive(othersRun)
	bystander.end().lacks("agentuser")
	if now := othersHelpers(); !slices.Equal(now, before) {
		t.Errorf("the other project's processes were %v and are %v", before, now)
	}
}

func TestAKeeperThatDiesWithoutAMonitorIsClearedAwayByTheNext(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	client := p.sshCommand(alice, stubbornJobs).start()
	client.expect("ready")
	id := p.listedIDs(alice)[0]
	killMonitor(t)
	endProcess(t, p.keeper(), syscall.SIGKILL)
	client.wait().exits(255)
	eventually(t, "the sandbox to die", func() bool { return p.processes() == "" })
	root.agentuser(t, "ps", "--json").prints("[]")

	startMonitor(t)
	wantLoggedEnd(t, awaitLoggedEnds(t, p), id, 137, keeperDied)
	if left := cgroupsNamed(p.account()); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
	p.ssh("true").ok()
}

func TestAGuardsDeathStopsItsSessions(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write(".env", "s3cret\n")
	p.setPolicy("[files]\nhide = ['.env']\n")
	shell, run := holdShell(p), p.detach(stubbornJobs)
	endProcess(t, p.keepersChild("guard"), syscall.SIGKILL)

	const why = "the helper that guards the project's files has ended"
	shell.wait().exits(137).says(why)
	wantLoggedEnd(t, awaitLoggedEnds(t, p), run, 137, why)
	p.ssh("cat .env README").prints("hello")
}

func TestATerminalHelpersDeathStopsOnlyItsSession(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	term := p.sshCommand(alice, stubbornJobs).terminal()
	term.expect("ready")
	helper, id := p.keepersChild("tty"), p.listedIDs(alice)[0]
	run := p.detach("trap '' HUP; " + obeyLines + "; sleep 1000") // or it could end with its terminal, before it is killed
	endProcess(t, helper, syscall.SIGKILL)

	const why = "the helper that relays the terminal has ended"
	term.wait().exits(137).says(why)
	p.wantDetachedRunAlive(run)
	endProcess(t, p.keepersChild("tty"), syscall.SIGKILL)
	ends := awaitLoggedEnds(t, p)
	wantLoggedEnd(t, ends, id, 137, why)
	alice.agentuser(t, "attach", run).exits(137).says(why)
}

func TestAKilledFilterIsRestartedEvenWithoutAMonitor(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p, h := secretProject(t, secretJudge)
	shell, refused := holdShell(p), newHost(t, nil)
	killMonitor(t)
	endProcess(t, p.keepersChild("net"), syscall.SIGKILL)
	eventually(t, "the secret to arrive again", func() bool {
		return strings.Contains(shell.do(secretCurl+"-m 2 https://"+h.name), "key=true")
	})
	shell.wantFetch(refused, "not on the allowlist")
	root.agentuser(t, "log", p.name).ok().says("filter was restarted")
	shell.end()
}

func TestTheLogGoesOnWithoutItsWritersOrItsFolder(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	p.ssh("true").ok()
	endProcess(t, p.keepersChild("log"), syscall.SIGKILL)
	endProcess(t, onlyChild(t, runningMonitor(t), "log"), syscall.SIGKILL)
	bob.agentuser(t, "run", p.name, "--", "true").says("not a member")
	p.ssh(": after the kill").ok()
	root.agentuser(t, "log", p.name).ok().says("bob is not a member", ": after the kill")
	root.agentuser(t, "log", "--verify").ok()

	root.run(t, "mv", layout.LogDir, layout.LogDir+".1").ok()
	p.ssh(": after the move").ok()
	root.agentuser(t, "log", p.name).ok().says("ssh allowed", ": after the move").lacks("after the kill")
	root.sh(t, `stat -c %U:%G:%a "$1" "$1"/"$2".* | uniq`, layout.LogDir, p.name).prints("root:root:700\nroot:root:600")
}

func TestTheMonitorReplacesItsKilledChildren(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	p.setPolicy("[limits]\ndisk = \"20MiB\"\n")
	monitor := runningMonitor(t)
	p.dismissKeeper()
	endProcess(t, onlyChild(t, monitor, "keep"), syscall.SIGKILL) // the spare
	dropped, run := holdShell(p), p.detach(obeyLines)

	endProcess(t, onlyChild(t, monitor, "gate"), syscall.SIGKILL)
	dropped.wait().exits(255)
	onlyChild(t, monitor, "gate")
	shell := holdShell(p)
	p.wantDetachedRunAlive(run)

	endProcess(t, onlyChild(t, monitor, "disk"), syscall.SIGKILL)
	shell.wantStoppedForDisk()
	awaitLoggedEnds(t, p)
}
