package tests

import (
	_ "embed"
	"strings"
	"testing"
)

//go:embed testdata/sudo/same.sh
var sudoCases string

// supervisedProjectWithSudo has the scripts of testdata/supervisor.
func supervisedProjectWithSudo(t *testing.T) *project {
	t.Helper()
	p := supervisedProject(t)
	p.setPolicy("[session]\nsudo = true\n")
	return p
}

func TestSudoCommandAnswersAsTheRealOne(t *testing.T) {
	t.Parallel()
	p := supervisedProjectWithSudo(t)
	p.write("same.sh", sudoCases)
	sameInside(t, p, "bash same.sh").says("uid=0(root)", "SUDO_USER=ME", "sudo: missing: command not found", "status 42")
}

func TestSudoCommandWhereItDiffersFromTheRealOne(t *testing.T) {
	t.Parallel()
	p := supervisedProjectWithSudo(t)
	p.ssh("sudo printenv AGENTUSER_PROJECT").prints(p.name)
	p.ssh("sudo -D /usr/bin ./pwd").prints("/usr/bin")
	p.ssh("sudo -D /missing pwd").fails("unable to change directory to /missing")
	p.ssh("sudo -l").ok().says("NOPASSWD: ALL")
	p.ssh("sudo -e README").fails("-e, --edit is not supported")
	p.ssh("sudo -u daemon sudo id").fails("daemon is not in the sudoers file")
	p.ssh("sudo sudo -u $USER sudo id").fails("cannot use sudo again")
	p.ssh("mkdir gone; cd gone; rmdir ../gone; sudo -D / pwd && sudo pwd").fails("unable to return to the working directory").says("/\n")
	p.ssh("sudo useradd -u 70000 high 2>/dev/null; sudo -u high id").fails("unable to become high")
	p.ssh("sudo groupadd added; sudo usermod -aG added $USER; sudo -u $USER id -Gn").prints(p.account() + " added")
}

func TestSudoCommandPassesOnWhatItWasStartedWith(t *testing.T) {
	t.Parallel()
	p := supervisedProjectWithSudo(t)
	const look = `grep -h -e ^SigIgn -e ^SigBlk -e '^Max' /proc/self/status /proc/self/limits`
	const start = "ulimit -Sn 200 -Sc 7; env --ignore-signal=HUP,INT,QUIT,PIPE,TSTP --block-signal=USR1,TERM "
	want := p.ssh(start + look).ok().says("200").text()
	for _, sudo := range []string{"sudo ", "sudo -u daemon ", "sudo -b "} {
		p.ssh(start + sudo + look + " | cat").prints(want)
	}
	// The loader would complain of this for each program that heeded it.
	if got := p.ssh("LD_PRELOAD=/missing.so /usr/bin/sudo printenv LD_PRELOAD").exits(1); got.stderr != "" {
		t.Errorf("a step of sudo has heeded the caller's variables: %s", got)
	}
	p.ssh("sudo GOMEMLIMIT=junk printenv GOMEMLIMIT").prints("junk")
	p.ssh(`mkfifo /tmp/up; sudo sh -c 'trap "exit 9" TERM; echo >/tmp/up; while sleep 0.1; do :; done' & read </tmp/up; kill $!; wait $!`).exits(9)
}

func TestSudoCommandAtATerminal(t *testing.T) {
	t.Parallel()
	p := supervisedProjectWithSudo(t)
	s := p.sshCommand(alice, "").tmux()
	s.enter(`sudo sh -c 'echo size $(stty size) >/dev/tty; echo to-$USER >/dev/stderr; read word </dev/stdin; echo got-$word; exec cat'`)
	s.expect("size 40 120")
	s.expect("to-root")
	s.press("C-z")
	s.expect("Stopped")
	s.enter("fg")
	s.enter("typed")
	s.expect("got-typed")
	s.press("C-c")
	s.enter("echo status-$?")
	s.expect("status-130")

	s.enter("sudo -i")
	s.expect("root:~#")
	s.enter("sh -c 'echo job-$USER; exec cat'")
	s.expect("job-root")
	s.press("C-z")
	s.enter("echo stopped-$?; disown %1; exit 5")
	s.expect("stopped-148")
	s.expect("logout")
	s.enter("echo left-$?-$USER")
	s.expect("left-5-" + p.account())
}

func TestSudoCommandSignalsTheAgentsProcesses(t *testing.T) {
	t.Parallel()
	p := supervisedProjectWithSudo(t)
	const victim = `cp /bin/sleep /tmp/victim; setsid /tmp/victim 600 >/dev/null 2>&1 & until pgrep -x victim >/dev/null; do sleep 0.01; done; `
	for way, status := range map[string]int{
		"kill -9 $!": 137, "pkill victim": 143, "kill -q 7 -s HUP $!": 129, `bash -c "kill -USR1 $!"`: 138, "kill -TERM -- -$!": 143,
	} {
		p.ssh(victim + "sudo " + way + " && wait $!").exits(status)
	}
	p.ssh(victim + "sudo " + supervisorPython + "root.py descriptors $!").prints("[None, None]")
	p.ssh(victim + "sudo -u daemon kill $!").fails("Operation not permitted")
	p.ssh(victim + "sudo setpriv --reuid daemon kill $!").fails("Operation not permitted")
	p.ssh(victim + "sudo setpriv --bounding-set -kill kill $!").fails("Operation not permitted")
	p.ssh("sudo kill 99999").fails("No such process")

	p.ssh("sudo " + supervisorPython + "root.py descriptors 1").prints("['EPERM', 'EPERM']")
	p.ssh("sudo " + supervisorPython + "root.py threads").prints("{'EPERM'}")

	// The kernel names the true sender, and the supervisor would name itself.
	const sender = `python3 -c 'import os, signal as s; s.pthread_sigmask(s.SIG_BLOCK, [10]); os.kill(os.getpid(), 10); print(s.sigwaitinfo([10]).si_pid == os.getpid())'`
	p.ssh(sender + "; sudo " + sender).prints("True\nTrue")
	// A call that went to the supervisor would be interrupted by one of these alarms.
	p.ssh(`python3 -c 'import os, signal as s; s.signal(s.SIGALRM, lambda *_: 0); s.setitimer(0, 1e-4, 1e-4)
for _ in range(200000): os.kill(os.getpid(), 0)
s.setitimer(0, 0)'`).ok()
}

func TestSudoSupervisorAnswersEachUserAsTheKernelDoes(t *testing.T) {
	t.Parallel()
	p := supervisedProjectWithSudo(t)
	sameInside(t, p, "sudo "+supervisorPython+"users.py").says("root 0o4755 None 0o104755", "root 0o4755 EPERM", "daemon 0 EACCES", "done")
}

func TestSudoSupervisorSetsBitsOnlyOnFilesThatAreNotTheAgents(t *testing.T) {
	t.Parallel()
	p := supervisedProjectWithSudo(t)
	p.ssh(`sudo sh -ec 'cd /opt; install -m 4755 /bin/true a; install -g mail -m 2755 a b; install -d -o daemon -m 2775 c; cp -p a d
		mkdir e; tar c a b c | tar x -C e; stat -c %a a b c d e/*'`).prints(strings.Join(strings.Fields("4755 2755 2775 4755 4755 2755 2775"), "\n"))

	p.ssh("sudo install -o $USER /bin/true /opt/agents; sudo install -g $USER /bin/true /opt/grouped; sudo chmod u+s /opt/grouped").ok()
	for _, script := range []string{
		"chmod u+s /opt/agents", "sudo chmod u+s /opt/agents", "sudo chmod g+s /opt/agents", "sudo chmod g+s /opt/grouped", "chmod u+s /opt/b",
		"chmod u+s README", "sudo chmod u+s README", "sudo chmod g+s README", "sudo chmod u+s /dev/stdin <README", "sudo chmod u+s .",
	} {
		p.ssh(script).fails("Operation not permitted")
	}
	p.ssh("sudo " + supervisorPython + "root.py chowns").prints("['EPERM', 'None']")
	p.sh("find . -perm /6000").prints("")
}

func TestSudoSupervisorLendsNoneOfItsRights(t *testing.T) {
	t.Parallel()
	p := supervisedProjectWithSudo(t)
	for _, who := range []string{"", "sudo ", "sudo -u daemon "} {
		p.ssh(who+supervisorPython+"guards.py init").ok().says("getfd {'EPERM'}", "own True", "agentuser-init")
	}
	const open = supervisorPython + `-c 'import sys; from calls import *; print(outcome(lambda: os.close(openat2(sys.argv[1]))))' `
	p.ssh("sudo install -m 600 README /opt/roots; sudo " + open + "/opt/roots").prints("None")
	p.ssh(open + "/opt/roots").prints("EACCES")
	p.ssh("sudo -u daemon " + open + "/opt/roots").prints("EACCES")
	p.ssh(open + "/proc/$$/maps; sudo " + open + "/proc/$$/maps; true").prints("None\nEACCES")
}
