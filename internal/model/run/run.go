// Package run describes what one session did. All text in it may come from a
// sandbox, and is not escaped.
package run

import (
	"cmp"
	"time"
)

// Wish names a session. Without an ID it is the caller's last, in Project if that is set.
type Wish struct {
	ID      string `json:"id,omitempty"`
	Project string `json:"project,omitempty"`
}

// Run is a session that is going on, or has ended.
type Run struct {
	ID      string    `json:"id"`
	Project string    `json:"project"`
	Draft   string    `json:"draft,omitempty"`
	Human   string    `json:"human"`
	Command string    `json:"command"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	Running bool      `json:"running"`
	// Status is nil while the command runs, and if its end is not in the log. Reason says
	// what ended it, if it did not end by itself.
	Status *int   `json:"status"`
	Reason string `json:"reason,omitempty"`
	Usage  *Usage `json:"usage,omitempty"`
	// Beside names sessions that were open at the same time, with the same files and network.
	// What they did there cannot be told from what this one did.
	Beside []string `json:"beside,omitempty"`

	// Checkpoint is the state before the session, if that is still kept.
	Checkpoint string `json:"checkpoint,omitempty"`
	// Changes is nil if they are not known, and NoChanges then says why.
	Changes   *Changes `json:"changes"`
	NoChanges string   `json:"no_changes,omitempty"`
	// Risky are the changed files that can run on the owner's side.
	Risky []Risk `json:"risky"`
	// Waiting are the protected files whose changes wait for `accept`.
	Waiting []string `json:"waiting"`

	Network
	// Output is the last lines that it showed, as plain text, if they were kept.
	Output []string `json:"output"`
	// Replay says that `replay` can show its output.
	Replay bool `json:"replay"`
}

// Usage is what a session's processes have used.
type Usage struct {
	CPUSeconds float64 `json:"cpu_seconds"`
	// PeakMemory is that of its largest process, in bytes.
	PeakMemory int64 `json:"peak_memory"`
}

// Changes is how the project, or the draft, differed at the session's end from what it was at its start.
type Changes struct {
	// The totals leave out what git ignores, which Ignored counts.
	Added      int `json:"added"`
	Modified   int `json:"modified"`
	Renamed    int `json:"renamed"`
	Deleted    int `json:"deleted"`
	Ignored    int `json:"ignored"`
	Insertions int `json:"insertions"`
	Deletions  int `json:"deletions"`
	// Files may be fewer than the totals say. They include deleted files that git ignores.
	Files []File `json:"files"`
	// Commits are the newest first, and may be fewer than CommitCount.
	Commits     []Commit `json:"commits"`
	CommitCount int      `json:"commit_count"`
	// WholeDraft says that the session's draft was older than the session, and that its earlier work is included.
	WholeDraft bool `json:"whole_draft,omitempty"`
	// Incomplete says that there were too many changes to count.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Fate is what became of a file.
type Fate string

// The fates.
const (
	Added    Fate = "added"
	Modified Fate = "modified"
	Renamed  Fate = "renamed"
	Deleted  Fate = "deleted"
)

// File is one changed file or link.
type File struct {
	Path       string `json:"path"`
	From       string `json:"from,omitempty"`
	Fate       Fate   `json:"fate"`
	Ignored    bool   `json:"ignored,omitempty"`
	Insertions int    `json:"insertions"`
	Deletions  int    `json:"deletions"`
	// Runs marks what is protected, or can run on the owner's side.
	Runs bool `json:"runs,omitempty"`
}

// Commit is one that the session made.
type Commit struct {
	ID      string `json:"id"`
	Branch  string `json:"branch,omitempty"` // a local one that has it
	Subject string `json:"subject"`
}

// Risk is a file that can run on the owner's side.
type Risk struct {
	Path string `json:"path"`
	// What says what happened to it, as a phrase.
	What string `json:"what"`
}

// MostSentFirst is the order in which a run's hosts are listed.
func MostSentFirst(a, b Host) int { return cmp.Compare(b.Sent, a.Sent) }

// Network is what the filter saw.
type Network struct {
	Hosts    []Host    `json:"hosts"`
	Refusals []Refusal `json:"refusals"`
	Pushes   []Push    `json:"pushes"`
	// Incomplete says that one of these lists was cut short.
	Incomplete bool `json:"network_incomplete,omitempty"`
}

// Host is a destination that was reached.
type Host struct {
	Host        string `json:"host"`
	Port        uint16 `json:"port"`
	Connections int    `json:"connections"`
	Sent        int64  `json:"sent"`
	Received    int64  `json:"received"`
}

// Refusal is a connection, a request, a push or a command that was refused.
type Refusal struct {
	// What names it, as "pypi.org:443" or a command line does.
	What string `json:"what"`
	// Reason is the log's word, and Why a phrase for people.
	Reason string `json:"reason"`
	Why    string `json:"why"`
	Count  int    `json:"count"`
	// Remedy is the command that would allow it, if the owner has one.
	Remedy string `json:"remedy,omitempty"`
}

// Push is one ref that the filter let a push send on. Old is empty if it is created, and New if it is deleted.
type Push struct {
	Repository string `json:"repository"` // host and path
	Ref        string `json:"ref"`
	Old        string `json:"old,omitempty"`
	New        string `json:"new,omitempty"`
}
