package logchain

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"testing"

	"agentuser/internal/model/journal"
	"agentuser/internal/model/logfile"
	"agentuser/internal/model/logquery"

	"pgregory.net/rapid"
)

func changeLines(t *testing.T, path string, change func([][]byte) [][]byte) {
	t.Helper()
	rewrite(t, path, func(data []byte) []byte { return bytes.Join(change(slices.Collect(bytes.Lines(data))), nil) })
}

// resealed returns a line with other content, and a hash that fits it.
func resealed(line []byte) []byte {
	var e journal.Entry
	_ = json.Unmarshal(line, &e)
	e.Human = "ben"
	line, _, _ = logfile.Seal(e, e.Seq-1, e.Prev)
	return line
}

func TestVerifyNamesTheFirstDamagedLine(t *testing.T) {
	replace := func(from, to string) func([][]byte) [][]byte {
		return func(l [][]byte) [][]byte { l[2] = bytes.Replace(l[2], []byte(from), []byte(to), 1); return l }
	}
	for name, c := range map[string]struct {
		change func([][]byte) [][]byte
		damage logquery.Damage
		line   int
	}{
		"word edited":        {replace("ann", "ben"), logquery.Edited, 3},
		"number edited":      {replace(`"seq":3`, `"seq":9`), logquery.Edited, 3},
		"space added":        {replace(`,"kind"`, `, "kind"`), logquery.Edited, 3},
		"garbled":            {replace(`{`, ``), logquery.Edited, 3},
		"overlong":           {replace(`ann`, string(make([]byte, 3*journal.MaxLine))), logquery.Edited, 3},
		"resealed":           {func(l [][]byte) [][]byte { l[2] = resealed(l[2]); return l }, logquery.Edited, 4},
		"last resealed":      {func(l [][]byte) [][]byte { l[5] = resealed(l[5]); return l }, logquery.Edited, 6},
		"first removed":      {func(l [][]byte) [][]byte { return l[1:] }, logquery.Removed, 1},
		"two removed":        {func(l [][]byte) [][]byte { return slices.Delete(l, 2, 4) }, logquery.Removed, 3},
		"neighbours swapped": {func(l [][]byte) [][]byte { l[2], l[3] = l[3], l[2]; return l }, logquery.Reordered, 3},
		"far ones swapped":   {func(l [][]byte) [][]byte { l[1], l[4] = l[4], l[1]; return l }, logquery.Reordered, 2},
		"repeated":           {func(l [][]byte) [][]byte { return slices.Insert(l, 3, l[1]) }, logquery.Inserted, 4},
		"forged":             {func(l [][]byte) [][]byte { return slices.Insert(l, 3, []byte("{}\n")) }, logquery.Inserted, 4},
		"last removed":       {func(l [][]byte) [][]byte { return l[:5] }, logquery.Truncated, 6},
		"cut inside a line":  {func(l [][]byte) [][]byte { return append(l[:4], l[4][:20]) }, logquery.Truncated, 5},
		"emptied":            {func([][]byte) [][]byte { return nil }, logquery.Truncated, 1},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJournal(t)
			fill(t, j, 6)
			wantIntact(t, j, 6)
			path := paths{j.dir, myproj}.segment(1)
			changeLines(t, path, c.change)
			faults := verify(t, j).Faults
			if len(faults) != 1 || faults[0].Damage != c.damage || faults[0].Line != c.line || faults[0].File != shown(path) {
				t.Errorf("got %v, want only %s at line %d", faults, c.damage, c.line)
			}
			fill(t, j, 2)
			if faults := verify(t, j).Faults; len(faults) == 0 || faults[0].Line < c.line || faults[0].Line > c.line+1 {
				t.Errorf("later writes hid the damage: %v", faults)
			}
			if last := read(t, j, admin, logquery.Query{Last: 1}); last[0].Seq != 8 {
				t.Errorf("the log went on with %+v", last)
			}
		})
	}
}

func TestVerifyFindsAnyChangedByte(t *testing.T) {
	j := newJournal(t)
	fill(t, j, 40)
	rapid.Check(t, func(rt *rapid.T) {
		path := paths{j.dir, myproj}.segment(rapid.IntRange(1, 3).Draw(rt, "segment"))
		data, _ := os.ReadFile(path)
		defer func() { must(t, os.WriteFile(path, data, 0o600)) }()
		at := rapid.IntRange(0, len(data)-2).Draw(rt, "offset")
		changed := bytes.Clone(data)
		changed[at] ^= rapid.ByteMin(1).Draw(rt, "bits")
		must(t, os.WriteFile(path, changed, 0o600))
		line := bytes.Count(data[:at], []byte("\n")) + 1
		if faults := verify(t, j).Faults; len(faults) == 0 || faults[0].File != shown(path) || faults[0].Line != line {
			rt.Fatalf("line %d of %s was changed, but: %v", line, path, faults)
		}
	})
}

func TestVerifyMissesNoFile(t *testing.T) {
	for name, c := range map[string]struct {
		path   func(paths) string
		damage logquery.Damage
	}{
		"middle": {func(f paths) string { return f.segment(2) }, logquery.Removed},
		"newest": {func(f paths) string { return f.segment(3) }, logquery.Truncated},
		"head":   {paths.headPath, logquery.Removed},
	} {
		j := newJournal(t)
		fill(t, j, 40)
		must(t, os.Remove(c.path(paths{j.dir, myproj})))
		if faults := verify(t, j).Faults; len(faults) != 1 || faults[0].Damage != c.damage {
			t.Errorf("without the %s file: %v", name, faults)
		}
	}
}

func TestLostHeadIsRebuiltWithANote(t *testing.T) {
	j := newJournal(t)
	fill(t, j, 40)
	must(t, os.Remove(paths{j.dir, myproj}.headPath()))
	fill(t, j, 1)
	wantIntact(t, j, 42)
	if notes := read(t, j, admin, logquery.Query{Kinds: []journal.Kind{journal.Log}}); len(notes) != 1 || notes[0].Seq != 41 {
		t.Errorf("notes: %+v", notes)
	}
}

func TestHeadFromTheSystemLogExposesARewrittenChain(t *testing.T) {
	honest := newJournal(t)
	fill(t, honest, 5)
	head := verify(t, honest).Head.String()
	fill(t, honest, 1)
	longer, shorter := newJournal(t), newJournal(t)
	fill(t, longer, 6)
	fill(t, shorter, 4)
	for j, want := range map[testLog][]logquery.Damage{honest: nil, longer: {logquery.Rewritten}, shorter: {logquery.Truncated}} {
		reports, err := verifyAs(t.Context(), j, admin, "myproj", head)
		must(t, err)
		if !slices.EqualFunc(reports[0].Faults, want, func(f logquery.Fault, d logquery.Damage) bool { return f.Damage == d }) {
			t.Errorf("got %v, want %v", reports[0].Faults, want)
		}
	}
	if _, err := verifyAs(t.Context(), honest, admin, "myproj", "5:abc"); err == nil {
		t.Error("accepted half a hash")
	}
}
