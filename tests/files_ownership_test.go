package tests

import (
	"testing"
)

// inBothModes runs a test for each kind of ownership. Its folder is not provisioned
// yet; provision does that.
func inBothModes(t *testing.T, test func(t *testing.T, p *project, provision func() result)) {
	t.Helper()
	t.Parallel()
	for _, mode := range []string{"mapped", "acl"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			p := newFolder(t, alice)
			test(t, p, func() result { return p.provision("--ownership", mode).ok() })
		})
	}
}

// heldShell is a session that stays open and takes one script after another.
type heldShell struct {
	*process
	p *project
}

func holdShell(p *project) heldShell {
	p.t.Helper()
	s := heldShell{p.sshCommand(p.owner, "sh").start(), p}
	s.do("true")
	return s
}

// do runs a script in the session, and returns its output and errors.
func (s heldShell) do(script string) string {
	s.p.t.Helper()
	s.send("(" + script + ") 2>&1; echo @@done\n")
	return s.expect("@@done\n")
}

func (s heldShell) end() result {
	s.p.t.Helper()
	must(s.p.t, s.stdin.Close())
	return s.wait().ok()
}

func awaitHandBack(p *project) {
	p.t.Helper()
	eventually(p.t, "the agent's files to be handed back", func() bool {
		return root.run(p.t, "find", p.dir, "!", "-user", string(p.owner)).ok().text() == ""
	})
}

func TestOwnerAndAgentEditEachOthersFiles(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *project, provision func() result) {
		provision()
		session := holdShell(p)
		session.do("echo agent >>README; mkdir d; echo agent >d/new")
		p.sh("echo owner >>d/new; echo owner >d/later").ok()
		session.do("echo agent >>d/later; mv d e")
		session.end()
		p.sh("cat README e/new e/later | xargs").prints("hello agent agent owner owner agent")
		bob.run(t, "cat", p.path("README")).fails("Permission denied")
	})
}

func TestAgentsPrivateFilesServeBothAfterTheSession(t *testing.T) {
	inBothModes(t, func(_ *testing.T, p *project, provision func() result) {
		provision()
		p.ssh("mkdir -m 700 d; echo one >d/f; chmod 600 d/f; ln -s d/f link").ok()
		awaitHandBack(p)
		p.sh("echo two >>d/f").ok()
		p.ssh("echo three >>link; cat d/f | xargs").prints("one two three")
	})
}

func TestAgentReachesFilesThatTheOwnerMovedInOrChmodded(t *testing.T) {
	inBothModes(t, func(t *testing.T, p *project, provision func() result) {
		provision()
		p.sh("f=$(mktemp -p ..); chmod 644 $f README; mv $f moved").ok()
		session := holdShell(p)
		eventually(t, "the repair", func() bool { return session.do("echo x >>moved && echo x >>README") == "" })
		session.end()
	})
}

func TestMappedAgentActsAsTheOwnerOnDisk(t *testing.T) {
	t.Parallel()
	p := newProject(t, "--ownership", "mapped")
	session := holdShell(p)
	if out := session.do("chmod +x README && touch -d 2001-01-01 README && cp -a README copy && stat -c %U copy"); out != p.account()+"\n" {
		t.Errorf("inside: %q", out)
	}
	p.sh("test -x README; stat -c '%U %G' copy; date -r copy +%Y").prints("alice alice\n2001")
	session.end()
}

func TestACLAgentCannotChmodTheOwnersFiles(t *testing.T) {
	t.Parallel()
	p := newProject(t, "--ownership", "acl")
	p.ssh("chmod +x README").fails("Operation not permitted")
	p.ssh("touch mine && chmod +x mine").ok()
}

func TestACLHandBackWaitsForTheLastSession(t *testing.T) {
	t.Parallel()
	p := newProject(t, "--ownership", "acl")
	session := holdShell(p)
	p.ssh("touch made").ok()
	if out := session.do("chmod +x made"); out != "" {
		t.Errorf("the file is no longer the agent's: %s", out)
	}
	session.end()
	awaitHandBack(p)
}

func TestAgentLeavesNoSetIDFileOfTheOwners(t *testing.T) {
	inBothModes(t, func(_ *testing.T, p *project, provision func() result) {
		provision()
		p.ssh("cp /bin/true u; cp /bin/true g; chmod u+s u; chmod g+s g; chmod 700 u").ok()
		awaitHandBack(p)
		p.sh("find . -perm /6000").prints("")
	})
}

func TestRootsProjectIsHandedBackToRoot(t *testing.T) {
	t.Parallel()
	p := newFolder(t, root)
	p.provision().ok()
	p.ssh("echo x >>README; echo one >made; chmod 600 made").ok()
	awaitHandBack(p)
	p.ssh("echo two >>made; cat made | xargs").prints("one two")
}

func TestDeprovisionRestoresTheTreeAfterWork(t *testing.T) {
	inBothModes(t, func(_ *testing.T, p *project, provision func() result) {
		p.sh("mkdir d shared; touch d/a d/b; chmod 750 d; setfacl -m u:bob:rw,m::r d/b; setfacl -dm u:bob:rx shared").ok()
		const state = "getfacl . README d d/a d/b shared"
		before := p.sh(state).ok().text()
		provision()
		p.ssh("echo x >>d/a; mkdir new; touch new/file").ok()
		p.deprovision().ok()
		p.sh(state).prints(before)
		p.sh("getfacl -Rs new; stat -c '%a %U' new new/file").prints("755 alice\n644 alice")
	})
}
