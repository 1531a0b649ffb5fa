package drafts_test

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"agentuser/internal/model/change"
)

// check runs a property with a fixed seed, unless the command line says otherwise.
func check(t *testing.T, property func(*rapid.T)) {
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range map[string]string{"rapid.seed": "5", "rapid.checks": "40", "rapid.nofailfile": "true"} {
		if !given[name] {
			if err := flag.Set(name, value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, property)
}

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
				e.must(os.WriteFile(at+"~", text, 0o644))
				if err = os.Rename(at+"~", at); err != nil {
					e.must(os.Remove(at + "~"))
				}
			case op == "mkdir", op == "refill":
				if op == "refill" {
					e.must(os.RemoveAll(at))
				}
				if err = os.Mkdir(at, 0o755); err == nil {
					err = os.WriteFile(at+"/a", text, 0o644)
				}
			case op == "remove":
				err = os.RemoveAll(at)
			case op == "rename":
				err = os.Rename(at, filepath.Join(dir, other))
			case op == "link":
				e.must(os.RemoveAll(at))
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
	check(t, func(t *rapid.T) {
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

// Whatever the two sides do in whatever order, no file that the owner writes
// after the draft has touched it is lost, and a refused apply changes nothing.
func TestApplyNeverLosesWhatTheOwnerWrote(t *testing.T) {
	check(t, func(t *rapid.T) {
		r := newRig(t)
		(&editor{rig: r, t: t, who: "base"}).edit(rapid.IntRange(5, 25).Draw(t, "initial edits"), r.dir)
		agent, owner := &editor{rig: r, t: t, who: "agent"}, &editor{rig: r, t: t, who: "owner"}
		s := r.enter()
		agent.edit(rapid.IntRange(1, 10).Draw(t, "agent's edits"), s.at)
		during := rapid.Bool().Draw(t, "during the session")
		if !during {
			s.leave()
		}
		owner.edit(rapid.IntRange(1, 6).Draw(t, "owner's edits"), r.dir)
		if during {
			s.leave()
		}

		before := r.snapshot(r.dir)
		if !r.try(change.Choice{}).Done {
			r.sameTree("the project after a refusal", before, r.dir)
			if outcome := r.try(change.Choice{SkipConflicts: true}); !outcome.Done {
				t.Fatalf("%+v", outcome)
			}
		}
		after := r.snapshot(r.dir)
		for path, entry := range before {
			if strings.Contains(entry, "owner") && after[path] != entry {
				t.Fatalf("%q was %q, and is %q", path, entry, after[path])
			}
		}
	})
}
