package job

import (
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
)

// WriteLog writes the log for the monitor or for one keeper, whose pid it is told.
// Its files are the log's folder and a connection, on which it answers each LogOrder
// until that is closed. What it asks for is a connection to the system log.
const WriteLog child.Job[int, control.None] = "log"

// MaxLogMessage holds the largest change of a policy, with every byte escaped.
const MaxLogMessage = 32 << 20

// LogOrder is a message to the log writer. It has an Entry, Refusals or Record.
type LogOrder struct {
	Stream journal.Stream

	Entry *journal.Entry `json:",omitempty"`
	// Decision completes the Entry, and counts towards the Refusals of Sessions.
	Decision *Decision `json:",omitempty"`
	Sessions []string  `json:",omitempty"`

	// Refusals asks what a session has been refused since it last asked.
	Refusals string `json:",omitempty"`
	// Record asks for the files that let a session's Console record it.
	Record string `json:",omitempty"`
}

// LogReply answers a LogOrder.
type LogReply struct {
	Failure  *hint.Failure   `json:",omitempty"`
	Logged   []journal.Entry `json:",omitempty"` // the Entry, clipped as in the log
	Refusals []string        `json:",omitempty"` // for the person, and not yet escaped
}
