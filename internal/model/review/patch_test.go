package review

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

func described(t *testing.T, before, after string) change.Change {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{"old": before, "new": after} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	top, err := tree.OpenPath(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer top.Close()
	c := change.Change{Old: change.Side{Kind: tree.File}, New: change.Side{Kind: tree.File}}
	describe(&c, top, top, "old", "new")
	return c
}

func TestManyScatteredEditsStaySmall(t *testing.T) {
	var before, after strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&before, "line %d\n}\n", i)
		if i%10 == 0 {
			fmt.Fprintf(&after, "edited %d\nadded\n}\n", i)
		} else {
			fmt.Fprintf(&after, "line %d\n}\n", i)
		}
	}
	if c := described(t, before.String(), after.String()); c.Insertions != 1000 || c.Deletions != 500 {
		t.Errorf("got +%d -%d", c.Insertions, c.Deletions)
	}
}

func TestPatches(t *testing.T) {
	large := strings.Repeat("x\n", change.MaxText)
	for _, c := range []struct{ name, before, after, want string }{
		{"no last line feed", "a\n", "a", "@@ -1,1 +1,1 @@\n-a\n+a\n\\ No newline at end of file\n"},
		{"CRLF", "a\r\nb\r\n", "a\r\nc\r\n", "@@ -1,2 +1,2 @@\n a\r\n-b\r\n+c\r\n"},
		{"Latin-1", "", "\xe9\n", "@@ -0,0 +1,1 @@\n+\\xe9\n"},
		{"UTF-16", "", "\xff\xfea\x00", "binary"},
		{"a change past the limit", large + "a", large + "b", "it is larger than 2 MiB"},
	} {
		got := described(t, c.before, c.after)
		if got.Binary {
			got.Patch += "binary"
		}
		if got.Patch+got.NoPatch != c.want {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}
