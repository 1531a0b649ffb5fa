package change

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	"agentuser/internal/model/api"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/tree"
)

// Limits on one comparison.
const (
	// MaxChanges is how many changed entries a draft may have.
	MaxChanges = 500_000
	// MaxPathBytes is how long their paths may be together.
	MaxPathBytes = 64 << 20
	// MaxReport is the most bytes of JSON in a Report.
	MaxReport = draftjob.MaxReport
)

// Mode is nine permission bits, written in octal.
type Mode uint32

// MarshalText implements encoding.TextMarshaler.
func (m Mode) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%03o", uint32(m)), nil }

// UnmarshalText refuses the setuid, setgid and sticky bits.
func (m *Mode) UnmarshalText(text []byte) error {
	bits, err := strconv.ParseUint(string(text), 8, 9)
	*m = Mode(bits)
	return err
}

// Side is what the project or the draft has at a path. The zero value is nothing.
type Side struct {
	Kind   tree.Kind `json:"kind"`
	Mode   Mode      `json:"mode"`
	Size   int64     `json:"size,omitempty"`   // a file's
	Target Path      `json:"target,omitempty"` // a link's
	SHA256 string    `json:"sha256,omitempty"` // a file's, where it was needed
}

// Status says what became of a path.
type Status string

// The statuses. Only a diff has Renamed: an apply deletes and adds.
const (
	Added    Status = "added"
	Modified Status = "modified"
	Deleted  Status = "deleted"
	Renamed  Status = "renamed"
)

// Change is one difference between a project (Old) and a draft (New). All its
// text comes from a sandbox.
type Change struct {
	Path   Path   `json:"path"`
	Status Status `json:"status"`
	From   Path   `json:"from,omitempty"`
	Old    Side   `json:"old,omitzero"`
	New    Side   `json:"new,omitzero"`

	// Runs marks what is protected, or can run on the owner's side.
	Runs    bool `json:"runs,omitempty"`
	Ignored bool `json:"ignored,omitempty"` // by git
	// Tracked marks a file that the project lacks although git knows it.
	Tracked bool `json:"tracked,omitempty"`
	// Conflict says why applying this could undo something of the owner's.
	Conflict string `json:"conflict,omitempty"`
	// LeftOut says why this is never applied.
	LeftOut string `json:"left_out,omitempty"`

	// Merged says that the project has changed the file too, in other places.
	Merged bool `json:"merged,omitempty"`

	// Text is the draft's content, if it may have to be merged. Source is where the
	// project has the very file, in a folder that the draft has renamed. No diff has these.
	Text    []byte `json:"text,omitempty"`
	HasText bool   `json:"has_text,omitempty"`
	Source  Path   `json:"source,omitempty"`
	// Version tells apart the states of the files whose checksums are not known. Only a pinned draft has it.
	Version string `json:"version,omitempty"`

	// The rest is filled in only for a diff.
	Files      int    `json:"files,omitempty"` // that moved, unchanged, with a renamed folder
	Binary     bool   `json:"binary,omitempty"`
	NoPatch    string `json:"no_patch,omitempty"` // why text is not shown
	Patch      string `json:"patch,omitempty"`    // unified hunks; bytes that are not UTF-8 are escaped
	Insertions int    `json:"insertions,omitempty"`
	Deletions  int    `json:"deletions,omitempty"`
}

// IsFile reports whether either side is something other than a folder.
func (c Change) IsFile() bool {
	is := func(s Side) bool { return s.Kind != tree.Folder && s.Kind != tree.Absent }
	return is(c.Old) || is(c.New)
}

// StatusOf is that of a path that had one kind and has another.
func StatusOf(old, now tree.Kind) Status {
	switch {
	case old == tree.Absent:
		return Added
	case now == tree.Absent:
		return Deleted
	}
	return Modified
}

// Token stands for exactly this change, so that a confirmation does not carry
// over to content that an agent has written since.
func (c Change) Token() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %#v", c.Path, c.New)))
}

// Commit is one of a draft's commits.
type Commit struct {
	ID      string `json:"id"`
	Author  string `json:"author"`
	Subject string `json:"subject"`
}

// Commits are those that a draft has checked out and the project's HEAD lacks.
type Commits struct {
	Tip    string   `json:"tip"`
	Count  int      `json:"count"`
	Newest []Commit `json:"newest"`
}

// Fold counts the git-ignored files at or beneath a path.
type Fold struct {
	Path  Path  `json:"path"`
	Files int   `json:"files"`
	Size  int64 `json:"size"`
}

// Report is how a draft differs from its project, or a project from a checkpoint.
// In a diff, the changes that
// can run on the owner's side come first. Otherwise a folder precedes its content.
type Report struct {
	Changes []Change `json:"changes"`
	Ignored []Fold   `json:"ignored,omitempty"`
	Commits Commits  `json:"commits,omitzero"`
	Notes   []string `json:"notes,omitempty"`
	// IgnoredDeletions are the project's git-ignored files that an apply would delete.
	IgnoredDeletions []Fold `json:"ignored_deletions,omitempty"`
	// Digest, and for a draft Count, answer a query with Pin.
	Digest string         `json:"digest,omitempty"`
	Count  api.DraftCount `json:"count,omitzero"`

	// The rest is for a comparison with a checkpoint.
	Checkpoint *api.Checkpoint `json:"checkpoint,omitempty"`
	// Git has what differs in repositories, but for their hooks and settings.
	Git Sample `json:"git,omitzero"`
	// LeftOut is what was not compared, and what an undo does not touch.
	LeftOut Sample `json:"left_out,omitzero"`
}

// Differs reports whether r has any difference.
func (r Report) Differs() bool {
	return len(r.Changes)+len(r.Ignored)+r.Commits.Count+r.Git.Count > 0
}

// IgnoredFiles is how many files are folded.
func (r Report) IgnoredFiles() (files int) {
	for _, fold := range r.Ignored {
		files += fold.Files
	}
	return files
}

// Select returns the changes at or beneath paths, with the folders that those
// need. No paths means all. Changes must have each folder before its content.
func Select(changes []Change, paths []Path) []Change {
	if len(paths) == 0 {
		return changes
	}
	chosen, needed := Set{}, Set{}
	for _, path := range paths {
		chosen[path] = true
	}
	for _, c := range changes {
		if chosen.Covers(c.Path) {
			needed.AddParents(c.Path)
		}
	}
	var selected []Change
	for _, c := range changes {
		if chosen.Covers(c.Path) || (needed[c.Path] && c.New.Kind == tree.Folder) {
			selected = append(selected, c)
		}
	}
	return selected
}
