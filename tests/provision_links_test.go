package tests

import (
	"fmt"
	"testing"

	"agentuser/internal/sys/layout"
)

func TestProvisionPicksNoFolderThroughAnAgentsLink(t *testing.T) {
	t.Parallel()
	p, documents, name := newProject(t), unique("documents"), unique("api")
	alice.write(t, alice.home()+"/"+documents+"/diary", "")
	p.ssh(fmt.Sprintf("ln -s ../%s %s", documents, name)).ok()
	alice.command(t, "sudo", "agentuser", "provision", name).in(p.dir).run().fails("lies where an agent can write")
	alice.command(t, "sudo", "agentuser", "provision", name, "--dir", "../"+documents, "--dry-run").in(p.dir).run().ok()
}

func TestARefusedWritePathHindersNoOtherProject(t *testing.T) {
	t.Parallel()
	owner := newPerson(t)
	owner.sh(t, "cd; chmod 755 .; mkdir -p shelf/docs; echo text >shelf/docs/file; ln -s docs shelf/link").ok()
	p, sibling, strangers := newFolder(t, owner), newFolder(t, owner), newFolder(t, newPerson(t))
	for _, each := range []*project{p, sibling, strangers} {
		each.provision().ok()
	}
	p.setPolicy("[files]\nread = ['~/shelf/link']\n")
	for other, path := range map[*project]string{sibling: owner.home(), strangers: owner.home() + "/shelf"} {
		other.setPolicy(fmt.Sprintf("[files]\nwrite = [%q]\n", path))
		other.ssh("true").fails("files.write cannot grant")
		p.ssh("cat ../shelf/link/file").prints("text")
		newFolder(t, owner).provision().ok()
		other.setPolicy("")
	}
}

func TestAnAgentCannotPassOffItsLinkByLockingTheFolder(t *testing.T) {
	t.Parallel()
	owner := newPerson(t)
	owner.sh(t, "cd; mkdir cache private; echo key >private/key").ok()
	p, other := newFolder(t, owner), newFolder(t, owner)
	p.provision().ok()
	other.provision("--ownership", "mapped").ok()
	other.setPolicy("[files]\nwrite = ['~/cache']\n")
	other.ssh("ln -s ../private ../cache/tools && chmod 555 ../cache").ok()
	p.setPolicy("[files]\nread = ['~/cache/tools']\n")
	p.ssh("cat ../cache/tools/key").fails("an agent can change this link")
}

func TestSeedingFollowsNoLinkInAWritePath(t *testing.T) {
	t.Parallel()
	owner := newPerson(t)
	owner.write(t, owner.home()+"/.claude/CLAUDE.md", "instructions")
	owner.write(t, owner.home()+"/.claude/skills/known/SKILL.md", "skill")
	owner.write(t, owner.home()+"/Documents/diary.md", "private")
	p := newFolder(t, owner)
	p.provision().ok()
	p.setPolicy("[files]\nwrite = ['~/.claude/skills']\n")
	p.ssh("ln -s ../../Documents ../.claude/skills/planted").ok()
	p.provision().ok()
	p.ssh("grep -rh '' ~/.claude").ok().says("instructions").lacks("private")
}

func TestAnAgentLosesTheGroupThatItsOwnerLeft(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	root.sh(t, "groupadd next; usermod -g next alice").ok()
	p.ssh("true").fails("has left the group", "agentuser provision")
	p.provision().ok()
	p.ssh("touch new").ok()
	p.sh("stat -c %G new").prints("next")
}

func TestDeprovisionFinishesAlthoughTheTreeIsReadOnly(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	root.run(t, "mount", "--bind", "-o", "ro", p.dir, p.dir).ok()
	p.deprovision().ok().says("could not be restored", "audit --deep --fix")
	root.run(t, "id", p.account()).fails("no such user")
}

func TestAuditFindsAnAgentsFileInAnotherProjectAndSparesADamagedOne(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p, other := newProject(t), newProject(t)
	root.agentuser(t, "audit").ok()
	root.run(t, "install", "-o", other.account(), "/dev/null", p.path("stray")).ok()
	root.agentuser(t, "audit").exits(1).says("stray-file", "stray")

	recordPath := layout.RecordsDir + "/" + other.name + ".json"
	root.sh(t, `cp $1 /root/record; echo damaged >$1`, recordPath).ok()
	root.agentuser(t, "audit", "--deep", "--fix").exits(1).lacks("the removed")
	root.run(t, "cp", "/root/record", recordPath).ok()
	other.ssh("cat README").prints("hello")
}

func TestUninstallKeepsALinkToAnotherDisk(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	root.sh(t, `mkdir -m 700 /srv/logs; ln -s /srv/logs $1`, layout.LogDir).ok()
	newProject(t)
	root.agentuser(t, "uninstall", "--yes").ok()
	root.run(t, "ls", layout.LogDir+"/").ok().says(".jsonl")

	root.run(t, "chown", "-h", "bob", layout.LogDir).ok()
	root.agentuser(t, "setup").fails("is a link that uid 1001 made")
}
