package drafts

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"

	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/model/savejob"
	"agentuser/internal/root/draft"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// maxRounds bounds a chain of folders, each renamed to the old name of the next.
const maxRounds = 100

// apply joins a confined reader to a writer that runs as the owner, and returns
// the writer's change.Outcome. It calls log if the project may have changed.
// pinned says that args name the content which the owner was shown.
func (r *review) apply(ctx context.Context, name string, args json.RawMessage, pinned bool, log func(summary string)) (json.RawMessage, error) {
	v, err := r.view(ctx, name, true)
	if err != nil {
		return nil, err
	}
	applied, err := r.rounds(ctx, v, args, pinned)
	if err != nil {
		if v.Close(); !errors.Is(err, change.ErrChanged) {
			log("did not finish: " + err.Error())
		}
		return nil, err
	}
	if applied.Summary != "" {
		log(applied.Summary)
	}
	return applied.Outcome, r.conclude(ctx, v, applied)
}

// rounds applies until no renamed folder is left to untie. Only the first round can check what was shown.
func (r *review) rounds(ctx context.Context, v *View, args json.RawMessage, pinned bool) (applied draftjob.Applied, err error) {
	entries := v.entries
	for range maxRounds {
		if applied, err = r.round(ctx, v, args, applied.Progress); err != nil || !applied.Untie.Any() {
			return applied, err
		}
		if err := r.untie(ctx, v, applied.Untie); err != nil {
			return applied, err
		}
		if pinned && v.entries != entries {
			return applied, hint.Errorf("the apply did not finish: a session has entered the draft").Next("Nothing is lost. Read what is left, then apply that.")
		}
	}
	return applied, hint.Errorf("the draft keeps renaming folders").Next("Wait until it is quiet, then apply it again.")
}

// conclude tells the draft what the project now has, and closes the view that was applied.
func (r *review) conclude(ctx context.Context, v *View, applied draftjob.Applied) (err error) {
	ctx, cancel := context.WithTimeout(ctx, diffLimit)
	defer cancel()
	var dropped bool
	if v.Applied = applied.Complete && !v.InUse && !v.Shared; v.Applied {
		dropped, err = r.reconcile(ctx, v)
	}
	if v.Close(); err == nil && applied.Done && !dropped { // it has to compare again
		AwaitTick()
		if v, err = r.view(ctx, v.name, false); err == nil {
			defer v.Close()
			_, err = r.reconcile(ctx, v)
		}
	}
	if err != nil {
		return hint.Errorf("the draft was applied, but that could not be noted in it: %w", err).Next("Put that right, then run the same command again.")
	}
	return nil
}

// untie has v show the draft as it is afterwards.
func (r *review) untie(ctx context.Context, v *View, untie draftjob.Untie) error {
	v.unmount()
	if err := r.withTrees(func(lowers draft.Lowers) error { return r.store.Untie(v.name, lowers, untie, r.Plan.Limits.Disk) }); err != nil {
		return err
	}
	return r.withTrees(func(lowers draft.Lowers) error { return v.mount(ctx, lowers, true) })
}

// round runs the reader and the writer once.
func (r *review) round(ctx context.Context, v *View, args, progress json.RawMessage) (applied draftjob.Applied, err error) {
	inventory, err := v.Inventory()
	if err != nil {
		return applied, err
	}
	defer inventory.Close()
	ctx, stopReader := context.WithTimeout(ctx, applyLimit)
	defer stopReader()
	reader, err := r.startReader(ctx, v, draftjob.ReadExport, args)
	if err != nil {
		return applied, err
	}
	request := r.request(v, "", args)
	request.Progress = progress
	applied, err = draftjob.ApplyDraft.Run(ctx, child.As(r.Owner), request, child.Options{
		Files: []*os.File{reader.Stdout, inventory},
		Answer: func(_ json.RawMessage, doomed []*os.File) (any, *os.File, error) {
			saved, err := r.store.Checkpoints.Save(ctx, savejob.Task{Occasion: api.BeforeApply, Detail: v.name}, doomed...)
			return saved.Saved, nil, err
		},
	})
	// The writer often needs only the start of an export. The reader's failure
	// counts only if that is what stopped the writer.
	cutShort := errors.Is(err, draftjob.ErrCutShort) || err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded)
	if !cutShort {
		stopReader()
	}
	if failure := endReader(ctx, reader); cutShort && failure != nil {
		err = failure
	}
	return applied, err
}

func (r *review) reconcile(ctx context.Context, v *View) (dropped bool, err error) {
	found, err := wire.Buffer()
	if err != nil {
		return false, err
	}
	defer found.Close()
	if err := r.read(ctx, v, draftjob.ReadReconciliation, nil, draftjob.MaxReport, found); err != nil {
		return false, err
	}
	if _, err := found.Seek(0, io.SeekStart); err != nil {
		return false, err
	}
	return v.Reconcile(ctx, found)
}
