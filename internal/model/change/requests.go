package change

import (
	"context"
	"errors"
	"os"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/wire"
)

// Requests about a draft's changes.
const (
	// DiffDraft has one item, with a pipe from the draft's reader. Use Diff.
	DiffDraft  control.Stream[DiffQuery, control.None] = control.DiffDraftOp
	ApplyDraft control.Op[DraftApply, Outcome]         = control.ApplyDraftOp
)

// DiffQuery asks how a draft differs from its project.
type DiffQuery struct {
	api.DraftName
	Paths       []Path `json:"paths,omitempty"` // relative to the project; none means all
	ShowIgnored bool   `json:"show_ignored,omitempty"`
	NoPatches   bool   `json:"no_patches,omitempty"`
}

// DraftApply asks to apply a draft.
type DraftApply struct {
	api.DraftName
	Choice
}

// Diff returns a draft's changes. They come straight from the confined reader:
// root does not parse them, and all their text is hostile.
func Diff(ctx context.Context, c control.Client, query DiffQuery) (Report, error) {
	report, readErr := Report{}, draftjob.ErrCutShort
	err := DiffDraft.EachWithFiles(ctx, c, query, func(_ control.None, files []*os.File) error {
		defer wire.CloseAll(files)
		if len(files) != 1 {
			return errors.New("the service sent no diff")
		}
		if report, readErr = ReadReport(files[0]); errors.Is(readErr, draftjob.ErrCutShort) {
			return nil // the end of the request says why
		}
		return readErr
	})
	if err != nil {
		return Report{}, err
	}
	return report, readErr
}
