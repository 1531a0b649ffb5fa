package tests

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"

	"agentuser/internal/sys/layout"
)

// sshPrelude comes before each row's script, which runs in a fresh folder $D
// that has the same path on both sides. $H is the server, and $P and $Q are
// free ports.
const sshPrelude = `
set -o pipefail
await() { until "$@" >/dev/null 2>&1; do sleep 0.02; done; }
master() { ssh -fNM -S "$D/ctl" "$@" $H >/dev/null 2>"$D/master.log" </dev/null; trap 'ssh -qS "$D/ctl" -O exit $H' EXIT; }
via() { ssh -S "$D/ctl" "$@"; }
# shout answers, in upper case, only after its input has ended.
shout() { echo "socat -t 60 $1,reuseaddr,fork SYSTEM:'sort | tr a-z A-Z'"; }
ask() { await socat -u /dev/null "$1"; await sh -c "echo x | socat -t 60 - $1 | grep X"; echo "$2" | socat -t 60 - "$1"; }
tree() {
	mkdir -p tree/sub/empty; head -c 3000000 /dev/urandom >tree/big; : >tree/sub/zero; echo x >'tree/a b é'
	printf '#!/bin/sh\n' >tree/run; chmod 750 tree/run; chmod 700 tree/sub; touch -d 2001-02-03 tree/*
}
describe() { (cd "$1"; find . -mindepth 1 -printf '%p %y %m\n' -type f -printf '%p %TY\n' -exec cksum {} \; | sort); }
same() { diff <(describe "$1") <(describe "$2") && echo same; }
`

// sshTable is what both servers must do.
var sshTable = []struct{ name, script, want string }{
	{"every byte both ways", `head -c 9000000 /dev/urandom >in; ssh $H cat <in | cmp - in && echo same`, "same"},
	{"line ends are left alone", `ssh $H "printf 'a\nb\r\n'" | od -An -c | tr -d ' '`, `a\nb\r\n`},
	{"stderr is separate", `ssh $H 'echo out; echo err >&2' 2>err; echo "[$(cat err)]"`, "out\n[err]"},
	{"streams can be reopened", `echo in | ssh $H 'cat /dev/stdin >/dev/stdout; echo err >/dev/stderr' 2>err; cat err`, "in\nerr"},
	{"exit status", `for n in 0 1 42 255; do ssh $H "exit $n" && echo 0 || echo $?; done`, "0\n1\n42\n255"},
	{"unknown command", `ssh $H no-such-command 2>err || echo $?; grep -c 'not found' err`, "127\n1"},
	{"command that is not UTF-8", `ssh $H "printf $(printf 'caf\351')" | od -An -tx1`, "63 61 66 e9"},
	{"shell without a terminal", `echo 'tty; echo $((6*7)); exit 3' | ssh -T $H 2>&1 | tail -n 2 || echo $?`, "not a tty\n42\n3"},
	{"forced terminal", `ssh -qtt $H 'test -t 0 -a -t 1 -a -t 2 && echo yes >&2' </dev/null | od -An -c | tr -d ' '`, `yes\r\n`},
	{"all of a terminal's output", `ssh -qtt $H 'seq 100000' </dev/null | tr -d '\r' | cmp - <(seq 100000) && echo same`, "same"},
	{"locale but no other variable", `LC_TIME=POSIX EVIL=1 ssh -o SendEnv=EVIL $H 'echo $LANG $LC_TIME ${EVIL-unset}'`, "C.UTF-8 POSIX unset"},
	{"reply after end of input", `seq 3 | ssh $H 'wc -l; echo after'`, "3\nafter"},
	{"end of output before the command's", `mkfifo in; ssh $H 'exec >&- 2>&-; exit $(cat)' <in | { cat; echo 7; } >in || echo $?`, "7"},
	{"input that nobody reads", `yes | ssh $H 'head -n 1' || echo ${PIPESTATUS[1]}`, "y\n0"},
	{"closed stdout stops the command", `ssh $H yes | head -n 1 || true`, "y"},
	{"keepalives", `ssh -o ServerAliveInterval=1 -o ServerAliveCountMax=2 $H 'sleep 5; echo alive'`, "alive"},
	{"rekeying", `ssh -o RekeyLimit=1M $H 'head -c 20000000 /dev/zero' | wc -c`, "20000000"},
	{"unknown subsystem", `ssh -s $H netconf 2>&1 | tr -d '\r' || true`, "subsystem request failed on channel 0"},

	{"scp", `tree; scp -rp tree $H:$D/up; scp -rp $H:$D/up down; same tree up; same tree down`, "same\nsame"},
	{"scp -O", `tree; scp -Orp tree $H:$D/up; scp -Orp $H:$D/up down; same tree up; same tree down`, "same\nsame"},
	{"scp over a longer file", `echo a >short; seq 9 >long; scp short $H:$D/long; cat long`, "a"},
	{"scp of a missing file", `for o in -s -O; do scp $o $H:$D/none . 2>&1 | grep -c 'No such file' || true; done`, "1\n1"},
	{"rsync", `tree; ln -s big tree/link; rsync -a tree/ $H:$D/up; rsync -a $H:$D/up/ down; same tree up; same tree down`, "same\nsame"},
	{"sftp", `seq 5 >f; seq 2 >part; sftp -qb - $H >log <<-END
		cd $D
		mkdir d
		put f d/a
		rename d/a d/b
		chmod 640 d/b
		ln -s b d/soft
		ln d/b d/hard
		rm d/hard
		mkdir d/gone
		rmdir d/gone
		reput f part
		get d/soft back
		ls -1 d
		df
		END
		grep '^d/' log; stat -c %a d/b; readlink d/soft; cmp f back; cmp f part`, "d/b\nd/soft\n640\nb"},
	{"git", `git init -qb main src; git -C src -c user.name=n -c user.email=e commit -qm one --allow-empty
		git clone -q $H:$D/src copy; git -C copy push -q origin main:new; git -C src log --format=%s new`, "one"},

	{"ControlMaster", `master; for n in 1 2 3 4 5; do via $H "echo $n" >out$n & done; wait; cat out? | xargs; via $H 'exit 9' || echo $?`, "1 2 3 4 5\n9"},
	{"ControlMaster outlives a session", `master; via -qtt $H 'echo up; exec sleep 600' >out </dev/null & await grep up out; kill $!; via $H echo fine`, "fine"},
	{"ControlMaster waits for a command without output", `master; via -n $H 'exec >/dev/null 2>&1; sleep 3; exit 7' || echo $?`, "7"},
	{"ControlMaster feeds a command without output", `master; { sleep 3; echo 7; } | via $H 'exec >/dev/null 2>&1; n=$(cat); sleep 1; exit $n' || echo $?`, "7"},
	{"-L to 127.0.0.1", `master -L $P:127.0.0.1:$Q; via -qtt $H "$(shout TCP4-LISTEN:$Q,bind=127.0.0.1)" >&2 </dev/null &
		ask TCP:127.0.0.1:$P four`, "FOUR"},
	{"-L to ::1", `master -L "$P:[::1]:$Q"; via -qtt $H "$(shout TCP6-LISTEN:$Q,bind=[::1])" >&2 </dev/null &
		ask TCP:127.0.0.1:$P six`, "SIX"},
	{"-L to localhost finds ::1", `master -L $P:localhost:$Q; via -qtt $H "$(shout TCP6-LISTEN:$Q,bind=[::1])" >&2 </dev/null &
		ask TCP:127.0.0.1:$P either`, "EITHER"},
	{"-W to a closed port", `ssh -W 127.0.0.1:$Q $H 2>&1 | grep -ci 'connect failed.*connection refused' || true`, "1"},
	{"-R on both families", `eval "exec $(shout TCP4-LISTEN:$P)" & master -R $Q:127.0.0.1:$P; await socat -u /dev/null TCP:127.0.0.1:$P
		for a in 127.0.0.1 [::1]; do echo back | via $H "socat -t 60 - TCP:$a:$Q"; done; kill $!`, "BACK\nBACK"},
	{"-R on any port, then cancelled", `eval "exec $(shout TCP4-LISTEN:$P)" & master; await socat -u /dev/null TCP:127.0.0.1:$P
		port=$(via -O forward -R 0:127.0.0.1:$P $H); via -O forward -R $Q:127.0.0.1:$P $H; via -O cancel -R $Q:127.0.0.1:$P $H
		echo any | via $H "socat -t 60 - TCP:127.0.0.1:$port; socat -u /dev/null TCP:127.0.0.1:$Q 2>&1 | grep -c refused"; kill $!`, "ANY\n1"},
	{"-R on a port in use", `master -R 127.0.0.1:$Q:127.0.0.1:$P
		ssh -o ExitOnForwardFailure=yes -R 127.0.0.1:$Q:127.0.0.1:$P $H true 2>&1 | grep -c 'forwarding failed' || true`, "1"},

	// Remote-SSH keeps one `ssh -T -D PORT host bash` open, feeds it a script
	// that installs and starts its server, and reaches that through SOCKS.
	{"VS Code Remote-SSH", `mkfifo script; ssh -T -D $P $H bash <script >out & exec 3>script
		cat >&3 <<-END
		mkdir -p ~/.vscode-server; cd ~/.vscode-server
		printf 'sed "/^.$/q" >/dev/null; printf "HTTP/1.0 200 OK\\\\r\\\\n\\\\r\\\\neditor\\\\n"' >server$Q
		socat TCP4-LISTEN:$Q,bind=127.0.0.1,fork EXEC:"sh server$Q" </dev/null >log$Q 2>&1 &
		until socat -u /dev/null TCP:127.0.0.1:$Q 2>/dev/null; do sleep 0.02; done; echo listeningOn==$Q==
		END
		await grep listeningOn out
		curl -sS --socks5 127.0.0.1:$P http://127.0.0.1:$Q/; curl -sS --socks5-hostname 127.0.0.1:$P http://localhost:$Q/
		echo 'kill $!' >&3; exec 3>&-; wait $!`, "editor\neditor"},
}

var sshLastPort atomic.Int32

// sshPort returns a port that no other test uses, below those the kernel picks.
func sshPort() string { return fmt.Sprint(23000 + sshLastPort.Add(1)) }

// sshServers gives a new person two hosts in ~/.ssh/config: agentuser, which
// is a project of theirs, and openssh.
func sshServers(t *testing.T) (*project, *openSSH) {
	t.Helper()
	who, sshd := newPerson(t), startSSHD(t, "127.0.0.1", 0)
	p := newFolder(t, who)
	p.provision().ok()
	who.write(t, who.home()+"/.ssh/key", sshd.privateKey())
	who.write(t, who.home()+"/.ssh/known_hosts", "* "+sshd.hostKey)
	who.write(t, who.home()+"/.ssh/config", fmt.Sprintf(`
		Host agentuser
			HostName localhost
			User %s
		Host openssh
			HostName 127.0.0.1
			Port %d
			IdentityFile ~/.ssh/key
			KexAlgorithms ecdh-sha2-nistp256
			UpdateHostKeys no
		`, p.account(), sshd.port))
	who.sh(t, "chmod 600 .ssh/*; touch .hushlogin").ok()
	return p, sshd
}

func TestSSHMatchesOpenSSH(t *testing.T) {
	t.Parallel()
	p, sshd := sshServers(t)
	for _, server := range []string{"openssh", "agentuser"} {
		for _, row := range sshTable {
			t.Run(server+"/"+row.name, func(t *testing.T) {
				t.Parallel()
				dir := p.path(unique("d"))
				p.owner.run(t, "mkdir", dir).ok()
				p.owner.command(t, "bash", "-ec", sshPrelude+row.script).in(dir).
					env("H="+server, "D="+dir, "P="+sshPort(), "Q="+sshPort()).run().prints(row.want)
			})
		}
		t.Run(server+"/terminal", func(t *testing.T) {
			t.Parallel()
			sshCheckTerminal(t, p.owner, server)
		})
	}

	// The stock client cannot send a signal, so these use Go's.
	for server, login := range map[string]struct{ network, address, user string }{
		"openssh":   {"tcp", net.JoinHostPort(sshd.address, fmt.Sprint(sshd.port)), string(p.owner)},
		"agentuser": {"unix", layout.SSHSocket, p.account()},
	} {
		t.Run(server+"/signals", func(t *testing.T) {
			t.Parallel()
			key, err := ssh.ParsePrivateKey([]byte(root.run(t, "cat", sshd.dir+"/key").ok().stdout))
			must(t, err)
			client, err := ssh.Dial(login.network, login.address, &ssh.ClientConfig{
				User: login.user, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
			})
			must(t, err)
			defer client.Close()
			sshCheckSignals(t, client)
		})
	}
}

func sshCheckSignals(t *testing.T, client *ssh.Client) {
	for signal, number := range map[ssh.Signal]syscall.Signal{
		ssh.SIGHUP: syscall.SIGHUP, ssh.SIGINT: syscall.SIGINT, ssh.SIGTERM: syscall.SIGTERM,
		ssh.SIGKILL: syscall.SIGKILL, ssh.SIGQUIT: syscall.SIGQUIT,
	} {
		session, err := client.NewSession()
		must(t, err)
		stdout, err := session.StdoutPipe()
		must(t, err)
		must(t, session.Start(`exec sh -c 'echo; exec sleep 60'`))
		_, err = io.ReadFull(stdout, make([]byte, 1))
		must(t, err)
		must(t, session.Signal(signal))
		if want := fmt.Sprint("status ", 128+int(number)); !strings.Contains(fmt.Sprint(session.Wait()), want) {
			t.Errorf("%s did not end the command with %s", signal, want)
		}
	}
}

// sshCheckTerminal works in a login shell as a person would. The quotes in
// what it types keep the echo from passing for the result.
func sshCheckTerminal(t *testing.T, who person, server string) {
	term := who.command(t, "sh", "-c", `stty erase ^H kill ^B eol2 undef iutf8 -ixon; exec ssh "$0"`, server).env("TERM=xterm-256color").terminal()
	term.send(`PS1='pro''mpt>'; echo "$TERM $LANG $(stty size)"; stty -a | xargs -n 99` + "\n")
	term.expect("xterm-256color C.UTF-8 24 80")
	modes := term.expect("prompt>")
	for _, want := range []string{"erase = ^H", "kill = ^B", "eol2 = <undef>", " iutf8", " -ixon"} {
		if !strings.Contains(modes, want) {
			t.Errorf("the terminal lacks %q:\n%s", want, modes)
		}
	}

	term.send(`sh -c 'trap "stty size; exit" WINCH; echo wait""ing; while :; do sleep 0.05; done'` + "\n")
	term.expect("waiting")
	term.resize(132, 50)
	term.expect("50 132")
	term.expect("prompt>")

	term.send(`sh -c 'trap "echo resu\"\"med" CONT; echo runn""ing; while :; do read x; done'` + "\n")
	term.expect("running")
	term.send("\x1a") // Ctrl-Z
	term.expect("Stopped")
	term.send("fg\n")
	term.expect("resumed")
	term.send("\x03") // Ctrl-C
	term.expect("prompt>")
	term.send("echo status=$?; exit 5\n")
	term.expect("status=130")
	term.wait().exits(5)
}
