package job

import (
	"encoding/json"

	"agentuser/internal/model/control"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
)

// A keeper has these done by a child that stays root.
const (
	// EnterDraft mounts a draft that has no session. Its files are the Layers' trees. It
	// hands the overlay over with Call.Ask, and an Entered, and may then go on to save its base.
	EnterDraft child.Job[DraftStep, control.None] = "draft-enter"
	// LeaveDraft follows a draft's session. Its file is the overlay.
	LeaveDraft child.Job[DraftStep, control.None] = "draft-leave"
	// TidyDrafts follows an apply, and frees the space of the copies that drafts have dropped.
	TidyDrafts child.Job[Scope, control.None] = "draft-tidy"
	// ReviewDrafts answers a request about drafts. Its file is the client's
	// connection. It asks for DraftHolds, and reports entries for the log.
	ReviewDrafts child.Job[Review, json.RawMessage] = "draft-review"
)

// ShareLogins has the agent's access to files, which are the project's home and a
// draft's view of it. It reports its first pass, and a last one after its parent has stopped writing.
const ShareLogins child.Service[control.None] = "logins"

// DraftStep is work on one draft, which the keeper has locked.
type DraftStep struct {
	Scope
	Draft  string
	Layers []string
	// Patient says that the session may wait for the base of a large project.
	Patient bool
	// Discard removes the draft as well, if its Use allows that.
	Discard bool
	Use     DraftUse
}

// Entered is what there is to say of a draft that has been mounted.
type Entered struct {
	Made bool
	// NoBase says why the project's state could not be saved for it.
	NoBase string
}

// Review is a request, and all that is needed to answer it.
type Review struct {
	control.Request
	Scope
	Plan Plan
	// Manages says that the caller is the owner, or root.
	Manages bool
	// Unusable says why nothing of the project can be read.
	Unusable *hint.Failure
}

// DraftUse is who is using a draft.
type DraftUse struct {
	Sessions, Viewers int
	// Entries changes whenever a session starts.
	Entries int
}

// DraftHold locks a draft, or with View only keeps it from being discarded. With
// no Draft it gives up the latest hold. The answer is a DraftUse and, for a
// locked draft that has sessions, their overlay.
type DraftHold struct {
	Draft string
	View  bool
}
