package api

import (
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
)

// Requests for watching live.
const (
	// Watch never ends by itself. Its first events are the sessions and the
	// open questions. While a project's owner or root watches it with
	// Answering set, unknown hosts wait for an Answer in the mode `ask`.
	Watch  control.Stream[control.Watching, Event] = control.WatchOp
	Answer control.Op[Answering, control.None]     = control.AnswerOp
)

// Event has exactly one field set. A watcher that reads too slowly misses
// entries, but always gets the latest Sessions and Questions.
type Event struct {
	// Entry is what is being logged: a network decision, a session's start.
	Entry *journal.Entry `json:"entry,omitempty"`
	// Sessions and Questions each replace the whole earlier list.
	Sessions  *[]control.SessionInfo `json:"sessions,omitempty"`
	Questions *[]Question            `json:"questions,omitempty"`
}

// Question is a connection that waits for the owner.
type Question struct {
	ID      uint64    `json:"id"`
	Project string    `json:"project"`
	Draft   string    `json:"draft,omitempty"`
	Host    string    `json:"host"`
	Port    uint16    `json:"port"`
	Asked   time.Time `json:"asked"`
	// Mine says whether this watcher may answer.
	Mine bool `json:"mine"`
}

// Choice is an answer to a Question.
type Choice string

// The answers.
const (
	Once   Choice = "once"
	Always Choice = "always" // also adds the host to the policy
	No     Choice = "no"
)

// Answering answers one Question.
type Answering struct {
	ID     uint64 `json:"id"`
	Choice Choice `json:"choice"`
}
