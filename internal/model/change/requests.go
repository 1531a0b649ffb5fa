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

// Requests about a project's changes since a checkpoint.
const (
	// DiffCheckpoint is like DiffDraft. Use DiffSince.
	DiffCheckpoint control.Stream[CheckpointQuery, control.None] = control.DiffCheckpointOp
	Undo           control.Op[CheckpointQuery, Undone]           = control.UndoOp
)

// CheckpointQuery names a checkpoint, and a part of the project.
type CheckpointQuery struct {
	Project string `json:"project"`
	// ID is a checkpoint's or a session's. Without one, it is the newest checkpoint that differs.
	ID        string `json:"id,omitempty"`
	Paths     []Path `json:"paths,omitempty"` // relative to the project; none means all
	NoPatches bool   `json:"no_patches,omitempty"`
	// Backwards asks a diff for what an undo would do. It is refused where the undo would be.
	Backwards bool `json:"backwards,omitempty"`
	// Pin asks a diff for its Digest, which only the owner gets. An undo with Shown does just what that diff showed.
	Pin   bool   `json:"pin,omitempty"`
	Shown string `json:"shown,omitempty"`
}

// Undone is what an undo did.
type Undone struct {
	// To is the checkpoint that the project went back to, and Saved holds it as it was before.
	To    string `json:"to"`
	Saved string `json:"saved"`
	// Restored and Removed count files and links outside repositories' .git, and Git those inside.
	Restored int `json:"restored"`
	Removed  int `json:"removed"`
	Git      int `json:"git"`
	// Refused counts the paths that could not be taken back. Notes name the first.
	Refused int      `json:"refused,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

// DiffQuery asks how a draft differs from its project.
type DiffQuery struct {
	api.DraftName
	Paths       []Path `json:"paths,omitempty"` // relative to the project; none means all
	ShowIgnored bool   `json:"show_ignored,omitempty"`
	NoPatches   bool   `json:"no_patches,omitempty"`
	Pin         bool   `json:"pin,omitempty"` // asks for the Digest
}

// DraftApply asks to apply a draft.
type DraftApply struct {
	api.DraftName
	Choice
}

// Diff returns a draft's changes. They come straight from the confined reader:
// root does not parse them, and all their text is hostile.
func Diff(ctx context.Context, c control.Client, query DiffQuery) (Report, error) {
	return receive(ctx, c, DiffDraft, query)
}

// DiffSince is Diff for a project's changes since a checkpoint.
func DiffSince(ctx context.Context, c control.Client, query CheckpointQuery) (Report, error) {
	return receive(ctx, c, DiffCheckpoint, query)
}

func receive[Query any](ctx context.Context, c control.Client, request control.Stream[Query, control.None], query Query) (Report, error) {
	report, readErr := Report{}, draftjob.ErrCutShort
	err := request.EachWithFiles(ctx, c, query, func(_ control.None, files []*os.File) error {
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
