package tests

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"agentuser/internal/admin/sshconfig"
	"agentuser/internal/sys/layout"
)

func TestSSHNeedsNoKeyAndLeavesNothingInTheHome(t *testing.T) {
	t.Parallel()
	p := newFolder(t, newPerson(t))
	p.provision().ok()
	r := p.ssh("id -un; pwd").prints(p.account() + "\n" + p.dir)
	r.require(r.stderr == "", "nothing on stderr")
	p.owner.sh(t, "find . -path './.ssh/*'").prints("")
}

func TestSSHGivesACommandATerminalOnlyBetweenTerminals(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	for _, shell := range []string{"bash", "dash", "zsh", "fish", "tcsh"} {
		t.Run(shell, func(t *testing.T) {
			path, err := exec.LookPath(shell)
			must(t, err)
			probe := p.login() + ` 'test -t 1 && echo terminal || echo pipe'`
			for line, want := range map[string]string{
				"ssh -q " + probe:           "terminal",
				"ssh -T " + probe:           "pipe",
				"ssh " + probe + " | cat":   "pipe",
				"echo | ssh " + probe:       "pipe",
				"ssh </dev/null " + probe:   "pipe",
				"ssh -q </dev/tty " + probe: "terminal",
			} {
				alice.command(t, "sh", "-c", line).env("SHELL="+path, "TERM=xterm").terminal().wait().prints(want)
			}
		})
	}
}

func TestSSHCtrlCEndsACommandWithItsStatus(t *testing.T) {
	t.Parallel()
	term := newProject(t).sshCommand(alice, "echo ready; exec sleep 600").terminal()
	term.expect("ready")
	term.send("\x03")
	term.wait().exits(128 + int(syscall.SIGINT))
}

func TestSSHKilledClientEndsItsSession(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	client := p.sshCommand(alice, "trap '' HUP; echo ready; exec sleep 600").start()
	client.expect("ready")
	root.run(t, "pgrep", "-u", p.account(), "sleep").ok()
	client.kill()
	eventually(t, "the session ends", func() bool { return root.run(t, "pgrep", "-u", p.account()).status == 1 })
}

func TestSSHRefusalsSayWhy(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.ssh("true").ok()
	p.sshCommand(bob, "touch intruded").run().exits(255).says("agentuser: ", p.name, "Permission denied")
	alice.run(t, "ssh", "agent-nonesuch@localhost", "true").exits(255).says("agentuser: ", "nonesuch", "agentuser list")
	alice.run(t, "ssh", p.account()+"+@localhost", "true").exits(255).says("agent-NAME+DRAFT")
	p.sh("ls").prints("README")
	root.agentuser(t, "log", "--json").ok().says(`"human":"bob"`, `"detail":"`+p.account()+`+"`)
}

func TestSSHRefusesAgentAndX11Forwarding(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	line := "ssh-agent ssh -A -Y " + p.login() + ` 'echo "[$SSH_AUTH_SOCK$DISPLAY]"'`
	alice.command(t, "sh", "-c", line).env("DISPLAY=:9").terminal().wait().ok().
		says("[]", "ssh-agent forwarding is refused", "X11 forwarding is refused")
	r := alice.run(t, "ssh-agent", "ssh", "-A", p.login(), `echo "[$SSH_AUTH_SOCK]"`).prints("[]")
	r.require(r.stderr == "", "a script's stderr left alone")
}

func TestSFTPSeesOnlyTheSandbox(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	private := alice.home() + "/" + unique("private")
	alice.write(t, private, "secret")
	sftp := func(commands string) result {
		return alice.command(t, "sftp", "-b", "-", p.login()).input(commands).run()
	}
	sftp("pwd\nget README /dev/null\nput " + private + " copy").ok().says(p.dir)
	p.sh("cat copy").prints("secret")
	sftp("get " + private + " /dev/null").fails("not found")
	sftp("get " + layout.HostKey + " /dev/null").fails("not found")
}

func TestSSHHostKeyIsPinned(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	p.ssh("true").ok()
	otherKey, err := sshconfig.NewHostKey()
	must(t, err)
	other, err := sshconfig.KnownHosts(otherKey)
	must(t, err)
	must(t, os.WriteFile(layout.KnownHosts, other, 0o644))
	p.ssh("true").fails("Host key verification failed")
}

func sshStopService(t *testing.T) {
	t.Helper()
	pid, err := strconv.Atoi(root.run(t, "cat", layout.PIDFile).text())
	must(t, err)
	must(t, syscall.Kill(pid, syscall.SIGTERM))
	eventually(t, "the service stops", func() bool { return syscall.Kill(pid, 0) != nil })
}

func TestSSHToAStoppedServiceSaysHowToStartIt(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	sshStopService(t)
	p.ssh("true").fails("the agentuser service is not running", "sudo agentuser setup")
	root.agentuser(t, "setup").ok()
	p.ssh("true").ok()
}

func TestSSHLeavesAnOrdinarySSHDAndItsAccountsAlone(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	root.run(t, "useradd", "--create-home", "--password", "*", "agent-smith").ok()
	sshd, p := startSSHD(t, "127.0.0.1", 22), newProject(t)
	alice.sh(t, `umask 077; printf %s "$1" >key`, sshd.privateKey()).ok()
	for _, user := range []string{"alice", "agent-smith", p.account()} {
		got := alice.run(t, "ssh", "-v", "-i", "key", "-o", "StrictHostKeyChecking=accept-new", user+"@localhost", "id -un").prints(user)
		got.require(strings.Contains(got.stderr, "OpenSSH-compatible") == (user == p.account()), "the right server for %s", user)
	}
}
