package api

import (
	"time"

	"agentuser/internal/model/control"
)

// Requests about drafts. A draft is made by starting a session in it.
const (
	// ListDrafts takes a project's name.
	ListDrafts control.Op[string, []Draft] = control.ListDraftsOp
	// DraftNames is ListDrafts without the comparisons, which take time.
	DraftNames   control.Op[string, []string]           = control.DraftNamesOp
	ShowDraft    control.Op[DraftName, Draft]           = control.ShowDraftOp
	DiscardDraft control.Op[DraftDiscard, control.None] = control.DiscardDraftOp
)

// DraftCount is how much a draft has changed.
type DraftCount struct {
	Changed int `json:"changed"` // files and links that git does not ignore
	Ignored int `json:"ignored"`
	Commits int `json:"commits"`
	// OnlyHere names the other branches, tags, stashes and repositories whose commits no apply brings over.
	OnlyHere string `json:"only_here,omitempty"`
	// Digest stands for all that the draft holds. A list of drafts has none.
	Digest string `json:"digest,omitempty"`
}

// DraftDiscard asks to discard a draft. With Shown, that is done only if the draft still has that Digest.
type DraftDiscard struct {
	DraftName
	Shown string `json:"shown,omitempty"`
}

// DraftName names one of a project's drafts.
type DraftName struct {
	Project string `json:"project"`
	Draft   string `json:"draft"`
}

// Draft is one line of `draft list`.
type Draft struct {
	Name     string    `json:"name"`
	Created  time.Time `json:"created"`
	Size     int64     `json:"size"` // bytes on disk
	Sessions int       `json:"sessions"`
	DraftCount
	// Problem says why there is no DraftCount.
	Problem string `json:"problem,omitempty"`
}
