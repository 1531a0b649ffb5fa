package review

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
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
	case errors.Join(oldErr, newErr) != nil, !found.Merged && !isContentOf(found.New, after):
		found.NoPatch = change.Unstable
	case len(before) <= change.MaxText && bytes.Equal(before, after):
	case bytes.IndexByte(before, 0) >= 0 || bytes.IndexByte(after, 0) >= 0:
		found.Binary = true
	case len(before) > change.MaxText || len(after) > change.MaxText:
		found.NoPatch = "it is larger than 2 MiB"
	default:
		if Patch(found, before, after); !utf8.ValidString(found.Patch) {
			found.Patch = safetext.Block(found.Patch)
		}
	}
}

// Patch gives a change the hunks that lead from one text to another, and counts their lines.
func Patch(c *change.Change, before, after []byte) {
	// Go's own anchored diff: n log n for any input, and short for any number of edits.
	_, c.Patch, _ = strings.Cut(string(diff.Diff("a", before, "b", after)), "+++ b\n")
	for line := range strings.Lines(c.Patch) {
		switch line[0] {
		case '+':
			c.Insertions++
		case '-':
			c.Deletions++
		}
	}
}

// isContentOf keeps a patch from showing other text than a side's checksum stands for.
func isContentOf(s change.Side, text []byte) bool {
	return s.SHA256 == "" || s.Size > change.MaxText || s.SHA256 == fmt.Sprintf("%x", sha256.Sum256(text))
}

// content is a file's first change.MaxText+1 bytes, or a link's target.
func content(top change.Files, path change.Path, s change.Side) ([]byte, error) {
	if s.Kind != tree.File {
		return []byte(s.Target), nil
	}
	return change.ReadStart(top, path, change.MaxText+1)
}
