package logquery

import (
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
)

// Requests about the log. They answer only with what the caller may see.
const (
	Read   control.Stream[Query, journal.Entry] = control.ReadLogOp
	Verify control.Stream[Verification, Report] = control.VerifyLogOp
)

// Verification asks for the check of one project's log, or of all.
type Verification struct {
	Project string `json:"project,omitempty"`
	// Head, if set, is a head from the system log that the chain must hold.
	Head string `json:"head,omitempty"`
}
