package tests

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"agentuser/internal/root/store"
	"agentuser/internal/sys/layout"
)

// inUse gives a project what its owner must not leave behind, and a draft that must not be lost.
func (p *project) inUse(flags ...string) *project {
	p.t.Helper()
	p.write(".env", "hidden\n")
	p.sh("echo private >key; chmod 600 key; ln -s README link").ok()
	p.gitInit()
	p.provision(flags...).ok()
	p.owner.write(p.t, p.owner.home()+"/notes/file", "personal\n")
	p.setPolicy("[files]\nhide = ['.env']\nwrite = ['~/notes']\n[network]\nallow = ['@npm', 'localhost:5432']\n[session]\nenv = { MINE = 's3cret' }\n")
	p.owner.command(p.t, "agentuser", "secret", "set", p.name, "ANTHROPIC_API_KEY").input("s3cret-key\n").run().ok()
	p.owner.agentuser(p.t, "share", p.name, "carol").ok()
	p.ssh("echo s3cret >~/login; echo s3cret >/tmp/left").ok()
	p.draft("work").ssh("echo drafted >>README; echo new >new").ok()
	return p
}

func (p *project) placeWith(heir person) string {
	return fmt.Sprintf("%s/%s.from-%s", heir.home(), p.name, p.owner)
}

// wantOwnedBy checks all that a transfer of a project inUse promises, and follows the project.
func (p *project) wantOwnedBy(heir person, dir string) {
	p.t.Helper()
	former := p.owner
	p.owner, p.dir = heir, dir
	heir.agentuser(p.t, "list", "--owner", string(heir)).ok().says(p.name, dir)
	p.ssh("cat README .env; echo $MINE$ANTHROPIC_API_KEY; grep -rs s3cret ~ /tmp; git status -s README link; touch made").prints("hello")
	p.sh("cat key; find . ! -user " + string(heir) + " ! -name made").prints("private")
	heir.agentuser(p.t, "show", p.name).ok().says("@npm").lacks("notes", "5432", "carol", "ANTHROPIC")
	p.sh("getfacl -R .").ok().lacks(":" + string(former) + ":")
	p.sshCommand(carol, "true").run().fails("not a member")
	root.sh(p.t, "getfacl -Rn $1 2>&1 || true", former.home()+"/notes").ok().lacks(fmt.Sprint(p.listing().UID))
	heir.agentuser(p.t, "draft", "apply", p.name, "work", "--yes").ok()
	p.sh("cat README new").prints("hello\ndrafted\nnew")
}

func TestTransferMovesAProjectAndNothingOfItsOwners(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"mapped", "acl"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			leaver, heir := newPerson(t), newPerson(t)
			p := newFolder(t, leaver).inUse("--ownership", mode)
			running := p.sshCommand(leaver, "echo ready; sleep 600").start()
			running.expect("ready")
			moved := p.placeWith(heir)

			leaver.agentuser(t, "transfer", p.name, string(heir)).fails("needs root")
			root.agentuser(t, "transfer", p.name, "nobody-by-that-name").fails("not known")
			root.agentuser(t, "transfer", p.name, p.account()).fails("own accounts")
			root.agentuser(t, "transfer", p.name, string(leaver)).fails("already")
			root.agentuser(t, "transfer", p.name, string(heir), "--dir", "/root/x").fails("--dir FOLDER")
			root.agentuser(t, "transfer", p.name, string(heir), "--dry-run").ok().says(moved, "work", "member carol", "files.write ~/notes")
			p.ssh("cat ~/login ../notes/file; echo $MINE").prints("s3cret\npersonal\ns3cret")

			root.agentuser(t, "transfer", p.name, string(heir)).ok()
			running.wait().fails("stopped by")
			p.sshCommand(leaver, "true").run().fails("not a member")
			p.wantOwnedBy(heir, moved)
			root.agentuser(t, "audit", p.name).ok()
		})
	}
}

func TestTransferLeavesASharedPlaceAndOutsideFilesAloneAndKeepsConflicts(t *testing.T) {
	t.Parallel()
	leaver, heir := newPerson(t), newPerson(t)
	p := newFolder(t, leaver)
	root.run(t, "mv", p.dir, "/srv").ok()
	p.dir = "/srv/" + p.name
	p.provision().ok()
	p.draft("work").ssh("echo drafted >>README").ok()
	p.sh("echo owner >>README; cp /bin/true tool; chmod 4755 tool").ok()
	root.sh(t, `cd $1; install -o $2 /dev/null $1.outside; ln $1.outside hard; ln -s $1.outside soft`, p.dir, string(leaver)).ok()

	root.agentuser(t, "transfer", p.name, string(heir)).ok().says("in "+p.dir, `still belong to `+string(leaver), `"hard"`)
	root.run(t, "stat", "-c", "%U", p.dir+".outside", p.path("tool")).prints(string(leaver + "\n" + heir))
	root.run(t, "find", p.dir, "-perm", "-4000").prints("")
	heir.agentuser(t, "draft", "apply", p.name, "work", "--yes").fails("changed in the project")
}

func TestOffboardRemovesAllOfAPersonsAndLosesNoWork(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	leaver, heir := newPerson(t), newPerson(t)
	drafted, plain, kept, alices := newFolder(t, leaver).inUse(), newFolder(t, leaver), newFolder(t, leaver), newProject(t)
	plain.provision().ok()
	kept.provision().ok()
	kept.ssh("echo s3cret >~/login").ok()
	kept.deprovision("--keep-home").ok()
	alice.agentuser(t, "share", alices.name, string(leaver)).ok()
	leaver.agentuser(t, "key", "add", keyNew(t, leaver, "ed25519")+".pub").ok()
	alice.agentuser(t, "key", "add", keyNew(t, alice, "ed25519")+".pub").ok()
	theirs := leaver.agentuser(t, "run", alices.name, "--detach", "--", "sleep", "600").text()
	others := alice.agentuser(t, "run", alices.name, "--detach", "--", "sleep", "600").text()
	stored := func() result {
		return root.sh(t, "grep -rlD skip s3cret $1 $2 || true", layout.StateDir, layout.EtcDir)
	}

	root.agentuser(t, "offboard", "root").fails("not a person")
	root.agentuser(t, "offboard", string(leaver), "--to", string(leaver)).fails("own successor")
	root.agentuser(t, "offboard", string(leaver)).fails("--yes")
	root.agentuser(t, "offboard", string(leaver), "--dry-run").ok().says("SHA256:", alices.name, kept.name, plain.name+" is deprovisioned", "would be lost: work")
	root.agentuser(t, "ps").ok().says(theirs)
	stored().says("secrets.json", drafted.name+"/login", kept.name+"/login")

	asked := root.command(t, "agentuser", "offboard", string(leaver)).terminal()
	asked.expect("[y/N]")
	asked.send("y\r")
	asked.wait().ok().says("Deprovisioned "+plain.name, drafted.name+" waits", "The account "+string(leaver)+" stays")
	stored().prints("")
	root.agentuser(t, "ps").ok().says(others).lacks(theirs)
	root.agentuser(t, "key", "list").ok().says("alice").lacks(string(leaver))
	plain.sh("cat README").prints("hello")
	for _, p := range []*project{alices, drafted} {
		p.sshCommand(leaver, "true").run().fails("not a member")
	}
	root.agentuser(t, "audit").exits(1).says("agentuser transfer " + drafted.name + " USER")

	root.agentuser(t, "offboard", string(leaver), "--to", string(heir), "--yes").ok()
	drafted.wantOwnedBy(heir, drafted.placeWith(heir))
	root.agentuser(t, "offboard", string(leaver)).ok().says("has no project")
	root.agentuser(t, "audit").ok()
}

func TestAuditFindsWhatADeletedAccountLeftAndItsCureWorks(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	heir, alices := newPerson(t), newProject(t)
	leaver := newPerson(t, "--uid", "4321")
	p := newFolder(t, leaver).inUse()
	alice.agentuser(t, "share", alices.name, string(leaver)).ok()
	leaver.agentuser(t, "key", "add", keyNew(t, leaver, "ed25519")+".pub").ok()
	id := leaver.agentuser(t, "run", p.name, "--detach", "--", "sleep", "600").text()
	root.agentuser(t, "audit").ok()

	root.run(t, "userdel", "--force", string(leaver)).ok()
	root.agentuser(t, "audit").exits(1).says("no longer has an account", p.name, "shares: "+alices.name, "keys: SHA256:", "agentuser offboard "+string(leaver))
	eventually(t, "the agent to be stopped", func() bool { return !strings.Contains(root.agentuser(t, "ps").stdout, id) })

	root.run(t, "useradd", "-m", "--uid", "4322", string(leaver)).ok()
	alice.agentuser(t, "share", newProject(t).name, string(leaver)).ok()
	root.agentuser(t, "audit").exits(1).says("agentuser offboard 4321")
	root.agentuser(t, "offboard", "4321", "--to", string(heir), "--yes").ok()
	p.wantOwnedBy(heir, p.placeWith(heir))
	root.agentuser(t, "audit").ok().says(string(leaver)) // the namesake is still a member
}

func TestOffboardFinishesAfterAKillAtEachStep(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	leaver, heir := newPerson(t), newPerson(t)
	args := []string{"offboard", string(leaver), "--to", string(heir), "--yes"}
	for step := 1; ; step++ {
		t.Log("step", step)
		p := newFolder(t, leaver).inUse()
		if !p.signalAtStep(step, syscall.SIGKILL, args...) {
			if step < 8 {
				t.Fatalf("offboard has only %d steps", step-1)
			}
			return
		}
		root.agentuser(t, args...).ok()
		p.wantOwnedBy(heir, p.placeWith(heir))
		if stored, err := store.Load(p.name); err != nil || stored.Transfer != nil {
			t.Fatalf("got %+v, %v", stored, err)
		}
		p.deprovision().ok()
	}
}

func TestTransferFollowsAMoveByHandAndRefusesASwappedFolder(t *testing.T) {
	t.Parallel()
	leaver, heir := newPerson(t), newPerson(t)
	p := newFolder(t, leaver).inUse("--ownership", "acl")
	moved := "/home/" + p.name
	root.run(t, "mv", p.dir, moved).ok()
	root.agentuser(t, "transfer", p.name, string(heir)).fails("moved or deleted", "--dir FOLDER")
	leaver.run(t, "mkdir", "-m", "700", p.dir).ok()
	root.agentuser(t, "transfer", p.name, string(heir)).fails("may not be the folder")
	root.agentuser(t, "offboard", string(leaver), "--to", string(heir), "--yes").ok().says("waits")
	root.agentuser(t, "transfer", p.name, string(heir)).fails("may not be the folder")
	leaver.run(t, "rmdir", p.dir).ok()
	root.agentuser(t, "transfer", p.name, string(heir), "--dir", moved).ok()
	p.wantOwnedBy(heir, moved)
}

func TestAFailedTransferCanGoToSomebodyElse(t *testing.T) {
	t.Parallel()
	leaver, first, heir := newPerson(t), newPerson(t), newPerson(t)
	p := newFolder(t, leaver).inUse()
	if root.run(t, "chattr", "+i", first.home()).status != 0 {
		t.Skip("this filesystem has no immutable folders")
	}
	failed := root.agentuser(t, "transfer", p.name, string(first))
	root.run(t, "chattr", "-i", first.home()).ok()
	failed.fails("partly transferred")
	root.agentuser(t, "transfer", p.name, string(heir)).ok()
	p.wantOwnedBy(heir, p.placeWith(heir))
}

func TestARepositoryAndItsWorktreeGoToASuccessorTogether(t *testing.T) {
	t.Parallel()
	leaver, heir := newPerson(t), newPerson(t)
	main, linked := newFolder(t, leaver), newFolder(t, leaver)
	main.gitInit()
	main.sh("rm -r " + linked.dir + "; git worktree add -q " + linked.dir).ok()
	main.provision().ok()
	linked.provision().ok()
	root.agentuser(t, "transfer", main.name, string(heir)).fails("is a worktree of")
	root.agentuser(t, "transfer", linked.name, string(heir), "--dry-run").ok().says("history stays behind")

	repair := fmt.Sprintf("git -C %s/.git worktree repair %s", main.placeWith(heir), linked.placeWith(heir))
	root.agentuser(t, "offboard", string(leaver), "--to", string(heir), "--yes").ok().says(repair).lacks("stays behind")
	heir.sh(t, repair).ok()
	linked.sshCommand(heir, "git commit -q --allow-empty -m second && git log --format=%s").run().prints("second\nfirst")
	for _, p := range []*project{main, linked} {
		root.agentuser(t, "audit", p.name).ok()
	}
}

func TestTransferEndsOtherProjectsSessionsThatReachTheFolder(t *testing.T) {
	t.Parallel()
	leaver, heir := newPerson(t), newPerson(t)
	p := newFolderAt(t, leaver, leaver.home()+"/src/lib")
	p.provision().ok()
	sessions := map[string]heldShell{}
	for _, grant := range []string{"write = ['~/src/lib']", "read = ['~/src']", "read = []"} {
		other := newFolder(t, leaver)
		other.provision().ok()
		other.setPolicy("[files]\n" + grant)
		sessions[grant] = holdShell(other)
		other.setPolicy("")
	}
	root.agentuser(t, "transfer", p.name, string(heir)).ok().says("whose sessions reach it")
	sessions["write = ['~/src/lib']"].wait().fails("stopped by")
	sessions["read = ['~/src']"].wait().fails("stopped by")
	sessions["read = []"].end()
}
