// Package keeperapi is all that a keeper can be asked, and the client that the
// monitor and root's commands ask with.
package keeperapi

import (
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
)

// Protocol is the version of all that a monitor and a keeper of another release
// must agree on: this file, job.Plan, job.DiskProject, store.Session, and what a
// gateway says through a door. A field that an older keeper may safely ignore
// needs no new version. One that restricts a session does.
//
// A keeper starts its children from its own binary, so no other message needs a version.
const Protocol = 4

// The requests on a keeper's socket, which only root can reach. The monitor has
// decided who may make them. SIGTERM ends a keeper with all its sessions.
const (
	// Follow has Events until the keeper's process is gone. One monitor follows at
	// a time. Its argument asks the keeper to end as soon as it is idle.
	Follow control.Stream[bool, Event] = "follow"
	// Serve takes over a client's request, with its connection. Its one item says
	// that the request is listed, and it ends when the request does.
	Serve control.Stream[Handover, control.None] = "serve"
	// Hold keeps a copy of a door, so that the door outlasts the monitor.
	Hold control.Op[Door, control.None] = "hold"
	// Apply puts a plan's rules, secrets and limits in force in what is running.
	Apply  control.Op[job.Plan, control.None] = "apply"
	Look   control.Op[control.None, Status]   = "look"
	Stop   control.Op[Stopping, []string]     = "stop" // returns the sessions' ids
	Answer control.Op[Answering, bool]        = "answer"
	// Account brings the files of a session's report up to date. While its command runs, it
	// returns the pid from which all its processes descend.
	Account control.Op[string, int] = "account"
)

// RequestLimit holds a client's largest request and the largest plan.
const RequestLimit = 16 << 20

// Event is news for the monitor. It misses entries if it reads too slowly.
type Event struct {
	// Hello comes first, followed by each door that is held, with its descriptor.
	Hello *Hello
	Door  *Door
	Entry *journal.Entry
	// Questions comes whenever they or the sessions have changed.
	Questions *[]job.Question
}

// Hello says what a keeper is. Its form never changes.
type Hello struct {
	Protocol int
	UID      uint32 // the agent's
	Doors    int    // how many events follow for doors
}

// Door is an SSH client that has logged in.
type Door struct {
	ID          string
	Person      uint32
	Fingerprint string
	Draft       string
}

// Handover is a request that the monitor has authorized, and all that the keeper needs for it.
type Handover struct {
	control.Request
	Person uint32
	Human  string
	Door   *Door // if it came through one

	Project *record.Project
	Owner   people.User
	Plan    job.Plan
	// NoPlan says why nothing of the project can be entered or read now.
	NoPlan *hint.Failure
}

// Status says who has a session, a terminal or a door in a keeper's project.
type Status struct {
	IdleCPU   time.Duration // what its cgroup had used when it last had no session
	People    []uint32
	Questions []job.Question
}

// Stopping ends one Session, or those of some People, or else all. After all,
// the keeper ends as soon as it is idle.
type Stopping struct {
	Session string
	People  []uint32
	Why     string
	Human   string // if set, each stop is logged as theirs
}

// Answering answers a question or, with the ID 0, all of them.
type Answering struct {
	ID     uint64
	Reason netreason.Reason
}

// NoSuchSession is the same whether a session is absent or another's.
func NoSuchSession(id string) error {
	return hint.Errorf("none of your projects has a session %.40q", id).Next("See the sessions with: agentuser ps")
}

// TreeInUse refuses an undo.
func TreeInUse(project, session string) error {
	return hint.Errorf("session %s is open on the project's folder, and could change it during the undo", session).
		Next("End it first. See the sessions with `agentuser ps`, or end them all with: agentuser stop %s", project)
}
