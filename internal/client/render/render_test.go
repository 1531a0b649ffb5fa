package render

import (
	"strings"
	"testing"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

func TestModesHideOnlyWhatAnACLAdds(t *testing.T) {
	for _, c := range []struct {
		before, after change.Mode
		want          string
	}{
		{0o664, 0o664, "100644 100644"},
		{0o664, 0o775, "100644 100755"},
		{0o664, 0o600, "100664 100600"},
		{0o664, 0o777, "100664 100777"},
		{0o600, 0o755, "100600 100755"},
	} {
		before, after := modes(change.Change{Old: change.Side{Kind: tree.File, Mode: c.before}, New: change.Side{Kind: tree.File, Mode: c.after}})
		if got := before + " " + after; got != c.want {
			t.Errorf("%o to %o: got %s", c.before, c.after, got)
		}
	}
}

func FuzzNoTextSteersTheTerminal(f *testing.F) {
	f.Add("\x1b[2J\r\n\n\u009b\u202e\xff", -5)
	f.Fuzz(func(t *testing.T, text string, n int) {
		path := change.Path(text)
		r := change.Report{
			Changes: []change.Change{
				{Path: path, From: path, Status: change.Renamed, Runs: true, Conflict: text, Patch: text, Insertions: n, New: change.Side{Kind: tree.Link, Target: path}},
				{Path: path, Status: change.Status(text), LeftOut: text, NoPatch: text},
			},
			Ignored: []change.Fold{{Path: path}},
			Commits: change.Commits{Count: 1, Newest: []change.Commit{{ID: text, Author: text, Subject: text}}},
			Notes:   []string{text},
		}
		for _, stat := range []bool{false, true} {
			var out strings.Builder
			if err := Write(&out, r, Options{Stat: stat}); err != nil || strings.ContainsAny(out.String(), "\x1b\r\u009b\u202e\ufffd") && !strings.Contains(text, "\ufffd") {
				t.Errorf("got %q, %v", out.String(), err)
			}
		}
	})
}
