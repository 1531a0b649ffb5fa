package job

import (
	"encoding/json"

	"agentuser/internal/model/control"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
)

// A keeper has these done by a child that stays root.
const (
	// EnterDraft mounts a draft that has no session, and says whether it has made
	// it. Its files are the Layers' trees. It hands the overlay over with Call.Ask.
	EnterDraft child.Job[DraftStep, bool] = "draft-enter"
	// LeaveDraft follows a draft's session. Its file is the overlay.
	LeaveDraft child.Job[DraftStep, control.None] = "draft-leave"
	// ReviewDrafts answers a request about drafts. Its file is the client's
	// connection. It asks for DraftHolds, and reports entries for the log.
	ReviewDrafts child.Job[DraftReview, json.RawMessage] = "draft-review"
)

// DraftStep is work on one draft, which the keeper has locked.
type DraftStep struct {
	Project, Draft string
	Helper         child.Identity
	Layers         []string
	// Discard removes the draft as well, if its Use allows that.
	Discard bool
	Use     DraftUse
}

// DraftReview is a request, and all that is needed to answer it.
type DraftReview struct {
	control.Request
	Project *record.Project
	Owner   people.User
	Helper  child.Identity
	Plan    Plan
	// Unusable says why no draft can be read.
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
