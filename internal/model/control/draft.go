package control

import (
	"context"
	"errors"
	"os"
	"time"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/wire"
)

// Requests about drafts. A draft is made by starting a session in it.
const (
	// ListDrafts takes a project's name.
	ListDrafts Op[string, []Draft] = "list-drafts"
	// DraftNames is ListDrafts without the comparisons, which take time.
	DraftNames Op[string, []string] = "draft-names"
	// DiffDraft has one item, with a pipe from the draft's reader. Use Client.Diff.
	DiffDraft    Stream[DiffQuery, None]        = "diff-draft"
	ApplyDraft   Op[DraftApply, change.Outcome] = "apply-draft"
	DiscardDraft Op[DraftName, None]            = "discard-draft"
)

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
	change.Count
	// Problem says why there is no Count.
	Problem string `json:"problem,omitempty"`
}

// DiffQuery asks how a draft differs from its project.
type DiffQuery struct {
	DraftName
	Paths       []change.Path `json:"paths,omitempty"` // relative to the project; none means all
	ShowIgnored bool          `json:"show_ignored,omitempty"`
	NoPatches   bool          `json:"no_patches,omitempty"`
}

// DraftApply asks to apply a draft.
type DraftApply struct {
	DraftName
	change.Choice
}

// Diff returns a draft's changes. They come straight from the confined reader:
// the monitor does not parse them, and all their text is hostile.
func (c Client) Diff(ctx context.Context, query DiffQuery) (change.Report, error) {
	report, readErr := change.Report{}, change.ErrCutShort
	err := DiffDraft.EachWithFiles(ctx, c, query, func(_ None, files []*os.File) error {
		defer wire.CloseAll(files)
		if len(files) != 1 {
			return errors.New("the service sent no diff")
		}
		if report, readErr = change.ReadReport(files[0]); errors.Is(readErr, change.ErrCutShort) {
			return nil // the end of the request says why
		}
		return readErr
	})
	if err != nil {
		return change.Report{}, err
	}
	return report, readErr
}
