package control

import "agentuser/internal/root/journal"

// Requests about the log and the recordings. They answer only with what the
// caller may see.
const (
	ReadLog   Stream[journal.Query, journal.Entry] = "read-log"
	VerifyLog Stream[Verification, journal.Report] = "verify-log"
	// Recording takes a session's id, and returns a descriptor to read it from.
	Recording Op[string, None] = "recording"
)

// Verification asks for the check of one project's log, or of all.
type Verification struct {
	Project string `json:"project,omitempty"`
	// Head, if set, is a head from the system log that the chain must hold.
	Head string `json:"head,omitempty"`
}
