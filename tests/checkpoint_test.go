package tests

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"agentuser/internal/model/api"
	"agentuser/internal/sys/layout"
)

// inside has the owner run agentuser in the project's folder.
func (p *project) inside(args ...string) *command {
	return p.owner.command(p.t, append([]string{"agentuser"}, args...)...).in(p.dir)
}

func (p *project) checkpoints() (list []api.Checkpoint) {
	p.t.Helper()
	p.inside("checkpoint", "list", "--json").run().ok().decode(&list)
	return list
}

// atTerminal runs a script in a session that has a terminal.
func (p *project) atTerminal(script string) result {
	p.t.Helper()
	return p.sshCommand(p.owner, script, "-tt").run()
}

const uncommittedWork = `echo '*.local' > .gitignore; git add -A; git commit -qm ignore; echo stashed > README; git stash -q
	echo staged > new; git add new; echo edited >> README; echo only > db.local; mkdir empty; ln -s README link; chmod +x new`

const gitState = `git status --short; git stash list; git log --format=%s; git fsck --no-dangling; `

func TestUndoBringsBackWhatAnAgentHasDestroyed(t *testing.T) {
	draftInBothModes(t, func(_ *testing.T, p *project, provision func()) {
		p.gitInit()
		provision()
		p.sh(uncommittedWork).ok()
		before := p.sh(gitState + draftTreeScript).text()
		p.atTerminal(`git reset -q --hard; git clean -qfdx; git stash clear; git gc -q --prune=now; mkdir -m 700 junk; echo x > junk/f`).ok()
		p.inside("diff", "--stat").run().ok().says("before session", "db.local", "(deleted)", "junk/f", "In git:", "stashes", "what is staged")
		p.inside("diff", "README").run().ok().says("-edited").lacks("db.local")
		wrecked := p.sh(gitState + draftTreeScript).text()

		p.inside("undo").run().fails("--yes", "db.local")
		for _, answer := range []string{"n", "y"} {
			p.sh(gitState + draftTreeScript).prints(wrecked)
			term := p.inside("undo").terminal()
			term.expect("db.local")
			term.expect("Undo? [y/N]")
			term.send(answer + "\n")
			term.wait()
		}
		p.sh(gitState + draftTreeScript).prints(before)
		p.sh(`find . ! -user alice`).prints("")
		p.ssh(`echo more >> db.local && touch empty/f && rm empty/f && sed -i /more/d db.local`).ok()
		p.inside("undo", "--yes").run().ok()
		p.sh(gitState + draftTreeScript).prints(wrecked)
		alice.agentuser(p.t, "log", p.name, "--kind", "checkpoint").ok().says("undo")
	})
}

func TestUndoRestoresADeletedRepositoryAndUnreadableFiles(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	p.write("d/s/f", "kept\n")
	p.gitInit()
	p.provision().ok()
	p.setPolicy("[files]\nprotect = []\n")
	before := p.sh(gitState + draftTreeScript).text()
	p.atTerminal(`echo changed | tee README d/s/f; mkdir new; touch new/f; chmod 0 README d/s/f d/s d new`).ok()
	p.sh(`rm -rf .git; chmod a-w .`).ok()
	p.inside("undo", "--yes").run().ok()
	p.sh(`test -w .; ` + gitState + draftTreeScript).prints(before)
}

func TestUndoGoesOnPastWhatTheOwnerMayNotChange(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.atTerminal("rm README").ok()
	root.sh(t, `mkdir -p "$1/sub"; touch "$1/sub/f"; setfacl -Rb "$1"; chmod -R go-w "$1"`, p.path("build")).ok()
	p.inside("undo", "--yes").run().fails(`"build/sub/f" was not undone`, "1 path could not be undone")
	p.sh("cat README").prints("hello")
}

func TestAMemberReadsNothingThatTheAgentCannot(t *testing.T) {
	t.Parallel()
	p := newProject(t, "--ownership", "acl")
	alice.agentuser(t, "share", p.name, "bob").ok()
	p.inside("checkpoint", "save").run().ok()
	p.sh(`echo SECRET > private; chmod 600 private; mkdir closed; echo SECRET > closed/SECRET; chmod 700 closed; echo changed > README`).ok()
	bob.agentuser(t, "diff", p.name).ok().says("+changed").lacks("SECRET")
	alice.agentuser(t, "diff", p.name).ok().says("+SECRET")
}

func TestOnlySessionsThatMayWreckGetACheckpoint(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.ssh(`mkdir -p ~/.local/bin; ln -s /bin/true ~/.local/bin/$(echo CLAUDE | tr A-Z a-z)`).ok()
	alice.run(t, "scp", p.path("README"), p.login()+":copy").ok()
	p.draft("fix").atTerminal("true").ok()
	p.inside("diff").run().fails("no checkpoint yet")
	for i, session := range []func() result{
		func() result { return p.atTerminal("true") },
		func() result { return p.ssh("claude -p hello") },
		func() result { return p.inside("run", "--detach", "--", "true").run() },
		func() result { p.setPolicy("[session]\ncheckpoint = \"always\"\n"); return p.ssh("true") },
	} {
		p.write("README", fmt.Sprint(i))
		if session().ok(); len(p.checkpoints()) != i+1 {
			t.Fatalf("session %d: %+v", i, p.checkpoints())
		}
	}
	p.setPolicy("[session]\ncheckpoint = \"never\"\n")
	p.atTerminal("echo wrecked > README").ok()
	list := p.checkpoints()
	p.inside("diff", "--since", list[2].Sessions[0]).run().ok().says("-1", "+wrecked")
	p.inside("checkpoint", "list").run().ok().says("claude -p hello").require(len(list) == 4, "no further checkpoint")
}

func TestUndoRefusesWhileASessionHasTheTree(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.inside("checkpoint", "save").run().ok().says("Saved checkpoint", "1 file")
	defer endDraftSession(p.draftSession("fix", "true"))
	session := p.sshCommand(alice, "echo wrecked > README; echo ready; read x").start()
	session.expect("ready")
	p.inside("undo", "--yes").run().fails("is open", "agentuser stop")
	session.send("\n")
	session.wait().ok()
	p.inside("undo", "--yes").run().ok().says("Restored 1 file")
	p.inside("undo", "--yes", "--to", p.checkpoints()[1].ID).run().ok().says("Nothing to undo")
}

func TestMembersSeeCheckpointsButNoHiddenFile(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write(".env", "SECRET\n")
	p.setPolicy("[files]\nhide = [\".env\"]\n")
	alice.agentuser(t, "share", p.name, "bob").ok()
	bob.agentuser(t, "checkpoint", "save", p.name).ok()
	p.sh(`echo SECRET >> .env; echo changed > README`).ok()
	bob.agentuser(t, "diff", p.name).ok().says("+changed").lacks("SECRET", ".env")
	bob.agentuser(t, "diff", p.name, ".env").fails("anything at").lacks("SECRET")
	alice.agentuser(t, "diff", p.name).ok().says(".env", "hidden").lacks("SECRET")
	bob.agentuser(t, "undo", p.name, "--yes").fails("only the owner")
	carol.agentuser(t, "diff", p.name).fails("not a member")
	for _, who := range []person{alice, bob} {
		who.run(t, "ls", layout.CheckpointStore(p.name)).fails("Permission denied")
	}
	p.ssh("ls " + layout.CheckpointStore(p.name)).fails("No such file")
}

func TestCheckpointsRunNothingAndFollowNoLink(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	outside := p.dir + "-outside"
	alice.write(t, outside+"/f", "outside\n")
	p.write("d/f", "inside\n")
	p.gitInit()
	p.provision().ok()
	p.setPolicy("[files]\nprotect = []\n")
	root.sh(t, `echo ROOTS > "$1"; chmod 600 "$1"`, p.path("roots")).ok()
	p.inside("checkpoint", "save").run().ok()
	p.ssh(fmt.Sprintf(`printf '#!/bin/sh\ntouch %[1]s/ran\n' > evil; chmod +x evil; echo '* filter=x diff=x' > .gitattributes; printf '\033[2J' > $'\e[2J'
		for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv; do git config $key $PWD/evil; done; rm -r d; ln -s %[1]s d`, outside)).ok()
	p.inside("diff").run().ok().says("Can run on the owner's side:\n  modified  .git/config", "roots (cannot be read)", `\x1b[2J`).lacks("ROOTS", "\x1b")
	p.inside("undo", "--yes").run().ok().lacks("\x1b")
	p.sh(`git status --short; cat d/f; grep -r . ` + outside).prints("?? roots\ninside\n" + outside + "/f:outside")
	root.sh(t, `! grep -r ROOTS "$1"`, layout.Checkpoints(p.name)).ok()
}

func TestUndoOfARootOwnedProjectAndOfAnApply(t *testing.T) {
	t.Parallel()
	for _, owner := range []person{root, alice} {
		p := newFolder(t, owner)
		p.gitInit()
		p.provision().ok()
		before := p.sh(gitState + draftTreeScript).text()
		p.inside("run", "--draft", "fix", "--", "sh", "-ec", "echo changed > README; "+draftCommit+" -am second").run().ok()
		p.drafts("apply", "fix").ok().says("Fast-forwarded", "agentuser undo")
		p.inside("undo", "--yes").run().ok()
		p.sh(gitState + draftTreeScript).prints(before)
	}
}

func TestCheckpointCommandsRefuseBadInput(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.inside("checkpoint", "save").run().ok()
	p.write(p.name, "")
	p.inside("undo", "--to", "nope").run().fails(`no checkpoint "nope"`, "checkpoint list")
	p.inside("diff", "typo").run().fails(`anything at "typo"`)
	p.inside("diff", "../elsewhere").run().fails("not in the project")
	p.inside("undo", p.name).run().fails("both a project and a path")
	p.inside("diff", p.name, "--").run().ok().says("new file")
	p.inside("diff", "--color=loud").run().exits(2)
	alice.agentuser(t, "undo").fails("none of your projects")
	p.inside("edit", p.name, "--from", "-").input("[session]\ncheckpoint = \"often\"\n").run().fails(`"auto", "always" or "never"`)
	p.deprovision("--dry-run").ok().says("checkpoints")
	p.deprovision().ok()
	root.run(t, "ls", layout.Checkpoints(p.name)).fails("No such file")
}

func TestFullDisksLoseNothing(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newFolder(t, alice)
	root.sh(t, `for at in "$1" "$2"; do disk=$(mktemp); truncate -s 32M $disk; mkfs.ext4 -qm0 $disk; mkdir -p "$at"; mount -o loop $disk "$at"; rmdir "$at"/lost+found; done; chown alice: "$1"`,
		p.dir, layout.CheckpointsDir).ok()
	p.sh(`head -c 8M /dev/urandom > data; echo kept > small`).ok()
	p.provision().ok()
	before := p.sh(draftTreeScript).text()
	p.atTerminal(`rm data; echo wrecked > small`).ok()
	p.sh(`mkdir node_modules; cat /dev/zero > node_modules/filler || true`).ok()
	p.inside("undo", "--yes").run().fails("o space left on device", "Nothing is lost")
	p.sh(`rm -r node_modules`).ok()
	p.inside("undo", "--yes").run().ok()
	p.sh(draftTreeScript).prints(before)

	p.sh(`rm data; head -c 20M /dev/urandom > more`).ok()
	full := p.atTerminal(`echo started`).ok().says("no checkpoint was saved", "too full")
	full.require(strings.Contains(full.stdout, "started"), "the session to start")
	p.inside("undo", "--yes").run().fails("nothing was undone", "too full")
	p.sh(`echo wrecked > small`).ok()
	p.inside("undo", "--yes", "small").run().ok()
	p.sh(`rm more; cat small`).prints("kept")
	p.inside("undo", "--yes", "--to", p.checkpoints()[len(p.checkpoints())-1].ID).run().ok()
	p.sh(draftTreeScript).prints(before)
}

func TestCheckpointsAreReflinksWhereTheFilesystemHasThem(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newFolder(t, alice)
	root.sh(t, `truncate -s 2G /tmp/disk; mkfs.xfs -q /tmp/disk; mkdir -p /tmp/xfs "$2"; mount -o loop /tmp/disk /tmp/xfs; mkdir -m 700 /tmp/xfs/{project,store}
		chown alice: /tmp/xfs/project; mount --bind /tmp/xfs/project "$1"; mount --bind /tmp/xfs/store "$2"`, p.dir, layout.CheckpointsDir).ok()
	sum := p.sh(`head -c 64M /dev/urandom > data; cksum data`).text()
	p.provision().ok()
	used := func() int {
		mib, err := strconv.Atoi(root.sh(t, `sync -f /tmp/xfs; df -m --output=used /tmp/xfs | tail -1`).text())
		must(t, err)
		return mib
	}
	before := used()
	p.atTerminal(`rm data`).ok()
	p.inside("undo", "--yes").run().ok()
	if p.sh(`cksum data`).prints(sum); used() > before+8 {
		t.Errorf("%d MiB were in use, and now %d are", before, used())
	}
}
