package drafts_test

import (
	"encoding/json"
	"testing"

	"agentuser/internal/agent/reader"
	"agentuser/internal/model/api"
	"agentuser/internal/model/draftjob"
)

const repositories = `git init -qb main; echo 1 > a; git init -q nested; git -C nested commit -q --allow-empty -m first
	git init -q sub; git -C sub commit -q --allow-empty -m first; git submodule -q add ./sub; git submodule -q absorbgitdirs
	echo nested > .gitignore; git add -A; git commit -qm first`

func TestTheOwnersLocksDoNotReachADraft(t *testing.T) {
	r := newRig(t)
	r.owner(repositories)
	const locks = `{.git,.git/modules/sub,nested/.git}/{index,HEAD,packed-refs,config,refs/heads/{main,master}}.lock`
	r.owner(`touch ` + locks)
	s := r.enter()
	defer s.leave()
	r.owner(`rm ` + locks + `; touch ` + locks)
	s.run(`for repo in . sub nested; do (cd $repo; touch n; git add n; git commit -qm n; git pack-refs --all; git config a.b c); done`)
}

func TestGitInADraftDoesNotSeeWhatTheOwnersDoesMeanwhile(t *testing.T) {
	r := newRig(t)
	r.owner(repositories)
	const state = `git for-each-ref; git symbolic-ref HEAD; git ls-files -s; git stash list; git -C sub rev-parse HEAD; git fsck --no-dangling`
	s := r.enter()
	before := s.run(state)
	r.owner(`git switch -qc topic; touch b; git add b; git commit -qm b; git tag v1; echo 2 > a; git stash -q; git -C sub commit -q --allow-empty -m x; git gc -q`)
	r.agent(`true`) // another session makes the overlay look again
	r.want("in the open session", s.run(state), before)
	s.run(`touch .gitignore; git status >/dev/null`)
	s.leave()
	r.want("with no work of its own, it follows", r.agent(state), r.owner(state))

	own := r.agent(`git rm -q --cached a; ` + state)
	r.owner(`git commit -q --allow-empty -m later`)
	r.want("with something staged, it does not", r.agent(state), own)
	if report := r.diff(); report.Commits.Count+len(report.Notes) > 0 {
		t.Errorf("the owner's commits are taken for the draft's: %+v", report)
	}
}

func TestTheOwnersSettingsAreNotShownAsTheDrafts(t *testing.T) {
	r := newRig(t)
	r.owner(repositories)
	r.agent(`git commit -q --allow-empty -m x`)
	r.owner(`git config a.b c; git commit -q --amend -m amended`)
	r.want("changes", r.changes(), "")
}

func TestADraftWithTheOnlyCopyOfACommitIsKnownAfterAnApply(t *testing.T) {
	const aside = `git switch -qc topic; git commit -q --allow-empty -m s; git switch -q main; `
	for script, want := range map[string]string{
		`git commit -q --allow-empty -m x; git status >/dev/null`: "",
		aside:               "topic",
		aside + `git gc -q`: "topic",
		aside + `git tag v1 topic; git branch -qD topic`:                        "the tag v1",
		`echo 2 > a; git stash -q`:                                              "stash",
		`git notes add -m note`:                                                 "notes/commits",
		`git -C sub commit -q --allow-empty -m x; git commit -qam bump`:         "the submodule sub",
		`git -C nested commit -q --allow-empty -m x`:                            "the repository nested",
		`mkdir d; git init -q d/new; git -C d/new commit -q --allow-empty -m x`: "the repository d/new",
	} {
		r := newRig(t)
		r.owner(repositories)
		r.agent(`touch m; ` + script)
		r.apply()
		v := r.view()
		var count api.DraftCount
		r.must(json.Unmarshal(r.read(v, reader.Query{Task: draftjob.ReadCount}).Bytes(), &count))
		v.Close()
		r.want(script, count.OnlyHere, want)
		if _, found, err := r.store.Describe(r.name); err != nil || found.Unapplied != (want != "") {
			t.Errorf("%s: got %+v, %v", script, found, err)
		}
	}
}

func TestWhatAnApplyDoesNotBringOverStaysInTheDraft(t *testing.T) {
	for _, c := range []struct{ agent, owner, look, want string }{
		{`echo staged > a; git add a; echo 3 > a`, ``, `git show :a`, "staged"},
		{`git commit -q --allow-empty -m wip; git branch wip; git reset -q --hard HEAD~`, ``, `git log -1 --format=%s wip`, "wip"},
		{`git branch z $(git commit-tree -m z HEAD^{tree})`, `git branch -qD a-old; git reflog expire --expire=now --all; git gc -q --prune=now`, `git log -1 --format=%s z`, "z"},
	} {
		r := newRig(t)
		r.owner(repositories + `; git branch a-old $(git commit-tree -m old HEAD^{tree})`)
		r.agent(c.agent)
		r.owner(c.owner)
		r.want("the branch that is moved", r.apply().Forwarded, "")
		r.want(c.agent, r.agent(c.look), c.want)
	}
}

func TestADraftSeesTheOwnersObjectsAfterItsOwnGC(t *testing.T) {
	r := newRig(t)
	r.owner(`git init -qb main; seq 600 | split -l 1 -a 3; git add -A; git commit -qm first`)
	r.agent(`git commit -q --allow-empty -m second; git gc -q`)
	r.apply()
	r.owner(`seq 600 700 | split -l 1; git add -A; git commit -qm third`)
	r.want("the draft", r.agent(`git fsck --no-dangling; git log -1 --format=%s`), "third")
}
