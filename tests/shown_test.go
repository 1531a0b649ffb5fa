package tests

import "testing"

func TestUndoDoesOnlyWhatItShowed(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	p.gitInit()
	p.provision().ok()
	p.atTerminal("echo one >work; git add work").ok()
	answer := func(meanwhile string) result {
		asking := alice.command(t, "agentuser", "undo", p.name).terminal()
		asking.expect("Undo? [y/N]")
		p.sh(meanwhile).ok()
		asking.send("y\r")
		return asking.wait()
	}
	for _, meanwhile := range []string{"echo two >work", "echo mine >notes", "chmod +x work", "git branch side"} {
		answer(meanwhile).exits(1).says("nothing was undone: the project has changed since it was shown")
	}
	p.sh("cat work notes").prints("two\nmine")
	if n := len(p.checkpoints()); n != 1 {
		t.Errorf("the refusals left %d checkpoints", n)
	}
	answer("touch work README; git status").ok().says("removed 2")
	p.sh("ls").prints("README")
}

func TestDraftDiscardLosesOnlyWhatItNamed(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	p.write(".gitignore", "*.local\n")
	p.gitInit()
	p.provision().ok()
	p.draft("fix").ssh("echo one >work; echo one >db.local").ok()
	answer := func(meanwhile string) result {
		asking := p.draftsCommand(alice, "discard", "fix").terminal()
		asking.expect("[y/N]")
		p.draft("fix").ssh(meanwhile).ok()
		asking.send("y\r")
		return asking.wait()
	}
	for _, meanwhile := range []string{"echo two >work", "echo two >db.local", "git tag only-here"} {
		answer(meanwhile).exits(1).says("nothing was discarded", "has changed since it was shown")
	}
	answer("grep two work").ok().says("Discarded fix.")
	if left := p.draftList(); len(left) != 0 {
		t.Errorf("left: %v", left)
	}
}
