package review

import (
	"bytes"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/safetext"
	"agentuser/internal/sys/tree"
)

// describe says how the content of a change differs.
func describe(found *change.Change, oldTop, newTop change.Files, oldPath, newPath change.Path) {
	if found.Old.SHA256 != "" && found.Old.SHA256 == found.New.SHA256 {
		return
	}
	before, oldErr := content(oldTop, oldPath, found.Old)
	after, newErr := content(newTop, newPath, found.New)
	if found.Merged {
		after = found.Text
	}
	switch {
	case errors.Join(oldErr, newErr) != nil:
		found.NoPatch = "it changed while it was read"
	case len(before) <= change.MaxText && bytes.Equal(before, after):
	case bytes.IndexByte(before, 0) >= 0 || bytes.IndexByte(after, 0) >= 0:
		found.Binary = true
	case len(before) > change.MaxText || len(after) > change.MaxText:
		found.NoPatch = "it is larger than 2 MiB"
	default:
		// Go's own anchored diff: n log n for any input, and short for any number of edits.
		_, hunks, _ := strings.Cut(string(diff.Diff("a", before, "b", after)), "+++ b\n")
		for line := range strings.Lines(hunks) {
			switch line[0] {
			case '+':
				found.Insertions++
			case '-':
				found.Deletions++
			}
		}
		if found.Patch = hunks; !utf8.ValidString(hunks) {
			found.Patch = safetext.Block(hunks)
		}
	}
}

// content is a file's first change.MaxText+1 bytes, or a link's target.
func content(top change.Files, path change.Path, s change.Side) ([]byte, error) {
	if s.Kind != tree.File {
		return []byte(s.Target), nil
	}
	return change.ReadStart(top, path, change.MaxText+1)
}
