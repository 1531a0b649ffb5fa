// Package monitorapi is what the child that answers a command asks of the monitor in turn.
package monitorapi

import (
	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
)

// The requests. Only root may make them.
const (
	// Log adds an entry to the log, and shows it to those who watch.
	Log control.Op[Logging, control.None] = "log"
	// Refresh puts a project's plan in force in its running sessions.
	Refresh control.Op[string, control.None] = "refresh"
	// Await returns once every request that was authorized before has reached the
	// project's keeper, and a keeper that has ended has been cleared up after.
	Await control.Op[string, control.None] = "await"
	// KeysChanged drops the clients whose keys are gone, and returns the address for keys, if any.
	KeysChanged control.Op[control.None, string] = "keys-changed"
	// Subscribe has the News for one person's watch.
	Subscribe control.Stream[Subscription, News] = "subscribe"
)

// Logging is an entry and its stream.
type Logging struct {
	Stream journal.Stream
	Entry  journal.Entry
}

// Subscription says whose entries to send, and whose questions may wait while it lasts.
type Subscription struct {
	control.Watching
	Person people.User
}

// News is an Entry or else, first and whenever they or the sessions have changed, the open Questions by project.
type News struct {
	Entry     *journal.Entry
	Questions map[string][]job.Question
}

// ErrNotWaiting is the answer to an answer that comes too late, or from an outsider.
var ErrNotWaiting = hint.Errorf("that connection is no longer waiting").Next("It asks again when the program retries.")

// ErrCannotListen is the failure of a KeysChanged that has done all the rest.
var ErrCannotListen = hint.Coded("cannot-listen", "keys are registered, but the gateway cannot listen")
