package drafts_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"agentuser/internal/admin/drafts"
	"agentuser/internal/model/change"
	"agentuser/internal/model/job"
	"agentuser/internal/root/draft"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/layout"
)

// play takes steps that are the owner's (O), a whole session's (A), or inside one session (a).
func (r *rig) play(steps []string) {
	var open *session
	for _, step := range steps {
		switch script := step[2:]; step[0] {
		case 'O':
			r.owner(script)
		case 'A':
			r.agent(script)
		default:
			if open == nil {
				open = new(r.enter())
			}
			open.run(script)
		}
	}
	if open != nil {
		open.leave()
	}
}

func TestConflicts(t *testing.T) {
	const base = `echo base > f; mkdir d old; echo base > d/f; echo other > old/f`
	for _, c := range []struct {
		name     string
		steps    []string
		conflict string
	}{
		{"both edit", []string{"A echo agent > f", "O echo owner > f"}, "f"},
		{"the owner restores the time", []string{"A echo agent > f", "O cp -p f g; echo mine > f; touch -r g f"}, "f"},
		{"the owner edits between two saves", []string{"A sed -i s/base/one/ f", "O echo owner > f", "A sed -i s/one/two/ f"}, "f"},
		{"the owner edits after the agent has read", []string{"a cat f", "O echo owner > f", "a echo agent > f"}, "f"},
		{"both create", []string{"A echo agent > new", "O echo owner > new"}, "new"},
		{"the agent deletes", []string{"A rm f", "O echo owner > f"}, "f"},
		{"the owner deletes", []string{"A echo agent > f", "O rm f"}, "f"},
		{"the owner deletes a tracked file during the session", []string{"O git init -q; git add -A; git commit -qm x", "a sed -i s/base/one/ f", "O rm f"}, "f"},
		{"the owner adds to a deleted folder", []string{"A rm -r d", "O echo owner > d/new"}, "d/new"},
		{"the agent deletes the folder of an old edit", []string{"A echo agent > d/f", "O echo owner > d/f", "A rm -r d"}, "d/f"},
		{"the owner swaps a folder", []string{"A echo agent > d/f", "O mv d gone; mv old d; touch d/x"}, "d/f"},
		{"the owner swaps a folder during the session", []string{"a echo agent > d/f", "O mv d gone; mv old d"}, "d/f"},
		{"the owner moves a folder into a deleted one", []string{"A rm -r d", "O mv old d/"}, "d/old d/old/f"},
		{"the owner swaps a folder for a link", []string{"A echo agent > d/new", "O rm -r d; ln -s old d"}, "d"},
		{"both change a folder's mode", []string{"A chmod 750 d", "O chmod 700 d"}, "d"},

		{"the owner moves a folder to a name that the draft makes", []string{"a mkdir n; echo agent > n/f", "O mv old n; touch n/x; rm n/x"}, "n/f"},
		{"both rename a folder", []string{"a mv d n; echo agent > n/f", "O mv d n; touch n/x; rm n/x"}, "n/f"},
		{"the owner edits in a folder that the draft renames", []string{"A mv d n", "O echo owner > d/f"}, "d/f"},
		{"the owner deletes an untracked file during the session", []string{"a sed -i s/base/one/ f", "O rm f"}, "f"},
		{"both change a file's mode", []string{"A chmod 700 f", "O chmod 600 f"}, "f"},
		{"the owner only touches", []string{"A echo agent > f; rm d/f", "O touch f d/f"}, ""},
		{"the owner changes and changes back", []string{"a echo agent > f", "O echo other > f; rm f; echo base > f"}, ""},
		{"the owner moves a folder away and back", []string{"A echo agent > d/f", "O mv d e; mv e d"}, ""},
		{"a later run renames the folder of an edit", []string{"A echo agent > d/f", "O echo later > d/g", "A mv d n"}, ""},
		{"the agent only touches", []string{"A touch f", "O echo owner > f"}, ""},
		{"different files", []string{"A echo agent > f", "O echo owner > d/f; touch new"}, ""},
		{"the same edit", []string{"A echo same > f", "O echo same > f"}, ""},
		{"the owner edits before the session that does", []string{"A echo agent > d/f", "O echo owner > f", "A echo agent >> f"}, ""},
		{"both make a folder", []string{"A mkdir new; touch new/a", "O mkdir new; touch new/b"}, ""},
		{"the owner changes the mode of a folder with an edit", []string{"A echo agent > d/f", "O chmod 700 d"}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			r.owner(base)
			r.play(c.steps)
			before, outcome := r.snapshot(r.dir), r.try(change.Choice{})
			var got []string
			for _, conflict := range outcome.Conflicts.Changes {
				got = append(got, string(conflict.Path))
			}
			r.want("conflicts", strings.Join(got, " "), c.conflict)
			if c.conflict != "" {
				r.sameTree("the project", before, r.dir)
			}
		})
		// Without the base, as in a draft of release 97d3fbf, more may conflict. Nothing of the owner's may go.
		t.Run(c.name+", base unknown", func(t *testing.T) {
			r := newRig(t)
			r.owner(base)
			r.play(c.steps)
			r.forgetBases()
			before := r.snapshot(r.dir)
			r.try(change.Choice{SkipConflicts: true})
			after := r.snapshot(r.dir)
			for path, entry := range before {
				if (strings.Contains(entry, "owner") || strings.Contains(entry, "mine") || strings.Contains(entry, "other")) && !strings.HasPrefix(after[path], entry) {
					t.Errorf("%q was %q, and is %q", path, entry, after[path])
				}
			}
		})
	}
}

func TestADraftWithoutABaseAppliesWhereTheProjectIsUntouched(t *testing.T) {
	r := newRig(t)
	r.owner(`mkdir d old; echo base | tee f gone d/f d/g old/f`)
	r.agent(`echo agent | tee f d/f d/g new; rm gone; mv old moved`)
	r.forgetBases()
	r.owner(`echo owner > other`)
	r.apply("d/f")
	r.apply()
	r.want("the project", r.owner(`grep -r . | sort | xargs`), "d/f:agent d/g:agent f:agent moved/f:base new:agent other:owner")
}

func TestMerges(t *testing.T) {
	for _, c := range []struct {
		name  string
		steps []string
		diff  string
		want  string
	}{
		{"different places", []string{"A sed -i s/9/agent/ f", "O sed -i s/1/owner/ f"}, "modified f merged", "644 owner 2 3 4 5 6 7 8 agent"},
		{"during the session", []string{"a sed -i s/9/agent/ f", "O sed -i s/1/owner/ f"}, "modified f merged", "644 owner 2 3 4 5 6 7 8 agent"},
		{"the agent has seen the owner's edit", []string{"a true", "O sed -i s/1/owner/ f", "a sed -i s/9/agent/ f", "O sed -i s/5/more/ f"}, "modified f merged", "644 owner 2 3 4 more 6 7 8 agent"},
		{"each run has its base", []string{"A touch g", "O sed -i s/8/owner/ f", "A sed -i s/9/agent/ f"}, "modified f; added g", "644 1 2 3 4 5 6 7 owner agent"},
		{"the owner's mode", []string{"A sed -i s/9/agent/ f", "O chmod 600 f"}, "modified f", "600 1 2 3 4 5 6 7 8 agent"},
		{"the agent's mode", []string{"A chmod 755 f", "O sed -i s/1/owner/ f"}, "modified f merged", "755 owner 2 3 4 5 6 7 8 9"},
		{"the owner has made the same change, and more", []string{"A sed -i s/9/same/ f", "O sed -i 's/9/same/; s/1/owner/' f"}, "", "644 owner 2 3 4 5 6 7 8 same"},
		{"neighbouring lines", []string{"A sed -i s/2/agent/ f", "O sed -i s/1/owner/ f"}, "modified f conflict", "644 owner 2 3 4 5 6 7 8 9"},
		{"binary", []string{`A sed -i 's/9/\x00/' f`, "O sed -i s/1/owner/ f"}, "modified f conflict", "644 owner 2 3 4 5 6 7 8 9"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			r.owner(`seq 9 > f`)
			r.play(c.steps)
			r.want("the diff", r.changes(), c.diff)
			if merged := r.try(change.Choice{SkipConflicts: true}).Merged.Count; (merged == 1) != strings.HasSuffix(c.diff, "merged") {
				t.Errorf("%d files were merged", merged)
			}
			r.want("the file", r.owner(`echo $(stat -c %a f) $(cat f)`), c.want)
			if !strings.HasSuffix(c.diff, "conflict") {
				r.want("the draft afterwards", r.agent(`echo $(stat -c %a f) $(cat f)`), c.want)
			}
		})
	}
}

func TestADraftInUseMergesAgainAfterAnApply(t *testing.T) {
	r := newRig(t)
	r.owner(`seq 9 > f`)
	s := r.enter()
	defer s.leave()
	s.run(`sed -i s/9/first/ f`)
	r.apply()
	r.owner(`sed -i s/1/owner/ f`)
	s.run(`sed -i s/first/second/ f`)
	r.apply()
	r.want("the file", r.owner(`xargs < f`), "owner 2 3 4 5 6 7 8 second")
	s.run(`sed -i s/second/third/ f`)
	r.apply()
	r.want("the file", r.owner(`xargs < f`), "owner 2 3 4 5 6 7 8 third")
}

// Neither kind of file is in a saved state, so only its identity can prove it.
func TestLargeAndRebuildableFilesAreReplacedOnlyIfUntouched(t *testing.T) {
	r := newRig(t)
	r.store.Checkpoints.Checkpoints.MaxFile = 10
	r.owner(`mkdir node_modules; seq 100 | tee big edited node_modules/a node_modules/edited`)
	r.agent(`echo agent | tee big edited node_modules/a node_modules/edited`)
	r.owner(`for f in edited node_modules/edited; do cp -p $f ref; echo X 1<> $f; touch -r ref $f; rm ref; done`)
	r.want("the diff", r.changes(), "modified big; modified edited conflict; modified node_modules/a; modified node_modules/edited conflict")
	saved := r.try(change.Choice{SkipConflicts: true}).Checkpoint
	_, _, err := r.store.Checkpoints.Undo(t.Context(), r.json(change.CheckpointQuery{ID: saved}))
	r.must(err)
	r.want("the large file after an undo", r.owner(`wc -l < big`), "100")
}

func TestABaseThatIsSavedLateSpeaksOnlyForWhatIsOlder(t *testing.T) {
	r := newRig(t)
	r.record.Entries = 1_000_000
	r.owner(`mkdir d old; seq 9 | tee early late d/f old/f`)
	drafts.AwaitTick()
	lowers := r.lowers()
	defer lowers.Close()
	r.must(r.store.Enter(t.Context(), job.DraftStep{Scope: r.store.Checkpoints.Scope, Draft: r.name}, lowers, func(namespace *os.File, _ job.Entered) error {
		at, detach := r.attach((&draft.Overlay{Dir: layout.Drafts(r.project) + "/" + r.name, Namespace: namespace}).Clone(draft.Tree, "merged", detached.Options{}))
		defer detach()
		r.sh(at, `sed -i s/9/agent/ early late d/f`)
		r.owner(`echo owner > late; mv d gone; mv old d`)
		return namespace.Close()
	}))
	r.owner(`sed -i s/1/owner/ early`)
	r.want("the diff", r.changes(), "modified d/f conflict; modified early merged; modified late conflict")
}

func TestDeletionsOfIgnoredFilesAreNamedAndNeedAConfirmation(t *testing.T) {
	r := newRig(t)
	r.owner(`git init -q; printf 'data\n*.local\nnode_modules\nout\n' > .gitignore; git add -A; git commit -qm x
		mkdir -p data node_modules out/a out/b; touch data/dev.sqlite settings.local node_modules/x out/{a,b}/{1..9}`)
	r.agent(`git clean -qfdx; touch new`)
	const named = "[{settings.local 1 0} {data/dev.sqlite 1 0} {out 18 0}]"
	r.want("in the diff", fmt.Sprint(r.diff().IgnoredDeletions), named)
	refused := r.try(change.Choice{})
	if r.want("in the refusal", fmt.Sprint(refused.IgnoredDeletions), named); refused.Done || !refused.AskDeletions {
		t.Fatalf("%+v", refused)
	}
	r.try(change.Choice{KeepIgnored: true})
	r.want("what is kept", r.owner(`echo * data/*`), "data new out settings.local data/dev.sqlite")
	r.owner(`touch late.local`)
	r.agent(`rm late.local`)
	if r.try(change.Choice{Confirmed: []string{change.DeletionsToken(refused.IgnoredDeletions)}}).Done {
		t.Error("a confirmation held for more than it named")
	}
	r.try(change.Choice{ConfirmAll: true})
	r.want("what is left", r.owner(`echo *`), "new")
}
