package drafts_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"agentuser/internal/model/change"
	"agentuser/tests/property"
)

// Few names make edits meet. Half the paths are drawn from those that exist.
func drawPath(t *rapid.T, existing map[string]string) string {
	name := rapid.SampledFrom([]string{"a", "b", "c d", "\xff\n"})
	if len(existing) == 0 {
		return name.Draw(t, "name")
	}
	path := rapid.SampledFrom(slices.Sorted(maps.Keys(existing))).Draw(t, "path")
	switch rapid.IntRange(0, 3).Draw(t, "where") {
	case 0:
		return filepath.Join(filepath.Dir(path), name.Draw(t, "name"))
	case 1:
		if existing[path][0] == 'd' {
			return filepath.Join(path, name.Draw(t, "name"))
		}
	}
	return path
}

// editor makes the same random edits in several folders. Each text is new.
type editor struct {
	*rig
	t     *rapid.T
	who   string
	count int
}

func (e *editor) edit(times int, dirs ...string) {
	for range times {
		existing := e.snapshot(dirs[0])
		path, other := drawPath(e.t, existing), drawPath(e.t, existing)
		isLink := strings.HasPrefix(existing[path], "L")
		e.count++
		text := fmt.Appendf(nil, "%s %d\n", e.who, e.count)
		op := rapid.SampledFrom([]string{"write", "save", "mkdir", "mkdir", "remove", "rename", "rename", "link", "chmod", "refill"}).Draw(e.t, "op")
		mode := rapid.SampledFrom([]os.FileMode{0o755, 0o700, 0o555, 0o640}).Draw(e.t, "mode")
		var results []bool
		for _, dir := range dirs {
			at := filepath.Join(dir, path)
			var err error
			switch {
			case op == "write" && !isLink:
				err = os.WriteFile(at, text, 0o644)
			case op == "chmod" && !isLink:
				err = os.Chmod(at, mode)
			case op == "save":
				if err = errors.Join(os.WriteFile(at+"~", text, 0o644), os.Rename(at+"~", at)); err != nil {
					_ = os.Remove(at + "~") // unless it was never made
				}
			case op == "mkdir", op == "refill":
				if op == "refill" {
					_ = os.RemoveAll(at) // the next step reports it
				}
				if err = os.Mkdir(at, 0o755); err == nil {
					err = os.WriteFile(at+"/a", text, 0o644)
				}
			case op == "remove":
				err = os.RemoveAll(at)
			case op == "rename":
				err = os.Rename(at, filepath.Join(dir, other))
			case op == "link":
				_ = os.RemoveAll(at) // the next step reports it
				err = os.Symlink("/nowhere/"+string(text), at)
			}
			results = append(results, err == nil)
		}
		e.t.Logf("%s: %s %q %q %o: %v", e.who, op, path, other, mode, results)
		if len(slices.Compact(results)) != 1 {
			e.t.Fatalf("the edit worked in only one place")
		}
	}
}

func (r *rig) sameTree(what string, want map[string]string, dir string) {
	r.t.Helper()
	if diff := cmp.Diff(want, r.snapshot(dir)); diff != "" {
		r.t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// Rounds of edits and applies, of which some are partial, cut short or made
// while the draft is in use.
func TestApplyGivesTheSameTreeAsDirectEdits(t *testing.T) {
	property.Check(t, 30, func(t *rapid.T) {
		r := newRig(t)
		direct := r.tempDir()
		e := &editor{rig: r, t: t, who: "agent"}
		e.edit(rapid.IntRange(0, 25).Draw(t, "initial edits"), direct, r.dir)
		s := r.enter()
		defer func() { s.leave() }()
		for range rapid.IntRange(1, 3).Draw(t, "rounds") {
			before := r.snapshot(r.dir)
			e.edit(rapid.IntRange(1, 12).Draw(t, "edits"), direct, s.at)
			r.sameTree("the project before the apply", before, r.dir)
			inUse := rapid.Bool().Draw(t, "in use")
			if !inUse {
				s.leave()
				s.leave = func() {}
			}
			want := r.snapshot(direct)
			switch rapid.SampledFrom([]string{"", "part", "cut"}).Draw(t, "first") {
			case "part":
				if changes := r.diff().Changes; len(changes) > 0 {
					c := rapid.SampledFrom(changes).Draw(t, "change")
					if c.From != "" && rapid.Bool().Draw(t, "old name") {
						c.Path = c.From
					}
					r.apply(c.Path)
				}
			case "cut":
				lost := rapid.IntRange(1, 700).Draw(t, "bytes lost")
				_, err := r.applyThrough(change.Choice{}, func(export *bytes.Buffer) io.Reader { return io.LimitReader(export, int64(export.Len()-lost)) })
				t.Logf("cut short: %v", err)
			}
			r.apply()
			r.sameTree("the project after the apply", want, r.dir)
			r.want("the diff after the apply", r.changes(), "")
			if !inUse {
				s = r.enter()
			}
			r.sameTree("the draft after the apply", want, s.at)
		}
	})
}

// script runs a random command, which may fail. Each line that it writes is new.
func (e *editor) script(dir string) {
	e.count++
	command := rapid.SampledFrom([]string{
		`sed -i 'LINE i TEXT' text`, `sed -i 'LINE i TEXT' text`, `sed -i LINE d text`, `echo TEXT >> x.local`, `mkdir -p data; echo TEXT > data/LINE `,
		`git add -A`, `git add -A; git commit -qm TEXT`, `git add -A; git commit -qm TEXT`, `git commit -q --amend -am TEXT`,
		`git stash -q`, `git stash pop -q`, `git reset -q --hard`, `git reset -q --hard HEAD~`, `git clean -qfdx`,
		`git switch -qc bLINE `, `git switch -q main`, `git mv text b`, `git gc -q`, `touch text .envrc`,
	}).Draw(e.t, "command")
	command = strings.NewReplacer("TEXT", fmt.Sprint(e.who, "-", e.count), "LINE ", fmt.Sprint(rapid.IntRange(1, 30).Draw(e.t, "line"))).Replace(command)
	e.t.Logf("%s: %s: %s", e.who, command, e.sh(dir, "{ "+command+"; } 2>&1 || true"))
}

func (e *editor) work(dir string) {
	for range rapid.IntRange(0, 5).Draw(e.t, e.who+"'s steps") {
		if rapid.Bool().Draw(e.t, "a command") {
			e.script(dir)
		} else {
			e.edit(1, dir)
		}
	}
}

// Both sides edit, rename and use git, in turns. Whatever the apply's flags, all
// that the owner has written since the draft began stays where it is, and so do the
// owner's commits, stashes and staged work. A refused apply changes no file, and
// an undo brings back what any other has replaced.
func TestApplyNeverLosesWhatTheOwnerWrote(t *testing.T) {
	property.Check(t, 40, func(t *rapid.T) {
		r := newRig(t)
		(&editor{rig: r, t: t, who: "base"}).edit(rapid.IntRange(3, 15).Draw(t, "initial edits"), r.dir)
		r.owner(`seq 30 > text; printf '*.local\ndata\n' > .gitignore; echo base > x.local; git init -qb main; git add -A; git commit -qm first; git commit -qm second --allow-empty`)
		agent, owner := &editor{rig: r, t: t, who: "agent"}, &editor{rig: r, t: t, who: "owner"}
		s := r.enter()
		for range rapid.IntRange(1, 3).Draw(t, "turns") {
			agent.work(s.at)
			owner.work(r.dir)
		}
		if rapid.Bool().Draw(t, "in use") {
			defer s.leave()
		} else {
			s.leave()
			owner.work(r.dir)
		}
		choice := change.Choice{ConfirmAll: true}
		switch rapid.IntRange(0, 7).Draw(t, "flags") {
		case 0:
			choice.ConfirmAll = false
		case 1:
			choice.OnlyCommits = true
		case 2:
			choice.SkipIgnored = true
		case 3:
			choice.SkipProtected = true
		case 4:
			choice.KeepIgnored = true
		case 5:
			if changes := r.diff().Changes; len(changes) > 0 {
				choice.Paths = []change.Path{rapid.SampledFrom(changes).Draw(t, "path").Path}
			}
		}
		for _, choice.SkipConflicts = range []bool{false, true} {
			if r.applyLosingNothing(choice) {
				break
			}
		}
	})
}

func (r *rig) applyLosingNothing(choice change.Choice) (done bool) {
	const history = `git rev-list --all --reflog`
	before, commits := r.snapshot(r.dir), r.owner(history)
	staged := strings.Fields(r.owner(`git diff --cached --raw --no-abbrev --no-renames --diff-filter=d | cut -d' ' -f4`))
	outcome := r.try(choice)
	if !outcome.Done {
		r.sameTree("the project after a refusal", before, r.dir)
	}
	after, kept := r.snapshot(r.dir), r.owner(`git fsck --no-dangling; git ls-files -s; `+history)
	for path, entry := range before {
		for _, word := range regexp.MustCompile(`owner.\d+\n`).FindAllString(entry, -1) {
			if !strings.Contains(after[path], word) {
				r.t.Fatalf("%q was %q, and is %q", path, entry, after[path])
			}
		}
	}
	for _, id := range append(strings.Fields(commits), staged...) {
		if !strings.Contains(kept, id) {
			r.t.Fatalf("git has lost %s", id)
		}
	}
	if outcome.Checkpoint != "" {
		_, _, err := r.store.Checkpoints.Undo(context.Background(), r.json(change.CheckpointQuery{ID: outcome.Checkpoint}))
		r.must(err)
		r.sameTree("the project after an undo", before, r.dir)
		r.owner(`git fsck --no-dangling`)
	}
	return outcome.Done
}
