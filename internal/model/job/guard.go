package job

import (
	"encoding/json"

	"agentuser/internal/model/control"
	"agentuser/internal/model/cover"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/wire"
)

const (
	// Guard plans and renews the covers of one project's sessions. It is sent a
	// GuardConfig for each, with a connection on which it makes GuardRequests.
	Guard child.Service[control.None] = "guard"
	// DraftRules returns the change.Rules of a project.
	DraftRules child.Job[GuardConfig, json.RawMessage] = "rules"
)

// GuardConfig describes one session.
type GuardConfig struct {
	Project *record.Project
	Owner   people.User
	// Hide and Protect are the policy's lists: clean paths, relative to the project.
	Hide, Protect []string
	// Write lists the real paths of the policy's other writable folders.
	Write []wire.Text
	// HideOnly is for a draft, whose writes do not reach the project.
	HideOnly bool
	// Path holds the patterns for the start of PATH.
	Path      []string
	Variables Variables
}

// Variables are what a session's environment is made from.
type Variables struct {
	Draft  string
	Client []string // NAME=value
	Plan   map[string]string
}

// GuardRequest is a message from the guard. Covers and SetAside get a GuardReply.
type GuardRequest struct {
	// Covers is all that the session should have now. The first one also has the
	// command's environment, or else the Failure that forbids the session.
	Covers  *[]Cover
	Env     []wire.Text
	Failure *hint.Failure
	// SetAside comes with a git directory, whose commondir is to be renamed.
	SetAside bool
	// Log is for the project's log, and may follow Summary.
	Log *GuardNotice
	// Summary holds lines for the person, and answers GuardReply.End.
	Summary *[]string
}

// Cover is a cover.Cover whose bytes survive JSON.
type Cover struct {
	Path, Content wire.Text
	Kind          cover.Kind
}

// GuardNotice is something that the owner should know.
type GuardNotice struct{ Event, Path, Detail string }

// GuardReply answers a GuardRequest or, with End, says that the session's
// processes are gone.
type GuardReply struct {
	Failure *hint.Failure
	Renamed string // the new name, if there was a commondir
	End     bool
	// Patient says that a person will read the summary, so it may take a moment.
	Patient bool
}
