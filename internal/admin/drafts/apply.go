package drafts

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"

	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// apply joins a confined reader to a writer that runs as the owner, and returns
// the writer's change.Outcome. It calls log if the project may have changed.
func (r *review) apply(ctx context.Context, name string, args json.RawMessage, log func(summary string)) (json.RawMessage, error) {
	if err := r.copyRenamed(ctx, name); err != nil {
		return nil, err
	}
	v, err := r.view(ctx, name)
	if err != nil {
		return nil, err
	}
	applied, err := r.transfer(ctx, v, args)
	v.Close()
	if err != nil {
		log("did not finish: " + err.Error())
		return nil, err
	} else if applied.Summary != "" {
		log(applied.Summary)
	}
	if !applied.Done {
		return applied.Outcome, nil
	}
	if err := r.reconcile(ctx, name); err != nil {
		return nil, hint.Errorf("the draft was applied, but that could not be noted in it: %w", err).Next("Put that right, then run the same command again.")
	}
	return applied.Outcome, nil
}

func (r *review) copyRenamed(ctx context.Context, name string) error {
	if err := r.begin(ctx); err != nil {
		return err
	}
	lowers, err := r.bubblewrap.OpenTrees(r.Project, r.Owner)
	if err != nil {
		return err
	}
	defer lowers.Close()
	return r.store.CopyRenamed(name, lowers)
}

func (r *review) transfer(ctx context.Context, v *View, args json.RawMessage) (applied draftjob.Applied, err error) {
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
	applied, err = draftjob.ApplyDraft.Run(ctx, child.As(r.Owner), r.request(v, "", args), child.Options{Files: []*os.File{reader.Stdout, inventory}})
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

// reconcile compares again, and tells the draft what the project now has.
func (r *review) reconcile(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, diffLimit)
	defer cancel()
	AwaitTick()
	v, err := r.view(ctx, name)
	if err != nil {
		return err
	}
	defer v.Close()
	found, err := wire.Buffer()
	if err != nil {
		return err
	}
	defer found.Close()
	if err := r.read(ctx, v, draftjob.ReadReconciliation, draftjob.MaxReport, found); err != nil {
		return err
	}
	if _, err := found.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return v.Reconcile(found)
}
