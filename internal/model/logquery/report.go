package logquery

import (
	"fmt"

	"agentuser/internal/model/journal"
)

// Report is the result of verifying one stream.
type Report struct {
	Stream journal.Stream `json:"stream"`
	// Lines is how many lines are intact and in order.
	Lines uint64 `json:"lines"`
	// Head is the last intact line, to compare with the system log.
	Head Anchor `json:"head"`
	// Faults are in the order of the log, and at most ten.
	Faults []Fault `json:"faults,omitempty"`
}

// Damage is what happened to a line.
type Damage string

// The kinds of damage.
const (
	Edited    Damage = "edited"
	Removed   Damage = "removed"
	Reordered Damage = "reordered"
	Inserted  Damage = "inserted"
	Truncated Damage = "truncated"
	Rewritten Damage = "rewritten" // the chain holds, but is not the one that an anchor vouches for
)

// Fault is one place where a chain is broken.
type Fault struct {
	Damage Damage `json:"damage"`
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"` // in File, from 1
	Seq    uint64 `json:"seq"`            // the entry that belongs there
	Detail string `json:"detail"`
}

func (f Fault) String() string {
	place := f.File
	if f.Line > 0 {
		place = fmt.Sprintf("%s:%d", f.File, f.Line)
	}
	return fmt.Sprintf("%s: %s: %s", place, f.Damage, f.Detail)
}
