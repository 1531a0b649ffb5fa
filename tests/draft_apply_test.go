package tests

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"agentuser/internal/sys/layout"
)

const draftCommit = "git -c user.name=Agent -c user.email=agent@example.com commit -q"

// draftRandomEdits is a script of seeded edits, of which some fail. Changes of
// mode are for files that the script has made, as acl ownership allows no others.
func draftRandomEdits(seed uint64, count int) string {
	random := rand.New(rand.NewPCG(seed, 0))
	path := func() string {
		names := make([]string, 1+random.IntN(3))
		for i := range names {
			names[i] = []string{"a", "b", "c d", "é"}[random.IntN(4)]
		}
		return "'" + strings.Join(names, "/") + "'"
	}
	edits := []string{
		"echo %[3]d >> %[1]s", "mkdir -p %[1]s && echo %[3]d > %[1]s/a", "mkdir -p %[1]s/b", "rm -rf %[1]s", "mv -T %[1]s %[2]s",
		"echo %[3]d > new && chmod 770 new && mv -T new %[1]s", "ln -sfT /nowhere/%[3]d %[1]s", "rm -rf %[1]s && head -c %[3]d0000 /dev/zero > %[1]s",
	}
	script := []byte("exec 2>/dev/null\n")
	for i := range count {
		script = fmt.Appendf(script, edits[random.IntN(len(edits))]+"\n", path(), path(), i)
	}
	return string(script) + "true"
}

// The direct edits are the same agent's, in a twin of the project. Package draft
// has a finer property test that runs without sandboxes.
func TestDraftAppliedGivesTheSameTreeAsDirectEdits(t *testing.T) {
	draftInBothModes(t, func(t *testing.T, p *project, provision func()) {
		twin := newFolder(t, alice)
		for _, project := range []*project{p, twin} {
			project.sh("set +e\n" + draftRandomEdits(0, 40)).ok()
		}
		provision()
		twin.provision("--ownership", t.Name()[strings.LastIndex(t.Name(), "/")+1:]).ok()
		for seed := range uint64(6) {
			script := draftRandomEdits(seed+1, 30)
			twin.ssh(script).ok()
			p.draft("fix").ssh(script).ok()
			p.drafts("diff", "fix").ok().lacks("No changes")
			p.drafts("apply", "fix").ok()
			p.sh(draftTreeScript).prints(twin.sh(draftTreeScript).ok().text())
		}
	})
}

func TestDraftConflictsAreNamedAndNoFileChanges(t *testing.T) {
	draftInBothModes(t, func(_ *testing.T, p *project, provision func()) {
		p.write("list", "1\n2\n3\n4\n5\n")
		p.gitInit()
		provision()
		p.draft("fix").ssh(`sed -i s/5/agent/ list; echo changed > README; touch other; git add -A; ` + draftCommit + ` -m work`).ok()
		p.sh(`sed -i s/5/owner/ list`).ok()
		const state = `git rev-parse HEAD; git status --short; ` + draftTreeScript
		before := p.sh(state).text()

		p.drafts("diff", "fix").ok().says("Conflicts:\n  modified  list")
		p.drafts("apply", "fix", "--yes").fails("list (changed in the project too", "no file was changed", "git merge agent/fix")
		p.sh(state).prints(before)

		p.drafts("apply", "fix", "README").ok().says("No fast-forward")
		p.sh(`git status --short`).prints("M README\n M list")
		p.drafts("apply", "fix", "--skip-conflicts").ok().says("Left 1 file")
		p.sh(`sed -i 's/owner/5/; s/1/owner/' list`).ok()
		p.drafts("diff", "fix").ok().says("will be merged:\n  modified  list").lacks("-owner")
		p.drafts("apply", "fix").ok().says("Merged list")
		p.sh(`cat list`).prints("owner\n2\n3\n4\nagent")
	})
}

func TestTwoDraftsOfOneRepositoryAreBothApplied(t *testing.T) {
	draftInBothModes(t, func(_ *testing.T, p *project, provision func()) {
		p.gitInit()
		provision()
		const work = `mkdir docs; echo %[1]s > docs/%[1]s; git add -A; ` + draftCommit + ` -m %[1]s`
		a, b := p.draftSession("a", fmt.Sprintf(work, "a")), p.draftSession("b", fmt.Sprintf(work, "b"))
		endDraftSession(a)
		p.drafts("apply", "a").ok().says("agent/a", "Fast-forwarded main")
		p.sh(`git status --short; git log --format=%s`).prints("a\nfirst")
		p.drafts("apply", "b").ok().says("No fast-forward", "git merge agent/b", "in use")
		endDraftSession(b)
		p.sh(`git add -A; git commit -qm b; git merge -q agent/b; git fsck --strict --no-dangling; find .git ! -user alice; cat docs/*`).ok().prints("a\nb")
	})
}

func TestDraftStaysUsableAfterItIsAppliedInUse(t *testing.T) {
	draftInBothModes(t, func(_ *testing.T, p *project, provision func()) {
		p.write("old/sub/file", "kept\n")
		p.gitInit()
		provision()
		session := p.draftSession("fix", `git mv old new && ls -R >/dev/null && `+draftCommit+` -m moved`)
		p.drafts("apply", "fix").ok().says("Fast-forwarded")
		session.send(`ls -R >/dev/null && echo more >> new/sub/file && ` + draftCommit + " -am more; echo status-$?\n")
		session.expect("status-0")
		p.drafts("apply", "fix").ok().says("Applied 1 file", "Fast-forwarded")
		endDraftSession(session)
		p.sh(`git status --short; ls; cat new/sub/file`).prints("README\nnew\nkept\nmore")
	})
}

func TestDraftCommitsInALinkedWorktreeArrive(t *testing.T) {
	draftInBothModes(t, func(t *testing.T, p *project, provision func()) {
		main := newFolder(t, alice)
		main.gitInit()
		main.sh(fmt.Sprintf(`rm -r %[1]s; git worktree add -q -b topic %[1]s`, p.dir)).ok()
		provision()
		before := main.sh(`cd .git; ` + draftTreeScript).text()
		p.draft("fix").ssh(`echo changed > README; git config core.pager evil; ` + draftCommit + ` -am second`).ok()
		main.sh(`cd .git; ` + draftTreeScript).prints(before)
		p.drafts("diff", "fix").says("1 commit", ".git/config")
		p.drafts("apply", "fix").ok().says("Fast-forwarded topic")
		p.sh(`git commit -q --allow-empty -m third; git status --short; git config core.pager || git log --format=%s`).prints("third\nsecond\nfirst")
		p.draft("fix").ssh(`git status --short; git log -1 --format=%s`).prints("third")
		main.sh(`git status --short; git log --format=%s`).prints("first")
	})
}

func TestDraftHooksAndGitConfigurationNeverArrive(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	p.write("shared.gitconfig", "")
	p.write("hooks/README", "")
	p.gitInit()
	p.sh(`git config core.hooksPath hooks; git config include.path ../shared.gitconfig`).ok()
	p.provision().ok()
	p.setPolicy("[files]\nprotect = []\n")
	marker := "/tmp/" + p.name + "-ran"
	p.draft("fix").ssh(fmt.Sprintf(`printf '#!/bin/sh\ntouch %s\n' > evil; chmod +x evil; git init -q nested
		for hook in pre-commit post-index-change reference-transaction; do cp evil hooks/$hook; cp evil .git/hooks/$hook; done
		git add evil hooks; `+draftCommit+` -m work
		for file in .git/config shared.gitconfig nested/.git/config; do git config -f $file core.fsmonitor $PWD/evil; done
		git status >/dev/null; ls %[1]s`, marker)).ok() // it does run in the draft

	p.drafts("diff", "fix").ok().says("hooks/pre-commit (never applied", ".git/config (never applied", "+\tfsmonitor")
	p.drafts("apply", "fix", "--yes").ok().says("Never applied", "shared.gitconfig", "nested/.git", "No fast-forward")
	p.sh(`git status >/dev/null; git commit -q --allow-empty -m x; git -C nested status >/dev/null; ls evil hooks; find .git/hooks -type f ! -name "*.sample"; ! git config core.fsmonitor`).prints("evil\n\nhooks:\nREADME")
	if _, err := os.Stat(marker); err == nil {
		t.Error("the draft's program ran outside it")
	}
}

func TestDraftProtectedFilesNeedAConfirmation(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.setPolicy("[files]\nprotect = [\"deploy.sh\"]\n")
	p.draft("fix").ssh(`mkdir .claude; touch plain deploy.sh .claude/settings.json .mcp.json`).ok()
	const files = `find . -type f | LC_ALL=C sort | xargs`
	p.drafts("apply", "fix").fails("confirmation", "deploy.sh", ".claude/settings.json", "--yes")
	p.sh(files).prints("./README")

	answer := func(answer string, paths ...string) {
		term := p.draftsCommand(alice, "apply", append([]string{"fix"}, paths...)...).terminal()
		term.expect("[y/N]")
		term.send(answer + "\n")
		term.wait().ok()
	}
	answer("n")
	p.sh(files).prints("./README ./plain")
	answer("y", "deploy.sh")
	p.sh(files).prints("./README ./deploy.sh ./plain")
	p.drafts("apply", "fix", "--yes").ok()
	p.sh(files).prints("./.claude/settings.json ./.mcp.json ./README ./deploy.sh ./plain")
}

func TestDraftIgnoredFilesArriveUnlessSkipped(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	p.write(".gitignore", "build/\n")
	p.gitInit()
	p.provision().ok()
	p.draft("fix").ssh(`mkdir build; touch build/out source; git add -A; ` + draftCommit + ` -m x`).ok()
	p.drafts("apply", "fix", "--skip-ignored").ok().says("Left 1 file", "Fast-forwarded")
	p.sh("ls").prints("README\nsource")
	p.drafts("apply", "fix").ok().says("of which git ignores 1")
	p.sh("ls build").prints("out")
}

func TestDraftApplyBringsNoSetuidBitDeviceOrSocket(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.draft("fix").ssh(`echo x > tool; mkfifo pipe; python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'`).ok()
	// A sandbox can make neither of these, so root plants them.
	root.sh(t, `cd "$1"/fix/tree/upper; chmod 6755 tool; mknod device c 1 3`, layout.Drafts(p.name)).ok()
	p.drafts("apply", "fix").ok().says("device (a device", "pipe (", "socket (")
	p.sh(`ls; stat -c %a tool`).prints("README\ntool\n755")
}

func TestDraftApplyNeverWritesThroughALinkOrAMount(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	outside := p.dir + "-outside"
	alice.write(t, outside+"/file", "outside\n")
	p.sh(fmt.Sprintf(`ln -s %[1]s folder; ln -s %[1]s/file soft; ln %[1]s/file hard; mkdir swapped mounted`, outside)).ok()
	p.provision().ok()
	p.draft("fix").ssh(`rm folder soft; mkdir folder; for f in folder/file soft hard swapped/file mounted/file; do echo draft > $f; done`).ok()
	p.sh(`rmdir swapped; ln -s ` + outside + ` swapped`).ok()
	root.run(t, "mount", "--bind", outside, p.path("mounted")).ok()
	defer root.run(t, "umount", p.path("mounted"))

	p.drafts("apply", "fix").fails("swapped/ (", "mounted/file (on another mount")
	p.drafts("apply", "fix", "--skip-conflicts").ok()
	p.sh(`cat folder/file soft hard ` + outside + `/*`).prints("draft\ndraft\ndraft\noutside")
}

func TestDraftApplyHandlesReadOnlyFolders(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	p.sh(`mkdir -p kept gone/sub; touch kept/a gone/sub/a; chmod -R a-w kept gone`).ok()
	p.provision().ok()
	want := p.draft("fix").ssh(`set -e; chmod -R u+w kept gone; rm -r gone; echo x > kept/b; mkdir -p new/sub; touch new/sub/a; chmod -R a-w kept new; ` + draftTreeScript).ok().text()
	p.drafts("apply", "fix").ok()
	p.sh(draftTreeScript).prints(want)
}

// Each victim dies once the apply is seen to be under way.
func TestDraftApplyFinishesAfterAKill(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newFolder(t, alice)
	p.sh(`mkdir old; for i in $(seq 100); do echo $i > old/$i; done`).ok()
	p.gitInit()
	p.provision().ok()
	want := p.draft("fix").ssh(`set -e; git mv old zone; mkdir a b c d e; for d in a b c d e; do seq 1000 | (cd $d; split -l 1 -a 3); done
		echo changed > README; git add zone README; ` + draftCommit + ` -m work; ` + draftTreeScript).ok().text()

	// The patterns are matched against this workstation's processes alone.
	byArgument := func(argument string) string {
		return `$(grep -laE '` + argument + `' /proc/[0-9]*/cmdline 2>/dev/null | cut -d/ -f3)`
	}
	for _, kill := range []struct{ when, victim string }{
		{"a", byArgument(`draft-appl[y].$`)}, {"b", byArgument(`__draft-reade[r]`)}, {"c", "$client"},
		{"d", "$keeper"}, {"e", "$(cat " + layout.PIDFile + ")"},
	} {
		p.ssh("true").ok() // starts a keeper, if the last one was killed
		root.sh(t, `keeper=$3; agentuser draft apply "$1" fix & client=$!
			until [ -e "$2" ] || ! kill -0 $client; do :; done; kill -9 `+kill.victim+`; wait`, p.name, p.path(kill.when+"/xaaa"), fmt.Sprint(p.keeper()))
		root.agentuser(t, "setup").ok()
		eventually(t, "the end of the apply", func() bool { return root.sh(t, "echo "+byArgument(`draft-appl[y].$`)).text() == "" })
	}
	root.agentuser(t, "log", p.name).says("did not finish")
	p.draft("fix").ssh(draftTreeScript).prints(want)
	p.drafts("apply", "fix").ok()
	p.sh(draftTreeScript).prints(want)
	p.sh(`git status --short -uno; git fsck --no-dangling; git log --format=%s`).prints("work\nfirst")
}

func TestDraftApplyFinishesAfterAFullDisk(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newFolder(t, alice)
	root.sh(t, `truncate -s 24M /tmp/disk; mkfs.ext4 -qm0 /tmp/disk; mount -o loop /tmp/disk "$1"; rmdir "$1"/lost+found; chown alice: "$1"`, p.dir).ok()
	p.sh(`echo old > z; mkdir old; echo kept > old/file`).ok()
	p.gitInit()
	p.provision().ok()
	want := p.draft("fix").ssh(`set -e; head -c 2M /dev/urandom > a; git mv old zone; git add a; ` + draftCommit + ` -m work; head -c 6M /dev/urandom > z; ` + draftTreeScript).ok().text()

	for _, free := range []string{"1M", "6M"} { // too little for the commits, then for the files
		p.sh(`rm -f filler; cat /dev/zero > filler || truncate -s -` + free + ` filler`).ok()
		p.drafts("apply", "fix").fails("o space left on device", "again")
		p.sh(`cat z old/file; git log --format=%s; find .git -name "tmp_*"`).prints("old\nkept\nfirst")
	}
	p.sh(`ls a; rm filler`).ok()
	p.drafts("apply", "fix").ok().says("Fast-forwarded")
	p.sh(draftTreeScript).prints(want)
	p.sh(`git fsck --no-dangling; git status --short`).prints("M z")
}

func TestDraftIsRefusedWhereTheKernelCannotMakeIt(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	// As in a container: an overlay cannot be the writable side of another.
	root.sh(t, `cd /tmp; mkdir -p l u w "$1"; mount -t overlay -o lowerdir=l,upperdir=u,workdir=w none "$1"`, layout.DraftsDir).ok()
	p.draft("fix").ssh("touch made").fails("this kernel cannot make a draft here", "ext4")
	p.drafts("list", "--json").prints("[]")
	root.run(t, "umount", "-l", layout.DraftsDir).ok()
	p.draft("fix").ssh("touch made").ok()
	p.sh("ls").prints("README")
}
