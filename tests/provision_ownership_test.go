package tests

import (
	"fmt"
	"testing"
)

func TestAutoChoosesTheOwnership(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ prepare, want string }{
		"one owner":       {"true", "(mapped ownership)"},
		"setgid root":     {"chmod g+s .", "is setgid"},
		"files of others": {"touch roots", "(acl ownership, as it holds files of other users)"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newFolder(t, alice)
			root.command(t, "sh", "-c", c.prepare).in(p.dir).run().ok()
			p.provision().ok().says(c.want)
			p.ssh("echo more >>README").ok()
		})
	}
}

func TestARootOwnedProjectWorks(t *testing.T) {
	t.Parallel()
	p := newFolder(t, root)
	before := permissionsOf(t, p.dir)
	p.provision("--ownership", "mapped").fails("its owner is root", "--ownership acl")
	root.agentuser(t, "provision", p.name).ok().says("for root", "acl ownership")
	p.ssh("echo more >>README; id -un >made").ok()
	eventually(t, "the hand-back", func() bool { return p.sh("stat -c %U made").text() == "root" })
	p.sh("cat made; rm made").prints(p.account())
	p.deprovision().ok()
	wantSame(t, "the tree", before, permissionsOf(t, p.dir))
}

func TestACLOwnershipHandsFilesBackAfterTheLastSession(t *testing.T) {
	t.Parallel()
	p := newProject(t, "--ownership", "acl")
	long := p.sshCommand(alice, "echo ready; cat").start()
	long.expect("ready")
	p.ssh("umask 077; mkdir d; echo secret >d/f; chmod 600 d/f").ok()
	root.run(t, "stat", "-c", "%U", p.path("d/f")).prints(p.account())
	must(t, long.stdin.Close())
	long.wait().ok()
	eventually(t, "the hand-back", func() bool { return root.run(t, "stat", "-c", "%U:%G", p.path("d/f")).text() == "alice:alice" })
	p.sh("echo owner >>d/f").ok()
	p.ssh("echo agent >>d/f; cat d/f").prints("secret\nowner\nagent")
}

func TestACLOwnershipRepairsMovedInFilesWhenASessionStarts(t *testing.T) {
	t.Parallel()
	p := newProject(t, "--ownership", "acl")
	p.sh(`echo moved >../$(basename $PWD).new; mv ../$(basename $PWD).new new; getfacl -s new`).prints("")
	eventually(t, "the repair", func() bool { return p.ssh("echo more >>new").status == 0 })

	p.sh("setfacl -x u:" + p.account() + " .").ok()
	for range 2 { // no repair may bring the root's entry back
		p.ssh("true").fails("ACL")
	}
}

func TestACLOwnershipGrantsWritePathsUntilTheyAreDropped(t *testing.T) {
	t.Parallel()
	p := newProject(t, "--ownership", "acl")
	dropped, kept := p.dir+"-dropped", p.dir+"-kept"
	alice.write(t, dropped+"/file", "a\n")
	alice.write(t, kept, "a\n")
	before := permissionsOf(t, dropped)

	p.setPolicy(fmt.Sprintf("[files]\nwrite = [%q, %q]\n", dropped, kept))
	p.ssh("echo b >>" + dropped + "/file && echo b >>" + kept).ok()
	p.setPolicy(fmt.Sprintf("[files]\nwrite = [%q]\n", kept))
	p.ssh("echo c >>" + kept).ok()
	wantSame(t, "the dropped path", before, permissionsOf(t, dropped))
	p.deprovision().ok()
	alice.run(t, "getfacl", "-sp", kept).prints("")
}

func TestOwnershipChangesOnlyOnRequestAndWithoutSessions(t *testing.T) {
	t.Parallel()
	p := newProject(t, "--ownership", "acl")
	p.provision().ok().says("(acl ownership)")
	session := p.sshCommand(alice, "touch made; echo ready; cat").start()
	session.expect("ready")
	p.provision("--ownership", "mapped").fails("while it has sessions")
	must(t, session.stdin.Close())
	session.wait().ok()
	p.provision("--ownership", "auto").ok().says("(mapped ownership)")
	p.ssh("chmod +x README made").ok()
}

func TestALinkedWorktreeGetsItsCommonDirectoryOnce(t *testing.T) {
	t.Parallel()
	main, other, p := newFolder(t, alice), newFolder(t, alice), newFolder(t, alice)
	main.gitInit()
	other.gitInit()
	main.sh("rm -r " + p.dir + "; git worktree add -q " + p.dir).ok()
	p.provision().ok().says("git        " + main.path(".git"))
	p.ssh("git commit -q --allow-empty -m inside").ok()
	p.ssh("cat " + main.path("README")).fails("No such file")

	other.sh("rm -r " + p.dir + "; git worktree add -q " + p.dir).ok()
	p.provision().ok().says(main.path(".git")).lacks(other.dir)
	p.deprovision().ok()
	root.run(t, "getfacl", "-Rsp", main.dir, other.dir).prints("")
}

func TestAGitFileThatPointsAtAnotherRepositoryGrantsNothing(t *testing.T) {
	t.Parallel()
	main, p := newFolder(t, alice), newFolder(t, alice)
	main.gitInit()
	main.sh("git worktree add -q " + main.dir + "-real; cp " + main.dir + "-real/.git " + p.dir).ok()
	p.provision().ok().says("does not list this folder as a worktree")
	root.run(t, "getfacl", "-Rsp", main.dir).prints("")
	p.ssh("ls " + main.path(".git")).fails("No such file")
}
