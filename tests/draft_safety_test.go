package tests

import (
	"fmt"
	"testing"
)

func TestADraftsHomeIsItsOwnButForTheLogin(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	const login = "~/.claude/.credentials.json"
	save := func(token string) string { return fmt.Sprintf(`echo %s > ~/new && mv ~/new %s`, token, login) }
	has := func(session *process, token string) {
		session.send(fmt.Sprintf("until grep -qx %s %s; do sleep .05; done; echo has-it\n", token, login))
		session.expect("has-it")
	}
	p.ssh(`mkdir -p ~/.claude; echo real > ~/notes; ` + save("first")).ok()
	a := p.draftSession("a", `cat `+login+` && echo draft >> ~/notes && echo '{}' > ~/.claude/settings.json && mkdir -p ~/.local/bin && touch ~/.local/bin/git`)
	b := p.draftSession("b", "cat "+login)
	a.send(save("by-a") + "\n")
	has(b, "by-a")
	p.ssh(`cat ` + login + `; ` + save("by-real")).prints("by-a")
	has(a, "by-real")
	endDraftSession(b)
	a.send(`echo last > ` + login + "\n")
	endDraftSession(a)
	p.ssh(`cat ~/notes ` + login + `; ls ~/.claude/settings.json ~/.local/bin/git 2>/dev/null; stat -c %a ` + login).prints("real\nlast\n600")
	p.draft("b").ssh("cat " + login).prints("last")

	p.draft("a").ssh(`cat ~/notes; ln -sf ~/notes ` + login).prints("real\ndraft")
	p.drafts("discard", "a", "--yes").ok()
	p.ssh("cat " + login + "; rm " + login).prints("last")
	p.draft("b").ssh("cat " + login).fails("No such file")
}

func TestCommitsInADraftSucceedWhileTheOwnerWorks(t *testing.T) {
	for _, linked := range []bool{false, true} {
		t.Run(fmt.Sprint("linked=", linked), func(t *testing.T) {
			draftInBothModes(t, func(t *testing.T, p *project, provision func()) {
				if main := newFolder(t, alice); linked {
					main.gitInit()
					main.sh(fmt.Sprintf(`rm -r %[1]s; git worktree add -q -b topic %[1]s`, p.dir)).ok()
				} else {
					p.gitInit()
				}
				provision()
				owner := alice.command(t, "bash", "-ec", `echo ready; until [ -e stop ]; do git status >/dev/null; git commit -q --allow-empty -m owner; git gc -q; done`).in(p.dir).start()
				owner.expect("ready")
				session := p.draftSession("fix", "true")
				session.send(`(set -e; for i in $(seq 40); do echo $i > n; git add n; ` + draftCommit + " -m agent; git pack-refs --all; done); echo status-$?\n")
				session.expect("status-0")
				p.write("stop", "")
				owner.wait().ok()
				session.send("for try in 1 2 3 4 5; do git fsck --no-dangling && break; sleep .2; done; git fsck --no-dangling && git log -40 --format=%s | uniq -c\n")
				session.expect("40 agent")
				endDraftSession(session)
				p.drafts("apply", "fix").ok().says("40 commits")
			})
		})
	}
}

func TestApplyAsksBeforeItDeletesIgnoredFiles(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	p.write(".gitignore", "data\n")
	p.gitInit()
	p.write("data/dev.sqlite", "only copy\n")
	p.provision().ok()
	p.draft("fix").ssh(`git clean -qfdx; touch new`).ok()
	p.drafts("diff", "fix").ok().says("would be deleted from the project:\n  data/dev.sqlite")
	p.drafts("apply", "fix").fails("data/dev.sqlite", "--keep-ignored")
	for _, c := range []struct{ answer, left string }{{"n", "README data new"}, {"y", "README new"}} {
		term := p.draftsCommand(alice, "apply", "fix").terminal()
		term.expect("[y/N]")
		term.send(c.answer + "\n")
		term.wait().ok()
		p.sh(`echo *`).prints(c.left)
	}
	p.inside("undo", "--yes").run().ok()
	p.sh(`cat data/*`).prints("only copy")
}

func TestDiscardAndDeprovisionNameTheOnlyCopyOfACommit(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	p.gitInit()
	p.provision().ok()
	p.draft("aside").ssh(`set -e; git switch -qc topic; ` + draftCommit + ` --allow-empty -m x; git switch -q main; git gc -q; touch m`).ok()
	p.drafts("apply", "aside").ok()
	p.deprovision("--dry-run").ok().says("will be lost: aside")
	p.drafts("discard", "aside").fails("only copy of the commits of: topic")
	p.drafts("discard", "aside", "--yes").ok().says("only copy of the commits of: topic")
}

func TestApplyingARenamedFolderStaysWithinTheDiskLimit(t *testing.T) {
	draftInBothModes(t, func(_ *testing.T, p *project, provision func()) {
		inode := p.sh(`mkdir data; head -c 40M /dev/urandom > data/f; stat -c %i data/f`).text()
		provision()
		p.setPolicy("[limits]\ndisk = \"10MiB\"\n")
		session := p.draftSession("fix", "mv data assets")
		p.drafts("apply", "fix").ok()
		p.sh(`echo *; stat -c '%i %h' assets/f`).prints("README assets\n" + inode + " 1")
		session.send("stat -c size-%s assets/f\n")
		session.expect("size-41943040")
		endDraftSession(session)
	})
}

func TestTheReserveHoldsOnOtherFilesystems(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newFolder(t, alice)
	data := p.dir + "-data"
	root.sh(t, `for at; do disk=$(mktemp); truncate -s 400M $disk; mkfs.ext4 -qm0 $disk; mkdir -p "$at"; mount -o loop $disk "$at"; rmdir "$at"/lost+found; chown alice: "$at"; done`, p.dir, data).ok()
	p.provision().ok()
	p.setPolicy(fmt.Sprintf("[files]\nwrite = [%q]\n", data))
	for _, dir := range []string{p.dir, data} {
		p.ssh(`cd `+dir+`; head -c 300M /dev/zero > fill; while head -c 1M /dev/zero >> fill; do sleep .05; done`).
			fails("was stopped", "the disk of "+dir+" is nearly out of space").lacks("No space left")
		p.ssh("rm " + dir + "/fill").ok().says("only open for cleaning up")
	}
}

func TestADraftsCopyOfGitsStateKeepsHiddenFilesHidden(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	p.gitInit()
	p.sh(`git init -q vault; echo SECRET | tee .git/token vault/.git/HEAD`).ok()
	p.provision().ok()
	p.setPolicy("[files]\nhide = [\".git/token\", \"vault\"]\n")
	p.draft("fix").ssh(`mv .git g; mv vault v; grep -rs SECRET .; git log --format=%s`).prints("first")
}
