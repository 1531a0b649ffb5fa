package drafts_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"agentuser/internal/admin/drafts"
	"agentuser/internal/model/change"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/tree"
)

// overtaking lets the owner act once the writer has made its plan.
type overtaking struct {
	io.Reader
	after int
	act   func()
}

func (o *overtaking) Read(p []byte) (int, error) {
	n, err := o.Reader.Read(p)
	if o.after -= n; o.after < 0 && o.act != nil {
		o.act()
		o.act = nil
	}
	return n, err
}

func TestAnEditDuringTheApplyIsKept(t *testing.T) {
	for agent, owner := range map[string]string{
		"echo agent > z":   "echo owner > z",
		"rm z":             "echo owner > z",
		"echo agent > new": "echo owner > new",
		"echo agent > d/f": "mv d e; ln -s e d; echo owner > e/f",
	} {
		r := newRig(t)
		r.owner(`echo base > z; mkdir d; echo base > d/f`)
		r.agent(`head -c 1M /dev/zero > a; ` + agent)
		_, err := r.applyThrough(change.Choice{}, func(export *bytes.Buffer) io.Reader {
			return &overtaking{export, 500_000, func() { r.owner(owner) }}
		})
		if err == nil || !strings.Contains(err.Error(), "changed in the project during the apply") {
			t.Errorf("%s: %v", agent, err)
		}
		r.want(agent, r.owner(`grep -rhE 'owner|agent' .; ls -A | grep agentuser || true`), "owner")
	}
}

func TestTheDraftFollowsTheProjectAgainAfterAnApply(t *testing.T) {
	r := newRig(t)
	r.owner(`echo base > f; mkdir d; echo base > d/f; git init -qb main; git add -A; git commit -qm first`)
	r.agent(`echo agent > f; git mv d e; git commit -qam second`)
	r.want("fast-forward", r.apply().Forwarded, "main")
	r.owner(`echo owner > f; echo owner > e/f; git commit -qam third`)
	r.want("the draft", r.agent(`cat f e/f; git status --short; git log -1 --format=%s`), "owner\nowner\nthird")
	if _, found, err := r.store.Describe(r.name); err != nil || found.Unapplied {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestADraftSeesObjectsInAFolderThatItMadeFirst(t *testing.T) {
	r := newRig(t)
	r.owner(`git init -qb main`)
	id := r.owner(`echo later | git hash-object --stdin`)
	r.agent(`mkdir .git/objects/` + id[:2])
	r.owner(`echo later | git hash-object --stdin -w`)
	r.want("the owner's object", r.agent(`git cat-file blob `+id), "later")
}

func TestWhatWasAppliedInUseIsNotAppliedAgain(t *testing.T) {
	r := newRig(t)
	r.owner(`echo base > f; echo base > gone`)
	s := r.enter()
	defer s.leave()
	s.run(`echo agent > f; rm gone; mkdir d; echo agent > d/f`)
	r.apply()
	r.owner(`echo owner > f; echo owner > gone; rm -r d`)
	r.want("changes", r.changes(), "")
	s.run(`echo again > f`)
	r.want("changes", r.changes(), "modified f conflict")
}

func TestDiff(t *testing.T) {
	const repo = `git init -q; echo '*.o' > .gitignore; echo tracked > kept.o; git add -Af; git commit -qm x; `
	for _, c := range []struct{ name, base, edit, want string }{
		{"a touch is no change", `echo x > f`, `touch f; cp f g; mv g f`, ""},
		{"a renamed file", `echo x > f`, `mv f g`, "renamed g from f"},
		{"a renamed folder", `mkdir -p d/s; echo 1 > d/a; echo 2 > d/s/b; echo 3 > d/c; touch d/e`, `mv d n; echo more >> n/c`, "renamed n from d; renamed n/c from d/c"},
		{"empty folders", `mkdir a`, `rmdir a; mkdir b`, "deleted a; added b"},
		{"a folder that becomes a file", `mkdir a; echo 1 > a/f`, `rm -r a; echo 2 > a`, "modified a; deleted a/f"},
		{"what can run comes first", ``, `touch a; mkdir z; touch z/.envrc`, "added z/.envrc runs; added a"},
		{"also in a renamed folder", `mkdir d; echo 1 > d/.envrc`, `mv d e`, "renamed e/.envrc from d/.envrc runs; renamed e from d"},
		{"a bare repository", ``, `mkdir r; touch r/HEAD`, "added r/HEAD runs"},
		{"an ignored bare repository", repo + `git init -q --bare r.o`, `touch r.o/hooks/update r.o/refs/heads/config; git -C r.o config a.b c`, "modified r.o/config runs; added r.o/hooks/update runs"},
		{"hooks of no repository", `mkdir -p src/hooks`, `touch src/config src/hooks/use.js`, "added src/config; added src/hooks/use.js"},
		{"the mode of an ignored folder", repo + `mkdir -p m.o/bin`, `chmod 777 m.o/bin; mkdir -m 777 m.o/open; mkdir m.o/new; touch m.o/new/f`, "modified m.o/bin; added m.o/open"},
		{"a forged tree", repo, `echo more >> kept.o; at() { echo .git/objects/${1:0:2}/${1:2}; }
			cp -f $(at $(git ls-tree HEAD .gitignore | git mktree)) $(at $(git rev-parse HEAD^{tree}))`, "modified kept.o"},
		{"a nested repository", ``, `git init -q n`, "added n/.git left-out"},
		{"a named pipe", ``, `mkfifo p`, "added p left-out"},
		{"ignored files", repo, `touch a.o; mkdir d; touch d/b.o`, "added d"},
		{"a tracked file that matches", repo, `echo more >> kept.o`, "modified kept.o"},
		{"rules that hide themselves", repo + `touch f`, `mkdir d; echo '*' > d/.gitignore; touch d/x d/.envrc; echo f >> .gitignore; echo 1 > f`, "added d/.envrc runs; modified .gitignore; added d/.gitignore; modified f"},
		{"the draft's own excludes", repo, `echo x >> .git/info/exclude; touch x`, "added x"},
		{"hooks", repo, `touch .git/hooks/pre-commit; git config a.b c`, "modified .git/config runs left-out; added .git/hooks/pre-commit runs left-out"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			r.owner(c.base)
			r.agent(c.edit)
			r.want("changes", r.changes(), c.want)
		})
	}
}

func TestADamagedRepositoryCostsOnlyTheCommits(t *testing.T) {
	for _, damage := range []string{`rm -r .git`, `echo junk > .git/HEAD`, `rm -r .git; ln -s / .git`, `echo SECRET > .git/packed-refs; rm .git/refs/heads/*`} {
		r := newRig(t)
		r.owner(`touch a; git init -q; git add a; git commit -qm x`)
		r.agent(`echo 1 > f; ` + damage)
		outcome := r.apply()
		if notes := strings.Join(outcome.Notes, " "); !strings.Contains(notes, "No commits arrive") || strings.Contains(notes, "SECRET") {
			t.Errorf("%s: notes are %q", damage, notes)
		}
		r.want(damage, r.owner(`git status --short`), "?? f")
	}
}

func TestCommits(t *testing.T) {
	for _, c := range []struct{ name, agent, owner, branch, reason, status string }{
		{"uncommitted work stays so", `echo 2 > a; git commit -qam x; echo 3 > b`, ``, "agent/fix", "", " M b"},
		{"the owner's staged work stays so", `echo 2 > a; git commit -qam x`, `echo 3 > b; git add b`, "agent/fix", "", "M  b"},
		{"another branch", `git switch -qc topic; echo 2 > a; git commit -qam x`, ``, "agent/fix", "", ""},
		{"after a gc", `echo 2 > a; git commit -qam x; git gc -q`, ``, "agent/fix", "", ""},
		{"the owner has committed", `echo 2 > a; git commit -qam x`, `echo 3 > b; git commit -qam y`, "agent/fix", "commits that the draft lacks", " M a"},
		{"the owner has packed the refs", `echo 2 > a; git commit -qam x`, `git gc -q`, "agent/fix", "", ""},
		{"a detached HEAD", `echo 2 > a; git commit -qam x`, `git switch -q --detach`, "agent/fix", "no branch", " M a"},
		{"the owner has switched branches", `echo 2 > a; git commit -qam x`, `git switch -qc topic`, "agent/fix", "", ""},
		{"the owner has dropped a commit", `echo 2 > a; git commit -qam x`, `git reset -q --hard HEAD~`, "agent/fix", "has left", " M a"},
		{"no reflog", `echo 2 > a; git commit -qam x`, `rm -r .git/logs`, "agent/fix", "", ""},
		{"the branch has other work", `echo 2 > a; git commit -qam x`, `git branch agent/fix $(git commit-tree -m y HEAD^{tree})`, "agent/fix-2", "", ""},
		{"a protected file only in a commit", `touch .envrc; git add .envrc; git commit -qm x; rm .envrc`, ``, "agent/fix", ".envrc", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			r.owner(`echo 1 > a; echo 1 > b; git init -qb main; git add -A; git commit -qm first; git commit -qm second --allow-empty`)
			tip := r.agent(c.agent + `; git rev-parse HEAD`)
			r.owner(c.owner)
			outcome := r.apply()
			r.want("branch", outcome.Branch, c.branch)
			r.want("its commit", r.owner(`git fsck --strict --no-dangling; git rev-parse `+c.branch), tip)
			if forwarded := r.owner(`git rev-parse HEAD`) == tip; forwarded != (c.reason == "") || !strings.Contains(outcome.NotForwarded, c.reason) {
				t.Errorf("forwarded: %v, %+v", forwarded, outcome)
			}
			r.want("status", r.owner(`git status --short`), c.status)
		})
	}
}

func TestTheFirstCommitOfARepositoryArrives(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		r := newRig(t)
		r.owner(`git init -qb main --object-format=` + format)
		r.agent(`echo 1 > a; git add a; git commit -qm first`)
		r.apply()
		r.want(format, r.owner(`git status --short; git log --format=%s`), "first")
	}
}

func TestCommitsThatDoNotArriveAreNamed(t *testing.T) {
	r := newRig(t)
	r.owner(`touch a; git init -qb main; git add a; git commit -qm first; git branch old`)
	r.agent(`git switch -qc side; git commit -q --allow-empty -m x; git switch -q main; echo 1 > a; git stash -q`)
	r.want("notes", fmt.Sprint(r.apply().Notes), "[Only the commits that the draft has checked out arrive, not those of: side, stash.]")
	r.want("the draft keeps them", r.agent(`git log -1 --format=%s side; git stash list | wc -l`), "x\n1")
}

func TestCommitsInASubmoduleAreNamedAndItsFilesArrive(t *testing.T) {
	r := newRig(t)
	r.owner(`git init -q; git init -q lib; git -C lib commit -q --allow-empty -m first; git submodule -q add ./lib; git submodule -q absorbgitdirs; git commit -qm first`)
	r.agent(`cd lib; touch f; git add f; git commit -qm second; cd ..; git commit -qam bump`)
	if notes := fmt.Sprint(r.apply().Notes); !strings.Contains(notes, `If "lib" has any`) {
		t.Errorf("the notes are %s", notes)
	}
	r.want("the submodule", r.owner(`git -C lib status --short`), "?? f")
}

func TestAMalformedCommitIsRefused(t *testing.T) {
	r := newRig(t)
	r.owner(`git init -q; git commit -q --allow-empty -m first`)
	r.agent(`touch f; blob=$(git hash-object -w f); tree=$(printf '100644 blob %s\t.GIT\n' $blob | git mktree); git update-ref HEAD $(git commit-tree -p HEAD -m x $tree)`)
	_, err := r.applyThrough(change.Choice{}, func(export *bytes.Buffer) io.Reader { return export })
	if err == nil || !strings.Contains(err.Error(), "hasDotgit") {
		t.Errorf("got %v", err)
	}
	r.want("the project", r.owner(`ls; git branch --list 'agent/*'; find .git/objects -name '*pack-*' -o -name 'tmp_*'`), "")
}

func TestTagsThatStayAreNamed(t *testing.T) {
	r := newRig(t)
	r.owner(`git init -q; git commit -q --allow-empty -m first; git tag old`)
	r.agent(`git tag v1; git tag -am two v2`)
	r.want("notes", fmt.Sprint(r.apply().Notes), "[Tags stay in the draft: v1, v2.]")
}

func TestCommitsAreNotStoredThroughALink(t *testing.T) {
	for _, place := range []string{"objects", "objects/pack", "refs", "refs/heads", "logs", "logs/HEAD", "logs/refs/heads", "index"} {
		r := newRig(t)
		outside := r.tempDir()
		r.owner(`touch a; git init -q; git add a; git commit -qm first`)
		r.agent(`echo 1 > a; git commit -qam second`)
		r.owner(fmt.Sprintf(`mv .git/%[1]s %[2]s/moved; ln -s %[2]s/moved .git/%[1]s`, place, outside))
		before := r.snapshot(outside)
		_, err := r.applyThrough(change.Choice{}, func(export *bytes.Buffer) io.Reader { return export })
		if err == nil || !strings.Contains(err.Error(), place+`" is a link`) {
			t.Errorf("%s: got %v", place, err)
		}
		r.sameTree(place, before, outside)
		r.owner(fmt.Sprintf(`rm .git/%[1]s; mv %[2]s/moved .git/%[1]s`, place, outside))
		r.want("without the link", r.apply().Branch, "agent/fix")
	}
}

func TestHooksOfABareRepositoryNeedAConfirmation(t *testing.T) {
	r := newRig(t)
	r.owner(`git init -q; git commit -q --allow-empty -m first; git init -q --bare remote.git`)
	r.agent(`echo x > remote.git/hooks/update; git add -f remote.git/hooks/update; git commit -qm hook`)
	if outcome := r.try(change.Choice{}); outcome.Done || len(outcome.Unconfirmed) != 1 {
		t.Errorf("got %+v", outcome)
	}
	r.agent(`rm remote.git/hooks/update`)
	if reason := r.apply().NotForwarded; !strings.Contains(reason, "remote.git/hooks/update") {
		t.Errorf("with the hook only in a commit: %q", reason)
	}
}

func TestAConfirmationIsForOneContent(t *testing.T) {
	r := newRig(t)
	r.agent(`echo one > .envrc`)
	token := r.try(change.Choice{}).Unconfirmed[0].Token()
	r.agent(`echo two > .envrc`)
	outcome := r.try(change.Choice{Confirmed: []string{token}})
	if outcome.Done || !r.try(change.Choice{Confirmed: []string{outcome.Unconfirmed[0].Token()}}).Done {
		t.Errorf("got %+v", outcome)
	}
}

// The writer gets exports that no honest reader sends.
func TestTheWriterTrustsNoExport(t *testing.T) {
	file := change.Side{Kind: tree.File, Mode: 0o644, Size: 4}
	extent := func(start, length uint64) string {
		return string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, start), length))
	}
	for name, c := range map[string]struct {
		changes []change.Change
		written bool
	}{
		"an honest one":      {[]change.Change{{Path: "evil", New: file}}, true},
		"above the project":  {[]change.Change{{Path: "../outside/evil", New: file}}, false},
		"an absolute path":   {[]change.Change{{Path: "/evil", New: file}}, false},
		"through a link":     {[]change.Change{{Path: "out/evil", New: file}}, false},
		"through a new link": {[]change.Change{{Path: "new", New: change.Side{Kind: tree.Link, Target: "../outside"}}, {Path: "new/evil", New: file}}, false},
		"a hook":             {[]change.Change{{Path: ".git/hooks/evil", New: file}}, false},
		"a hidden file":      {[]change.Change{{Path: "hidden/evil", New: file}}, false},
		"a protected file":   {[]change.Change{{Path: ".husky/evil", New: file}}, false},
		"a bare one's hook":  {[]change.Change{{Path: "bare/hooks/evil", New: file}}, false},
		"setuid":             {[]change.Change{{Path: "evil", New: change.Side{Kind: tree.File, Mode: 0o4755, Size: 4}}}, false},
		"a wrong size":       {[]change.Change{{Path: "evil", New: change.Side{Kind: tree.File, Size: 3}}}, false},
	} {
		r := newRig(t)
		top := r.dir
		r.owner(`mkdir -p outside p/.git/hooks p/hidden p/.husky p/bare/hooks; touch p/bare/HEAD; ln -s ../outside p/out`)
		r.dir += "/p"
		r.record.Dir = r.dir
		r.agent(`true`)
		r.rules.Hide = []change.Path{"hidden"}
		_, err := r.applyThrough(change.Choice{}, func(export *bytes.Buffer) io.Reader {
			export.Reset()
			e, err := change.NewExporter(export, change.Report{Changes: c.changes})
			r.must(err)
			part, err := e.Next()
			r.must(err)
			_, err = io.WriteString(part, extent(0, 4)+"evil"+extent(4, 0))
			r.must(errors.Join(err, e.Close()))
			return export
		})
		if written := r.sh(top, `find . -name evil`) != ""; written != c.written {
			t.Errorf("%s: written is %v (%v)", name, written, err)
		}
	}
}

func TestStore(t *testing.T) {
	r := newRig(t)
	r.must(drafts.Probe(nil))
	s := r.enter()
	s.run(`for i in $(seq 30); do d=$(printf %0200d 0); mkdir $d; cd $d; done; touch deep`)
	if err := r.store.Discard(r.name); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("discarding a draft in use: %v", err)
	}
	s.leave()
	if got := r.changes(); !strings.HasSuffix(got, "left-out") {
		t.Errorf("a path beyond the limit: %.80s", got)
	}

	marker := layout.Drafts(r.project) + "/fix/format"
	r.must(errors.Join(os.Remove(marker), os.Symlink("2", marker)))
	if _, err := r.mount(r.name, nil); err == nil || !strings.Contains(err.Error(), "has format 2") {
		t.Errorf("entering a later release's draft: %v", err)
	}
	if _, err := r.mount("../fix", nil); err == nil || !strings.Contains(err.Error(), "not a valid name") {
		t.Errorf("entering by a bad name: %v", err)
	}

	r.must(r.store.Discard(r.name))
	if err := r.store.Discard(r.name); !errors.Is(err, drafts.ErrNotFound) {
		t.Errorf("discarding twice: %v", err)
	}
	r.want("what is left", r.sh(layout.Drafts(r.project), `ls -A`), "")
}
