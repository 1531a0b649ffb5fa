package tests

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// A laptop is an account with another name than the project's owner. It sees nothing
// of agentuser, and knows the workstation, with its real sshd, as "ws".
type laptop struct {
	t    *testing.T
	who  person
	p    *project
	sshd *openSSH
}

func newLaptop(t *testing.T) laptop {
	t.Helper()
	l := laptop{t: t, who: newPerson(t), p: sshOwnProject(t), sshd: startSSHD(t, "127.0.0.1", 0)}
	l.who.sh(t, `umask 077; mkdir .ssh; printf %s "$1" >.ssh/work; printf '%s\n' "[127.0.0.1]:$2 $3" "ws-key $3" >.ssh/known_hosts`,
		l.sshd.privateKey(), fmt.Sprint(l.sshd.port), l.sshd.hostKey).ok()
	return l
}

// configure starts ~/.ssh/config anew, without a last line end. More follows the block for ws.
func (l laptop) configure(more string) {
	l.t.Helper()
	l.who.sh(l.t, `umask 077; printf %s "$1" >.ssh/config`,
		fmt.Sprintf("Host ws bastion\n HostName 127.0.0.1\n Port %d\n User %s\n IdentityFile ~/.ssh/work\nHost ws\n%s", l.sshd.port, l.p.owner, more)).ok()
}

// command prepares a script, in which $1 is the project's login.
func (l laptop) command(script string, args ...string) *command {
	const hide = `mount --bind /dev/null "$(command -v agentuser)"
		for dir in /etc/ssh/ssh_config.d /etc/agentuser /run/agentuser; do mount -t tmpfs -o mode=755 none $dir; done
		exec setpriv --reuid "$0" --regid "$0" --clear-groups "$@"`
	argv := []string{"unshare", "--mount", "sh", "-ec", hide, string(l.who), "sh", "-ec", script, "sh", l.p.account() + "@ws"}
	return root.command(l.t, append(argv, args...)...).in(l.who.home()).env("HOME="+l.who.home(), "SHELL=/bin/sh")
}

func (l laptop) sh(script string, args ...string) result {
	l.t.Helper()
	return l.command(script, args...).run()
}

const (
	appendLines  = `ssh ws agentuser ssh-config ws >>~/.ssh/config`
	prependLines = `{ ssh ws agentuser ssh-config ws; cat .ssh/config; } >new; cat new >.ssh/config`
)

// entersQuietly wants a login to reach the sandbox with no question and no warning.
func (l laptop) entersQuietly(env ...string) {
	l.t.Helper()
	r := l.command(`ssh "$1" id -un`).env(env...).run().prints(l.p.account())
	r.require(r.stderr == "", "nothing on stderr")
}

func TestLaptopNeedsOneCommand(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	p, owner := l.p, l.p.owner
	l.configure("Compression no")
	l.sh(`ssh -oBatchMode=yes "$1" true`).fails("Permission denied")
	const own = `ssh -G ws; ssh -G agent-x@bastion; cat .ssh/known_hosts; ls -A .ssh`
	before := l.sh(own).text()
	l.sh(appendLines + "; " + appendLines).prints("")

	l.entersQuietly()
	l.sh(`ssh "$1" exit 7`).exits(7)
	l.sh(`ssh ws id -un`).prints(string(owner))
	l.sh(`ssh "${1%@ws}+fix@ws" 'echo drafted >new; cat new'; ssh "$1" ls`).prints("drafted\nREADME")
	l.sh(`head -c 3000000 /dev/urandom >big; scp -q big "$1:"; rsync "$1:big" rsync
		echo get big sftp | sftp -q -b - "$1" >/dev/null; cmp big rsync; cmp big sftp`).prints("")
	l.sh(own).prints(before)
	owner.agentuser(t, "log", p.name, "--user", string(owner)).ok().says("exit 7")

	// An editor sends a script, and reaches the server that this starts through SOCKS.
	socks, local := sshPort(), sshPort()
	l.command(`echo 'exec python3 -u -m http.server 8000' | ssh -T -D "$2" -L "$3:localhost:8000" "$1" sh`, socks, local).start().expect("Serving")
	l.sh(`curl -sS --socks5 "127.0.0.1:$2" http://127.0.0.1:8000/README; curl -sS "http://127.0.0.1:$3/README"`, socks, local).prints("hello\nhello")

	later, others := newFolder(t, owner), newProject(t)
	later.provision().ok()
	l.sh(`ssh "$2@ws" id -un`, later.account()).prints(later.account())
	l.sh(`ssh "$2@ws" id -un`, others.account()).fails("Permission denied")
}

func TestLaptopsTerminalIsGivenAndFilteredAsOnTheWorkstation(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	const readClipboard = "\x1b]52;c;?\a"
	l.p.write("output", readClipboard+"end")
	l.configure("")
	// The second has the lines look for terminals as they do on macOS.
	for _, change := range []string{appendLines, `sed -i "s,/proc/,/nowhere/,g" .ssh/config`} {
		l.sh(change).ok()
		l.command(`ssh "$1" tty`).terminal().wait().ok().says("/dev/pts/")
		l.command(`ssh "$1" 'tty; true' | cat`).terminal().wait().ok().says("not a tty")
		l.command(`echo | ssh "$1" cat output 2>/dev/null`).terminal().wait().ok().says("end").lacks(readClipboard)
		l.command(`ssh "$1" 'cat output; cat output >&2' >kept`).terminal().wait().ok().says("end").lacks(readClipboard)
		l.sh("cat kept").prints(readClipboard + "end")
	}
}

func TestLaptopWorksUnderCommonSettingsAndShells(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	for _, settings := range []string{
		"HostKeyAlias ws-key\nStrictHostKeyChecking yes\nUpdateHostKeys yes\nHostKeyAlgorithms ssh-ed25519",
		"ForwardAgent yes\nIdentitiesOnly yes\nPreferredAuthentications publickey\nExitOnForwardFailure yes\nLocalForward " + sshPort() + " localhost:80",
		"Host *\nControlMaster auto\nControlPath ~/.ssh/%C\nMatch final all",
	} {
		l.configure(settings)
		l.sh(appendLines).ok()
		l.entersQuietly()
	}
	l.configure("")
	l.sh(appendLines).ok()
	for _, name := range []string{"bash", "zsh", "fish", "tcsh"} {
		shell, err := exec.LookPath(name)
		must(t, err)
		root.run(t, "usermod", "--shell", shell, string(l.p.owner)).ok()
		l.entersQuietly("SHELL=" + shell)
	}

	l.sh(`sed -i "s|%H \"[^\"]*|%H \"$2|g" .ssh/config; ssh -oBatchMode=yes "$1" true`, l.sshd.hostKey). // pins another key
														fails("Host key verification failed")
}

func TestLaptopNeverRunsAnAgentOverThePersonsOwnConnection(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	l.configure("Host *\nControlMaster auto\nControlPath ~/.ssh/master-%h-%p")
	l.sh(appendLines).ok()
	l.command(`ssh ws 'echo ready; exec sleep 600'`).start().expect("ready")
	for _, name := range []string{"sh", "bash", "zsh", "fish", "tcsh"} {
		shell, err := exec.LookPath(name)
		must(t, err)
		l.command(`ssh "$1" id -un`).env("SHELL="+shell).run().exits(255).says("an earlier ControlPath", "to the top").lacks("\n" + string(l.p.owner) + "\n")
	}
	l.sh(prependLines + "; mv .ssh/work .ssh/away").ok() // only the open connection lets anybody in now
	l.entersQuietly()
	l.sh(`ssh ws id -un`).prints(string(l.p.owner))
}

func TestLaptopSaysWhatIsInTheWayAndItsCureWorks(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	for _, route := range []string{"ProxyJump bastion", "ProxyCommand ssh -W %h:%p bastion"} {
		l.configure(route)
		l.sh(appendLines+`; ssh "$1" true`).exits(255).says("an earlier ProxyJump or ProxyCommand", "to the top")
		l.sh(prependLines).ok()
		l.entersQuietly()
	}

	port := sshPort()
	forward := "RemoteForward " + port + " 127.0.0.1:" + sshHostServer(t, "127.0.0.1")
	l.configure(forward)
	l.sh(appendLines+`; ssh "$1" true`).exits(255).says("RemoteForward", "Match originalhost ws user YOU")
	for login, want := range map[string]string{string(l.p.owner): "closed", l.p.account(): "the host"} {
		l.configure("Match originalhost ws user " + login + "\n" + forward)
		l.sh(appendLines+`; ssh "$1" "curl -s 127.0.0.1:$2 || echo closed"`, port).prints(want)
	}
}

func TestSSHConfigRefusesAHostThatWouldBeSyntax(t *testing.T) {
	t.Parallel()
	newProject(t)
	for _, host := range []string{"", "ws\nHost *", "a b", "*", "a,b", "%h", "$(id)", `a"b`, "a'b", "-oProxyCommand=id", "bob@ws", "wś", strings.Repeat("a", 254)} {
		r := alice.agentuser(t, "ssh-config", "--", host).exits(2).says("not a host's name")
		r.require(r.stdout == "", "nothing for the file")
	}
	for host, want := range map[string]string{"alice@ws": "ws", "WS.example.com": "WS.example.com", "2001:db8::1": "2001:db8::1"} {
		alice.sh(t, `agentuser ssh-config "$1" >"$3"; AGENTUSER_CHECKING=1 ssh -G -F "$3" "agent-x@$2"`, host, want, unique("config")).
			ok().says(" -l alice ", " "+want+" /")
	}
}
