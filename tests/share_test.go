package tests

import "testing"

func TestShareLetsAPersonInButNotManage(t *testing.T) {
	t.Parallel()
	p, guest := newProject(t), newPerson(t)
	p.sshCommand(guest, "cat README").run().fails("not a member")
	guest.agentuser(t, "share", p.name, string(guest)).fails("not a member")

	alice.agentuser(t, "share", p.name, string(guest)).ok().says("files", "login")
	p.sshCommand(guest, "cat README").run().prints("hello")
	guest.agentuser(t, "list").ok().says(p.name)
	guest.agentuser(t, "show", p.name).ok().says(string(guest))
	for _, args := range [][]string{{"share", p.name, "bob"}, {"unshare", p.name, string(guest)}, {"edit", p.name}} {
		guest.agentuser(t, args...).fails("only the owner")
	}

	alice.agentuser(t, "share", p.name, "nobody-by-that-name").fails("not known")
	alice.agentuser(t, "share", p.name, p.account()).fails("own accounts")
	alice.agentuser(t, "unshare", p.name, "bob").fails("not shared with")
}

func TestUnshareEndsThatPersonsSessionsAndNoOthers(t *testing.T) {
	t.Parallel()
	p, guest := newProject(t), newPerson(t)
	alice.agentuser(t, "share", p.name, string(guest)).ok()
	const wait = "echo ready; read -r word; echo $word"
	theirs, mine := p.sshCommand(guest, wait).start(), p.sshCommand(alice, wait).start()
	theirs.expect("ready")
	mine.expect("ready")
	id := alice.agentuser(t, "run", p.name, "--detach", "--", "sh", "-c", wait).text()
	watching := guest.command(t, "agentuser", "attach", id).terminal()
	watching.expect("ready")

	alice.agentuser(t, "unshare", p.name, string(guest)).ok().says("Sessions ended: 1")
	theirs.wait().fails("no longer shared")
	watching.wait().says("Detached")
	p.sshCommand(guest, "true").run().fails("not a member")
	guest.agentuser(t, "attach", id).fails("none of your projects")
	mine.send("unharmed\n")
	mine.wait().ok().says("unharmed")
}

func TestShareWithAGroupFollowsItsMembership(t *testing.T) {
	t.Parallel()
	p, guest, team := newProject(t), newPerson(t), unique("team")
	group := func(argv ...string) { // other tests hold the lock on /etc/group at times
		eventually(t, argv[0], func() bool { return root.run(t, argv...).status == 0 })
	}
	group("groupadd", team)
	alice.agentuser(t, "share", p.name, "@"+team).ok()
	p.sshCommand(guest, "true").run().fails("not a member")
	group("gpasswd", "-a", string(guest), team)
	p.sshCommand(guest, "true").run().ok()
	group("gpasswd", "-d", string(guest), team)
	p.sshCommand(guest, "true").run().fails("not a member")
}

func TestAReusedUIDInheritsNoAccess(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p, leaver := newProject(t), newPerson(t, "--uid", "4321")
	alice.agentuser(t, "share", p.name, string(leaver)).ok()
	p.sshCommand(leaver, "true").run().ok()
	root.run(t, "userdel", "-r", string(leaver)).ok()
	p.sshCommand(newPerson(t, "--uid", "4321"), "true").run().fails("not a member")
}

func TestAReusedUIDInheritsNoProjectOrKeptHome(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	writeConfig(t, `accounts.self_service_group = "users"`)
	leaver := newPerson(t, "--uid", "4321", "--groups", "users")
	for _, name := range []string{"left", "kept"} {
		root.sh(t, `install -d -o $1 /srv/$2; agentuser provision $2 --dir /srv/$2`, string(leaver), name).ok()
		leaver.agentuser(t, "run", name, "--", "sh", "-c", "echo token >~/login").ok()
	}
	leaver.agentuser(t, "deprovision", "kept", "--yes", "--keep-home").ok()
	root.run(t, "userdel", "-r", string(leaver)).ok()

	heir := newPerson(t, "--uid", "4321", "--groups", "users")
	heir.agentuser(t, "provision", "left", "--dir", "/srv/left").fails("another person's project")
	heir.agentuser(t, "deprovision", "left", "--yes").fails("you own no project")
	heir.agentuser(t, "provision", "kept", "--dir", "/srv/kept").ok()
	heir.agentuser(t, "run", "kept", "--", "sh", "-c", "cat ~/login").fails("No such file")
}

func TestAPersonKnownOnlyThroughNSSOwnsSharesAndEnters(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	root.sh(t, `mkdir -p /var/lib/extrausers; cd /var/lib/extrausers
		echo 'dana:x:5001:5001::/home/dana:/bin/bash' >passwd
		printf 'dana:x:5001:\nremote:x:5100:dana\n' >group
		sed -i -E 's/^(passwd|group):.*/& extrausers/' /etc/nsswitch.conf
		install -d -m 700 -o dana -g dana /home/dana
		! grep dana /etc/passwd /etc/group`).ok()
	dana := person("dana")
	own := newFolder(t, dana)
	own.provision().ok()
	own.ssh("cat README").prints("hello")

	p := newProject(t)
	p.sshCommand(dana, "true").run().fails("dana is not a member")
	alice.agentuser(t, "share", p.name, "@remote").ok()
	p.sshCommand(dana, "true").run().ok()
}
