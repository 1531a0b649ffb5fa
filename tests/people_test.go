package tests

import (
	"slices"
	"strings"
	"testing"
)

func TestAReusedGIDInheritsNoAccess(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	root.sh(t, "groupadd -g 4321 team; usermod -aG team bob").ok()
	alice.agentuser(t, "share", p.name, "@team").ok()
	p.sshCommand(bob, "true").run().ok()

	root.sh(t, "groupdel team; groupadd -g 4321 other; usermod -aG other carol").ok()
	p.sshCommand(carol, "true").run().fails("not a member")
	carol.agentuser(t, "list").ok().lacks(p.name)
	root.agentuser(t, "audit").exits(1).says("the group team", "agentuser unshare "+p.name+" @team")

	root.sh(t, "groupadd -g 4322 team; usermod -aG team bob").ok()
	p.sshCommand(bob, "true").run().fails("not a member")
	alice.agentuser(t, "share", p.name, "@team").ok()
	p.sshCommand(bob, "true").run().ok()
	p.sshCommand(carol, "true").run().fails("not a member")
	root.agentuser(t, "audit").ok()
}

func TestAKeyIsRefusedForWhomeverSSHDWouldRefuse(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p, key := newProject(t), keyNew(t, bob, "ed25519")
	alice.agentuser(t, "share", p.name, "bob").ok()
	bob.agentuser(t, "key", "add", key+".pub").ok()
	root.sh(t, `getent passwd sshd || useradd --system sshd; mkdir -p /usr/local/sbin; usermod -p '!' bob
		printf 'Include /root/rules\nUsePAM yes\nHostKey /root/missing\n' >/root/config
		printf '#!/bin/sh\nLD_LIBRARY_PATH=%s exec %s -f /root/config "$@"\n' "$(echo $1/usr/lib/*-linux-* | tr " " :)" $1/usr/sbin/sshd >/usr/local/sbin/sshd
		chmod +x /usr/local/sbin/sshd`, sshdPackage).ok()
	const rules = " >/root/rules"
	for _, c := range []struct{ closing, reason, opening string }{
		{"usermod -e 1 bob", "expired", "usermod -e '' bob"},
		{"usermod -p '!$6$made$up' bob", "locked", "usermod -p '!' bob"},
		{"usermod -s /usr/sbin/nologin bob", "no shell", "usermod -s /bin/bash bob"},
		{"touch /etc/nologin", "no logins", "rm /etc/nologin"},
		{"echo DenyUsers b*" + rules, "sshd's configuration", ":" + rules},
		{"echo AllowGroups alice" + rules, "sshd's configuration", "echo AllowGroups bob" + rules},
		{"echo ForceCommand internal-sftp" + rules, "sshd's configuration", ":" + rules},
		{"echo Nonsense" + rules, "sshd -t", ":" + rules},
		{"echo UsePAM no" + rules, "locked", ":" + rules},
	} {
		root.sh(t, c.closing).ok()
		keyLogin(p, bob, "true", "-i", key).run().fails(c.reason)
		root.sh(t, c.opening).ok()
		keyLogin(p, bob, "true", "-i", key).run().ok()
	}
	open := keyLogin(p, bob, "echo ready; exec sleep 600", "-i", key).start()
	open.expect("ready")
	root.sh(t, "usermod -e 1 bob").ok()
	open.wait().exits(255)
}

func TestOpenSessionsAndStreamsFollowMembership(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	root.sh(t, "groupadd team; usermod -aG team bob; usermod -aG team carol").ok()
	alice.agentuser(t, "share", p.name, "@team").ok()
	const wait = "echo ready; read -r word; echo $word"
	leaving, staying := p.sshCommand(bob, wait).start(), p.sshCommand(carol, wait).start()
	leaving.expect("ready")
	staying.expect("ready")
	detached := bob.agentuser(t, "run", p.name, "--detach", "--", "sleep", "600").text()
	var streams []*process
	for _, who := range []person{bob, carol} {
		for _, args := range [][]string{{"watch"}, {"log", "--follow"}} {
			streams = append(streams, who.command(t, append([]string{"agentuser"}, args...)...).start())
		}
	}
	one := bob.command(t, "agentuser", "watch", p.name).start()
	eventually(t, "all streams to be open", func() bool {
		p.ssh(": before").ok()
		return !slices.ContainsFunc(append(streams, one), func(s *process) bool { return !strings.Contains(s.stdout.String(), ": before") })
	})

	root.sh(t, "gpasswd -d bob team").ok()
	p.ssh(": after").ok()
	leaving.wait().fails("no longer shared")
	one.wait().fails("no longer a member").lacks(": after")
	eventually(t, "the detached run to end", func() bool { return !strings.Contains(alice.agentuser(t, "ps").text(), detached) })
	for _, carols := range streams[2:] {
		carols.expect(": after")
	}
	for _, bobs := range streams[:2] {
		if seen := bobs.stdout.String(); strings.Contains(seen, ": after") {
			t.Errorf("%v shows:\n%s", bobs.command, seen)
		}
	}
	staying.send("unharmed\n")
	staying.wait().ok().says("unharmed")
}

func TestARecordingDoesNotGrowInAReadersHands(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.setPolicy("[session]\nrecord = true\n")
	id := alice.agentuser(t, "run", p.name, "--detach", "--", "sh", "-c", "seq 99999; echo first; until [ -e go ]; do sleep 0.05; done; echo sec''ond").text()
	recorded := func(text string) func() bool {
		return func() bool { return strings.Contains(alice.agentuser(t, "replay", id).stdout, text) }
	}
	eventually(t, "the first output", recorded("first"))
	reader := alice.command(t, "sh", "-c", "exec 3<&0; agentuser replay $0 --export | { head -c1; read -r _ <&3; cat; }", id).start()
	reader.expect("{")
	p.write("go", "")
	eventually(t, "the second output", recorded("second"))
	reader.send("\n")
	reader.wait().ok().says("first").lacks("second")
}

func TestStopAndListGoByPerson(t *testing.T) {
	t.Parallel()
	guest := newPerson(t)
	shared, own := newProject(t), newFolder(t, guest)
	own.provision().ok()
	alice.agentuser(t, "share", shared.name, string(guest)).ok()
	root.agentuser(t, "list", "--owner", string(guest)).ok().says(own.name).lacks(shared.name)
	alice.agentuser(t, "list", "--owner", string(guest), "--json").prints("[]")

	sleep := func(who person, p *project) string {
		return who.agentuser(t, "run", p.name, "--detach", "--", "sleep", "600").text()
	}
	alices, there, here := sleep(alice, shared), sleep(guest, shared), sleep(guest, own)
	bob.agentuser(t, "stop", "--user", string(guest)).ok().says("No session")
	alice.agentuser(t, "stop", own.name, "--user", string(guest)).fails("not a member")
	alice.agentuser(t, "stop", "--user", "nobody-by-that-name").fails("not known")
	alice.agentuser(t, "stop", "--user", string(guest)).prints("Stopped " + there)
	root.agentuser(t, "ps").ok().says(alices, here)
	root.agentuser(t, "stop", "--user", string(guest)).prints("Stopped " + here)
}
