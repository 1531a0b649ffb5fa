package tests

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"agentuser/internal/model/control"
)

// sessions returns what `ps` shows of the project to its owner.
func (p *project) sessions() []control.SessionInfo {
	p.t.Helper()
	var all []control.SessionInfo
	p.owner.agentuser(p.t, "ps", "--json").ok().decode(&all)
	return slices.DeleteFunc(all, func(s control.SessionInfo) bool { return s.Project != p.name })
}

// processes returns the command lines of the agent's processes.
func (p *project) processes() string {
	p.t.Helper()
	return root.run(p.t, "pgrep", "-a", "-u", p.account()).stdout
}

func TestListShowsPeopleTheirOwnProjects(t *testing.T) {
	t.Parallel()
	owner := newPerson(t)
	p := newFolder(t, owner)
	p.provision().ok()

	var list []map[string]any
	owner.agentuser(t, "list", "--json").ok().decode(&list)
	if len(list) != 1 || len(list[0]) != 6 || list[0]["name"] != p.name || list[0]["account"] != p.account() ||
		list[0]["owner"] != string(owner) || list[0]["dir"] != p.dir || list[0]["ownership"] != "mapped" || list[0]["uid"].(float64) < 70000 {
		t.Errorf("list --json: %v", list)
	}
	root.agentuser(t, "list").ok().says(p.name, p.dir)
	newPerson(t).agentuser(t, "list", "--json").prints("[]")
	owner.command(t, "agentuser", "show").in(p.dir).run().ok().says(p.dir, "allowlist", "@claude", "ssh "+p.login())
	bob.agentuser(t, "show", p.name).fails("not a member").lacks(p.dir)
}

func TestWrongUsageHasStatusTwo(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"lsit"}, {"list", "extra"}, {"list", "--jsno"}, {"stop"}, {"run", "a", "b"}, {"key", "nonsense"}} {
		alice.agentuser(t, args...).exits(2)
	}
	alice.agentuser(t, "lsit").says("Did you mean", "list")
	alice.agentuser(t, "--help").ok().says("provision")
}

func TestRunFindsTheProjectAndLeavesArgumentsAlone(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("a/b c/file", "")
	run := func(args ...string) *command {
		return alice.command(t, "agentuser", "run").in(p.path("a/b c")).with(args...)
	}
	run("--", "pwd").run().prints(p.path("a/b c"))
	run("--", "printf", "[%s]", "two  words", "$HOME", "", "--help", "\xff*").run().prints("[two  words][$HOME][][--help][\xff*]")
	r := run("--", "sh", "-c", "cat; echo err >&2; exit 7").input("in").run().exits(7)
	r.require(r.stdout == "in" && r.stderr == "err\n", "the streams are mixed")
	run("--", "no-such-program").run().exits(127).says("not in the sandbox", "agentuser learn")
	run("--", "./file").run().exits(126).says("permission denied")
	alice.agentuser(t, "run", p.name, "--", "pwd").prints(p.dir)
	alice.sh(t, "agentuser run $1 -- echo lost >/dev/full", p.name).fails("no space left")
	alice.agentuser(t, "run", "--", "pwd").fails("none of your projects")
	bob.agentuser(t, "run", p.name, "--", "pwd").fails("not a member")
}

func TestTheServiceLocatesAPathOnlyForMembers(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("sub/file", "")
	// bob gets to the folder, as if its modes let him.
	asBob := func() result {
		return root.command(t, "setpriv", "--reuid=bob", "--regid=bob", "--init-groups", "agentuser", "run", "--", "pwd").in(p.path("sub")).run()
	}
	asBob().fails("none of your projects").lacks(p.name)
	alice.agentuser(t, "share", p.name, "bob").ok()
	asBob().prints(p.path("sub"))
}

func (c *command) with(args ...string) *command {
	c.Args = append(c.Args, args...)
	return c
}

func TestRunPassesOnSignalsAndTheTerminal(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	piped := alice.command(t, "agentuser", "run", p.name, "--", "sh", "-c", "trap 'exit 9' TERM; echo ready; sleep 1000 & wait").start()
	piped.expect("ready")
	piped.signal(syscall.SIGTERM)
	piped.wait().exits(9)

	window := alice.command(t, "agentuser", "run", p.name).tmux()
	window.expect(p.account() + ":" + p.dir + "$")
	window.resize(90, 33)
	window.enter(`until [ "$(stty size)" = "33 90" ]; do sleep .1; done; echo "on $(tty)"`)
	window.expect("on /dev/pts/0")
	window.enter("sh -c 'echo job $((1+1)); exec sleep 1000'") // A shell that waits in vfork cannot be stopped.
	window.expect("job 2")
	window.press("C-z")
	window.expect("Stopped")
}

func TestACommandThatSuspendsItselfGoesOn(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.sshCommand(alice, "kill -STOP $$; echo resumed").terminal().wait().ok().says("resumed")
}

func TestACommandThatClosesItsTerminalKeepsItsStatus(t *testing.T) {
	t.Parallel()
	newProject(t).sshCommand(alice, "exec 0<&- 1>&- 2>&-; sleep 0.3; exit 7", "-tt").run().exits(7)
}

func TestASessionsProcessesEndWithIt(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.ssh("(trap '' HUP TERM; setsid sleep 1000) & sleep 1000 & echo started").prints("started")
	if left := p.processes(); strings.Contains(left, "sleep") {
		t.Errorf("still running:\n%s", left)
	}
	if left := p.sessions(); len(left) > 0 {
		t.Errorf("still listed: %v", left)
	}
}

func TestLingerKeepsBackgroundProcessesUntilStop(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.setPolicy("[session]\nlinger = true\n")
	p.ssh("true").ok()
	if left := p.sessions(); len(left) > 0 {
		t.Errorf("a session lingers without a process: %v", left)
	}
	p.ssh("nohup /usr/bin/python3 -m http.server 3000 --bind 127.0.0.1 >/dev/null 2>&1 & exit 3").exits(3)
	p.ssh("until curl -fs localhost:3000/README; do sleep .1; done").prints("hello")
	if list := p.sessions(); len(list) != 1 || list[0].State != control.Lingering {
		t.Fatalf("ps: %v", list)
	}
	alice.agentuser(t, "stop", p.name).ok().says("Stopped")
	if left := p.processes(); left != "" {
		t.Errorf("after stop:\n%s", left)
	}
}

func TestStopEndsOneSessionEvenIfItResists(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	stubborn := p.sshCommand(alice, "trap '' HUP TERM; echo ready \x1b[2J; sleep 1000").start()
	stubborn.expect("ready")
	other := p.sshCommand(alice, "echo ready; read -r word; echo $word").start()
	other.expect("ready")

	list := p.sessions()
	if len(list) != 2 || list[0].Human != "alice" || list[0].State != control.Running || list[0].Usage == nil || list[0].Usage.Memory == 0 {
		t.Fatalf("ps: %+v", list)
	}
	alice.agentuser(t, "ps").ok().says(list[0].ID, `\x1b[2J`).lacks("\x1b")
	bob.agentuser(t, "ps").ok().lacks(list[0].ID)
	bob.agentuser(t, "stop", list[0].ID).fails("no project or session")
	bob.agentuser(t, "stop", p.name).fails("not a member")

	alice.agentuser(t, "stop", list[0].ID).prints("Stopped " + list[0].ID)
	stubborn.wait().exits(137).says("stopped by alice")
	other.send("unharmed\n")
	other.wait().ok().says("unharmed")
}

func TestADetachedSessionSurvivesItsTerminals(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	const script = `$| = 1; $SIG{WINCH} = sub { print "redrawn at ", qx(stty size) }; print "earlier \e[6noutput\n";
		while (<STDIN>) { chomp; print "got [$_]\n"; exit 4 if $_ eq "quit" }`
	id := alice.agentuser(t, "run", p.name, "--detach", "--", "perl", "-e", script).text()
	state := func(want control.SessionState) {
		t.Helper()
		eventually(t, "the state "+string(want), func() bool { list := p.sessions(); return len(list) == 1 && list[0].State == want })
	}
	state(control.Detached)
	bob.agentuser(t, "attach", id).fails("none of your projects has a session")

	attach := func() *terminal { return alice.command(t, "agentuser", "attach", id).terminal() }
	first := attach()
	first.expect("earlier ")
	first.expect("redrawn at")
	first.send("one\r")
	first.expect("got [one]")
	first.send("\x1d")
	first.wait().ok().says("Detached")
	state(control.Detached)

	second := attach()
	second.expect("earlier output") // without the query
	second.expect("got [one]")
	second.kill()
	state(control.Detached)

	third := attach()
	third.expect("got [one]")
	fourth := attach()
	third.wait().ok().says("Detached")
	fourth.expect("got [one]")
	fourth.send("quit\r")
	fourth.wait().exits(4)
	alice.agentuser(t, "attach", id).fails("agentuser ps")
}

func TestAttachShowsTheEndOfARunThatNobodySaw(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	id := alice.agentuser(t, "run", p.name, "--detach", "--", "sh", "-c", "until [ -e go ]; do sleep .1; done; seq 50000; echo result; exit 5").text()
	eventually(t, "the client to be gone", func() bool { return p.sessions()[0].State == control.Detached })
	p.write("go", "")
	eventually(t, "the end", func() bool { return len(p.sessions()) == 0 })
	alice.agentuser(t, "attach", id).exits(5).says("50000\r\nresult")

	plain := p.sshCommand(alice, "echo ready; read -r _").start()
	plain.expect("ready")
	alice.agentuser(t, "attach", p.sessions()[0].ID).fails("run --detach")
}
