package tests

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/sys/layout"
)

// drafts has the owner run `agentuser draft COMMAND NAME ARGS`.
func (p *project) drafts(command string, args ...string) result {
	p.t.Helper()
	return p.draftsCommand(p.owner, command, args...).run()
}

func (p *project) draftsCommand(who person, command string, args ...string) *command {
	p.t.Helper()
	return who.command(p.t, append([]string{"agentuser", "draft", command, p.name}, args...)...)
}

func (p *project) draftList() (list []api.Draft) {
	p.t.Helper()
	p.drafts("list", "--json").ok().decode(&list)
	return list
}

// draftSession opens a session that runs script and then stays until endDraftSession.
func (p *project) draftSession(draft, script string) *process {
	p.t.Helper()
	session := p.draft(draft).sshCommand(p.owner, "bash").start()
	session.send(script + " && echo session-is-ready\n")
	session.expect("session-is-ready")
	return session
}

func endDraftSession(session *process) {
	session.send("exit 0\n")
	session.wait().ok()
}

// draftTreeScript lists every entry outside .git with its kind, mode and content.
const draftTreeScript = `find . -mindepth 1 -name .git -prune -o -printf '%p %M %l\n' -type f -exec cksum {} + | LC_ALL=C sort`

func draftInBothModes(t *testing.T, test func(t *testing.T, p *project, provision func())) {
	t.Parallel()
	for _, mode := range []string{"mapped", "acl"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			p := newFolder(t, alice)
			test(t, p, func() { t.Helper(); p.provision("--ownership", mode).ok() })
		})
	}
}

func TestDraftLeavesTheProjectAloneUntilItIsApplied(t *testing.T) {
	draftInBothModes(t, func(_ *testing.T, p *project, provision func()) {
		p.write("old/file", "kept\n")
		p.write("gone", "x\n")
		provision()
		before := p.sh(draftTreeScript).text()
		fix := p.draft("fix")
		fix.ssh(`pwd; echo changed > README; echo new > new; rm gone; python3 -c 'import os; os.rename("old", "moved")'`).ok().prints(p.dir)
		p.sh(draftTreeScript).prints(before)
		p.ssh("cat README").prints("hello")
		p.draft("other").ssh("cat README").prints("hello")
		want := fix.ssh(draftTreeScript).ok().text()

		p.drafts("apply", "fix").ok().says("Applied 5 files")
		p.sh(draftTreeScript).prints(want)
		p.sh(`find . ! -user alice; echo more >> new; cat moved/file`).ok().prints("kept")
		p.ssh(`echo again >> new; touch moved/more`).ok()
		fix.ssh(`cat new`).prints("new\nmore\nagain")
		p.drafts("diff", "fix").ok().says("No changes")
		p.drafts("apply", "fix").ok().says("Nothing to apply")
	})
}

func TestDraftOfARootOwnedProject(t *testing.T) {
	t.Parallel()
	p := newFolder(t, root)
	p.gitInit()
	p.provision().ok()
	root.agentuser(t, "run", p.name, "--draft", "fix", "--", "sh", "-ec", "echo changed > README; git -c user.name=A -c user.email=a@example.com commit -qam second").ok()
	p.drafts("apply", "fix").ok().says("Fast-forwarded main")
	p.sh(`git status --short; cat README`).prints("changed")
}

func TestDraftOutlivesARestartOfTheService(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	p.write("shared", "base\n")
	session := p.draftSession("fix", "echo work > README; echo agent > shared")
	p.write("shared", "owner\n")
	root.sh(t, `pid=$(cat "$1"); kill -9 $pid $(pgrep -x agentuser-keep); while kill -0 $pid; do sleep 0.02; done`, layout.PIDFile)
	session.wait()
	root.agentuser(t, "setup").ok()
	p.draft("fix").ssh("cat README").prints("work")
	p.drafts("apply", "fix").fails("1 conflict", "shared")
	p.drafts("apply", "fix", "README").ok()
	p.sh("cat README shared").prints("work\nowner")
}

func TestDraftsHaveTheirOwnNetworkTmpAndHome(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	const serve = `echo %[1]s > who && echo %[1]s > /tmp/who && echo %[1]s >> ~/who && (python3 -m http.server 3000 -b 127.0.0.1 >/dev/null 2>&1 &)`
	names := []string{"a", "b", "c"}
	for _, name := range names {
		defer endDraftSession(p.draftSession(name, fmt.Sprintf(serve, name)))
	}
	for _, name := range names {
		p.draft(name).ssh(`curl -s --retry 30 --retry-delay 1 --retry-connrefused 127.0.0.1:3000/who; cat who /tmp/who ~/who`).prints(strings.Repeat(name+"\n", 3) + name)
	}
	p.ssh(`curl -s 127.0.0.1:3000; ls /tmp/who who ~/who 2>/dev/null; true`).prints("")
}

func TestDraftCannotWriteThePolicysWritePaths(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	data := p.dir + "-data"
	alice.write(t, data+"/file", "real\n")
	p.setPolicy(fmt.Sprintf("[files]\nwrite = [%q]\n", data))
	p.draft("fix").ssh("cat " + data + "/file; echo draft > " + data + "/file").fails("Read-only file system").says("real")
	p.ssh("echo direct > " + data + "/file").ok()
}

func TestRunRmDiscardsItsDraft(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	alice.agentuser(t, "run", p.name, "--draft", "kept", "--", "touch", "a").ok()
	alice.agentuser(t, "run", p.name, "--draft", "brief", "--rm", "--", "sh", "-c", "touch b; exit 3").exits(3)
	if list := p.draftList(); len(list) != 1 || list[0].Name != "kept" {
		t.Errorf("the drafts are %+v", list)
	}
	p.sh("ls").prints("README")
}

func TestDraftListShowsAgeSizeChangesAndSessions(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	p.write(".gitignore", "*.o\n")
	p.gitInit()
	p.provision().ok()
	p.drafts("list").ok().says("has no drafts")
	p.drafts("list", "--json").prints("[]")
	defer endDraftSession(p.draftSession("fix", "head -c 2M /dev/urandom > big; touch a.o; echo x > README; git -c user.name=A -c user.email=a@example.com commit -qam x"))
	d := p.draftList()[0]
	if d.Name != "fix" || d.Size < 2<<20 || d.Sessions != 1 || d.Created.IsZero() || d.DraftCount != (api.DraftCount{Changed: 2, Ignored: 1, Commits: 1}) {
		t.Errorf("got %+v", d)
	}
	p.drafts("list").ok().says("AGE", "fix", "MiB", "2 files, 1 ignored")
}

func TestDraftDiffShowsEveryKindOfChange(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	p.sh(`mkdir src; echo 1 > src/a; echo 2 > src/b; echo bye > gone; echo run > tool; echo build > .gitignore`).ok()
	p.gitInit()
	p.provision().ok()
	p.draft("fix").ssh(`echo changed > README; rm gone; mv src lib; chmod +x tool; ln -s /etc/passwd link; printf '\0\1' > blob
		mkdir build z; touch build/{1,2,3}; echo evil > z/.envrc`).ok()

	diff := p.drafts("diff", "fix").ok().says(
		"diff --git a/README b/README\n--- a/README\n+++ b/README\n@@ -1,1 +1,1 @@\n-hello\n+changed\n",
		"diff --git a/gone b/gone\ndeleted file mode 100644\n",
		"rename from src\nrename to lib\nFolder renamed, with 2 files unchanged\n",
		"old mode 100644\nnew mode 100755\n",
		"new file mode 120000\n", "+/etc/passwd",
		"Binary files /dev/null and b/blob differ",
		"3 git-ignored files not shown (see --ignored): build (3)",
	).lacks("\x1b", "build/1")
	diff.require(strings.HasPrefix(diff.stdout, "Can run on the owner's side:\n  added     z/.envrc\n\ndiff --git a/z/.envrc"), "z/.envrc is not first")
	p.drafts("diff", "fix", "--ignored").says("build/1")
	p.drafts("diff", "fix", "README").says("+changed").lacks("gone")
	p.drafts("diff", "fix", "--stat").ok().says("| 2 +-", "src/ => lib/", "8 files changed").lacks("+changed")

	var report change.Report
	p.drafts("diff", "fix", "--json").ok().decode(&report)
	if first := report.Changes[0]; len(report.Changes) != 7 || !first.Runs || first.Patch != "@@ -0,0 +1,1 @@\n+evil\n" || report.IgnoredFiles() != 3 {
		t.Errorf("got %+v", report)
	}

	term := p.draftsCommand(alice, "diff", "fix").env("TERM=xterm", "PAGER=sed s/^/paged:/").terminal()
	term.expect("paged:\x1b[32m+changed\x1b[m")
	term.wait().ok()
}

func TestDraftTextStaysText(t *testing.T) {
	t.Parallel()
	p := newFolder(t, alice)
	p.gitInit()
	p.provision().ok()
	fix := p.draft("fix")
	fix.ssh(`printf '\033[2J\rgone\377\n' > $'\e]0;x\a\n\377.code-workspace'; git add -A; git -c user.name=A -c user.email=a@example.com commit -qm $'\e[2J'`).ok()
	for _, r := range []result{p.drafts("diff", "fix").ok(), p.drafts("diff", "fix", "--stat").ok(), p.drafts("diff", "fix", "--json").ok(), p.drafts("apply", "fix").exits(1)} {
		r.says(`x1b]0;x`).lacks("\x1b", "\r", "\a", "\xff")
	}
	p.drafts("apply", "fix", "--yes").ok()
	p.sh(`git status --short; ` + draftTreeScript).prints(fix.ssh(draftTreeScript).text())
}

func TestDraftDiffShowsNothingOfAHiddenFile(t *testing.T) {
	draftInBothModes(t, func(_ *testing.T, p *project, provision func()) {
		p.write("conf/key", "SECRET\n")
		p.write("late", "SECRET\n")
		p.gitInit()
		provision()
		p.setPolicy("[files]\nhide = [\"conf/key\"]\n")
		fix := p.draft("fix")
		fix.ssh(`echo more >> late; cat conf/key; mv conf c; ln -s conf/key link; ln -sf $PWD/conf/key .git/packed-refs; ln -s $PWD/conf/key .git/hooks/x`).lacks("SECRET")
		p.drafts("diff", "fix").ok().says("SECRET") // late is not hidden yet
		p.setPolicy("[files]\nhide = [\"conf/key\", \"late\"]\n")
		p.drafts("diff", "fix").ok().says("late (hidden by the policy)").lacks("SECRET")
		p.drafts("diff", "fix", "--json", "--ignored").ok().lacks("SECRET")
		p.drafts("apply", "fix").ok().lacks("SECRET")
		p.sh(`cat late conf/key`).prints("SECRET\nSECRET")
	})
}

func TestOnlyTheOwnerAppliesADraft(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	alice.agentuser(t, "share", p.name, "bob").ok()
	p.draft("fix").sshCommand(bob, "echo bob > README").run().ok()
	for _, args := range [][]string{{"list"}, {"diff", "fix"}, {"apply", "fix"}, {"discard", "fix", "--yes"}} {
		p.draftsCommand(carol, args[0], args[1:]...).run().fails("not a member")
	}
	p.draftsCommand(bob, "diff", "fix").run().ok().says("+bob")
	p.draftsCommand(bob, "apply", "fix").run().fails("only the owner")
	p.sh("cat README").prints("hello")
	p.draftsCommand(root, "apply", "fix").run().ok()
	p.sh("stat -c %U README; cat README").prints("alice\nbob")
	alice.agentuser(t, "log", p.name, "--json").says(`"kind":"draft","action":"apply","human":"root"`)
}

func TestDraftDiscardAsksAndRefusesWhileInUse(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	session := p.draftSession("fix", "touch work /tmp/scratch")
	p.drafts("discard", "fix", "--yes").fails("in use")
	endDraftSession(session)
	p.drafts("discard", "fix").fails("--yes")
	for _, answer := range []string{"n", "y"} {
		p.draft("fix").ssh("ls work").ok()
		term := p.draftsCommand(alice, "discard", "fix").terminal()
		term.expect("with 1 changed file and 0 commits? [y/N]")
		term.send(answer + "\n")
		term.wait()
	}
	for _, path := range []string{layout.Drafts(p.name) + "/fix", layout.Tmp(p.name, "fix")} {
		if _, err := os.Lstat(path); err == nil {
			t.Errorf("%s is still there", path)
		}
	}
	p.draft("fix").ssh("ls").prints("README")
}

func TestDeprovisionDoesNotNameADraftThatWasApplied(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.draft("pending").ssh("touch a").ok()
	p.draft("applied").ssh("mkdir d; touch d/b").ok()
	p.drafts("apply", "applied").ok()
	term := root.command(t, "agentuser", "deprovision", p.name).terminal()
	if said := term.expect("[y/N]"); !strings.Contains(said, "will be lost: pending\r") {
		t.Errorf("it said %q", said)
	}
	term.send("y\n")
	term.wait().ok()
	if _, err := os.Lstat(layout.Drafts(p.name)); err == nil {
		t.Error("the drafts are still there")
	}
}

func TestDraftCommandsRefuseBadInput(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.draft("fix").ssh("mkdir d; touch d/a d/b").ok()
	for _, command := range []string{"diff", "apply", "discard"} {
		p.drafts(command, "nope").fails("no such draft", "agentuser draft list")
		p.drafts(command).exits(2)
	}
	p.drafts("diff", "../fix").fails("not a valid name")
	p.drafts("diff", "fix", "--color=loud").exits(2)
	p.drafts("apply", "fix", "typo").fails(`has nothing at "typo"`).lacks("status")
	p.drafts("apply", "fix", "../elsewhere").fails("not in the project")
	p.drafts("apply", "fix", "d/a").ok()
	p.sh(`cd d; ls; agentuser draft apply ` + p.name + ` fix ./b; ls`).ok().prints("a\nApplied 1 file.\na\nb")
}

func TestDraftShowsTheOwnersEditsWhereItHasNoneOfItsOwn(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.sh(`echo base | tee theirs both`).ok()
	defer endDraftSession(p.draftSession("fix", "cat theirs && ! ls new && echo agent > both"))
	p.sh(`sed -i s/base/owner/ theirs both; echo owner > new`).ok()
	p.draft("fix").ssh("cat theirs new both").prints("owner\nowner\nagent")
}

func TestDraftHidesAFileThatTheOwnerMakesLater(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.setPolicy("[files]\nhide = [\".env\"]\n")
	session := p.draftSession("fix", "! ls .env && touch work")
	p.write(".env", "SECRET\n")
	p.write("visible", "control\n")
	eventually(t, "the cover", func() bool {
		session.send("grep -c /.env /proc/self/mountinfo; echo counted\n")
		return strings.Contains(session.expect("counted"), "1")
	})
	p.drafts("apply", "fix").ok() // makes the overlay look at the project anew
	session.send("cat .env visible; exit\n")
	session.wait().says("control").lacks("SECRET")
}

func TestDraftPastTheLimitsIsListedAndDiscarded(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	deep := strings.Repeat(strings.Repeat("d", 250)+"/", 15)
	p.sh("mkdir -p " + deep).ok()
	p.draft("small").ssh("touch one").ok()
	p.draft("huge").ssh("cd " + deep + " && seq 18000 | xargs touch").ok()
	p.drafts("list").ok().says("huge could not be compared", "too many changes", "1 file")
	p.drafts("apply", "huge").fails("too many changes")
	p.drafts("discard", "huge", "--yes").ok()
	p.drafts("list").ok().lacks("huge")
}
