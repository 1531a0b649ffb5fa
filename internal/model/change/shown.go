package change

import (
	"crypto/sha256"
	"fmt"

	"agentuser/internal/sys/hint"
)

// A person who has read a diff agrees to that diff and no other. So a query with Pin gets a
// Report with a Digest, and an apply, a discard or an undo can name that as Shown. The
// process that acts works the digest out again, and does nothing if it differs.

// ErrChanged means that a request names content which is no longer there. Nothing was done.
var ErrChanged = hint.Coded("changed-since-shown", "has changed since it was shown")

// DraftChanged is ErrChanged for a draft. done is "applied" or "discarded".
func DraftChanged(project, draft, done string) error {
	return hint.Errorf("nothing was %s: the draft %s, or the project beneath it, %w", done, draft, ErrChanged).
		Next("Look again with: agentuser draft diff %s %s", project, draft)
}

// Unstable is the reason for not showing a file that is being written.
const Unstable = "it changed while it was read"

// DigestOfDraft stands for all that an apply of r would bring over. Of side branches and nested
// repositories, which only a discard concerns, it has just the names, as the question does. r must be a pinned report as it is exported, without renames and folds.
func (r Report) DigestOfDraft() string {
	hash := sha256.New()
	for _, c := range r.Changes {
		if c.New.Size > MaxText {
			c.New.SHA256 = "" // only an export has it
		}
		_, _ = fmt.Fprintf(hash, "%q %#v %#v %t %t %q %q\n", c.Path, c.Old, c.New, c.Runs, c.Ignored, c.LeftOut, c.Version)
	}
	_, _ = fmt.Fprintf(hash, "%q %d %q", r.Commits.Tip, r.Commits.Count, r.Count.OnlyHere)
	return fmt.Sprintf("%x", hash.Sum(nil))
}
