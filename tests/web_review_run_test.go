package tests

import (
	"fmt"
	"strings"
	"testing"
)

func (p *project) lastRun(who person) string {
	p.t.Helper()
	var report struct{ ID string }
	who.agentuser(p.t, "report", p.name, "--json").ok().decode(&report)
	return report.ID
}

func TestRunPageHasTheReportAndUndoesWhatItShowed(t *testing.T) {
	t.Parallel()
	p := newRepository(t, "echo notes >notes")
	p.atTerminal(`echo one >work; rm notes; git add -A; git commit -qm '<i>Work</i>'; curl -s http://refused.example.com; ls $'\e[2J\u202e'; true`).ok()
	id := p.lastRun(p.owner)
	printed := p.owner.agentuser(t, "report", id).ok().says("deleted: notes", "<i>Work</i>", "refused.example.com").text()
	b := openReview(t, p.owner, "run", p.name, id)
	b.expect("Look first", "2 files changed", "+one", "-notes")
	if shown := strings.ReplaceAll(b.textsOf(".report :is(dt, span)"), "|", " "); fmt.Sprint(strings.Fields(shown)) != fmt.Sprint(strings.Fields(strings.ReplaceAll(printed, "|", " "))) {
		t.Errorf("the page has\n%s\nand the command\n%s", shown, printed)
	}
	b.wantTexts(".buttons button", "Undo")
	b.fitsBothWidths("run")
	b.press("Show whole lists", "")
	b.expect("Shorten the lists")

	b.press("Undo", "against checkpoint")
	b.expect("These are removed:\n\nwork", "In git: branch")
	p.sh("echo mine >later").ok()
	b.agree()
	b.expect("nothing was undone: the project has changed since it was shown", "+mine")
	p.sh("ls").prints("README\nlater\nwork")

	b.press("Undo", "against checkpoint")
	b.agree()
	b.expect("Restored 1 file and removed 2, and put back git's own data.", "To take this back", "No file differs.")
	p.sh("ls").prints("README\nnotes")
	b.wantTexts(".buttons button", "")
}

func TestRunPageFollowsARunThatIsGoing(t *testing.T) {
	t.Parallel()
	p := ownProject(t)
	session := p.sshCommand(p.owner, "echo one >work; echo ready; read line; echo two >more", "-tt").start()
	session.expect("ready")
	b := openReview(t, p.owner, "run", p.name, p.lastRun(p.owner))
	b.expect("still running", "+one", "A session is open on these files")
	b.press("Undo", "against checkpoint")
	b.agree()
	b.expect("is open on the project's folder")
	b.wantTexts(".buttons button:enabled", "Undo")
	session.send("\n")
	session.wait().ok()
	b.expect("with status 0", "added: more")
	b.press("Show the new state", "")
	b.expect("+two")

	p.ssh("true").ok()
	b.visit("run", p.name, p.lastRun(p.owner))
	b.expect("There is no checkpoint from before this run")
	p.draft("fix").ssh("echo drafted >work").ok()
	b.visit("run", p.name, p.lastRun(p.owner))
	b.expect("draft fix", "+drafted")
	b.wantTexts(".buttons button", "Apply|Discard")
	b.press("Apply", "The draft")
	b.agree()
	b.expect("Applied 1 file.")
	b.visit("run", p.name, "0123456789")
	b.wantTexts("main .report", "")
	b.expect(strings.TrimPrefix(strings.SplitN(p.owner.agentuser(t, "report", "0123456789").exits(1).stderr, "\n", 2)[0], "agentuser: "))
}

func TestRunPageAcceptsWhatItShowed(t *testing.T) {
	t.Parallel()
	p := newFolder(t, newPerson(t))
	newWithSettings(p, func() result { return p.provision() })
	p.atTerminal("echo shown >.mcp.json").ok()
	b := openReview(t, p.owner, "run", p.name, p.lastRun(p.owner))
	b.expect("waits for accept: .mcp.json", "+shown")
	b.press("Accept", "Protected files")
	b.expect("Your git and your agents will then run what they name.")
	p.ssh("echo swapped >.mcp.json").ok()
	b.agree()
	b.expect("nothing was done: a file has changed since it was shown", "+swapped")
	p.sh("cat .mcp.json").prints("{}")
	b.fitsBothWidths("accept")

	b.press("Accept", "Protected files")
	b.agree()
	b.expect("Accepted the changes to 1 file.", "No changes to protected files wait.")
	p.sh("cat .mcp.json").prints("swapped")

	p.atTerminal(`printf 'a\0b' >.mcp.json`).ok()
	b.visit("run", p.name, p.lastRun(p.owner))
	b.expect("it is not text")
	b.press("Accept", "Protected files")
	b.expect("nothing was accepted: .mcp.json has a conflict, or cannot be shown")
	b.press("Discard", "Protected files")
	b.agree()
	b.expect("Discarded the agent's changes to 1 file.")
	p.ssh("cat .mcp.json").prints("swapped")
}

func TestReviewPagesLetAMemberReadAndOnlyTheOwnerOrRootAct(t *testing.T) {
	t.Parallel()
	p, member := ownProject(t), newPerson(t)
	p.owner.agentuser(t, "share", p.name, string(member)).ok()
	p.atTerminal("echo one >work").ok()
	id := p.lastRun(p.owner)
	p.draft("fix").ssh("echo drafted >other").ok()

	b := openReview(t, member, "run", p.name, id)
	b.expect("added: work", "+one")
	b.wantTexts(".buttons button", "")
	b.visit("draft", p.name, "fix")
	b.expect("+drafted")
	b.wantTexts(".buttons button", "")
	order := func(b tab, action, shown, want string) {
		b.eval(fmt.Sprintf(`import("/store.js").then(({ call }) => call("review/act", { project: %q, draft: "fix", action: %q, shown: %q }))
			.then((result) => result.failure, (failure) => failure).then((failure) => (window.refusal = failure?.message))`, p.name, action, shown))
		eventually(t, action+": "+want, func() bool { return strings.Contains(b.eval("window.refusal"), want) })
		b.eval("window.refusal = null")
	}
	for _, action := range []string{"undo", "accept", "drop", "apply", "discard"} {
		order(b, action, "anything", "only the owner")
	}

	b = openReview(t, root, "draft", p.name, "fix")
	order(b, "apply", "", "does not name the content that was shown")
	order(b, "erase", "anything", "is not an action")
	b.press("Apply", "The draft")
	b.agree()
	b.expect("Applied 1 file.")
	p.sh("stat -c %U other").prints(string(p.owner))
}
