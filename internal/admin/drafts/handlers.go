package drafts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"agentuser/internal/admin/cgroups"
	"agentuser/internal/model/control"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/root/cgroup"
	"agentuser/internal/root/draft"
	"agentuser/internal/root/launch"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/task"
	"agentuser/internal/sys/wire"
)

// Handlers must be given to child.Main.
func Handlers() []child.Handler {
	return []child.Handler{
		task.Handler(job.EnterDraft, enter), task.Handler(job.LeaveDraft, leave), task.Handler(job.TidyDrafts, tidy),
		task.Handler(job.ReviewDrafts, answer), task.Handler(job.CompareSession, compareSession),
	}
}

func enter(ctx context.Context, call *task.Call, step job.DraftStep) (control.None, error) {
	lowers := draft.Lowers{}
	for i, layer := range step.Layers {
		lowers[draft.Layer(layer)] = call.Files[i]
	}
	return control.None{}, NewStore(step.Scope).Enter(ctx, step, lowers, func(namespace *os.File, entered job.Entered) error {
		defer lowers.Close()
		defer namespace.Close()
		_, err := call.Ask(entered, new(control.None), namespace)
		return err
	})
}

func leave(_ context.Context, call *task.Call, step job.DraftStep) (control.None, error) {
	return control.None{}, NewStore(step.Scope).Leave(step, call.Files[0])
}

func tidy(_ context.Context, _ *task.Call, scope job.Scope) (control.None, error) {
	s := NewStore(scope)
	names, err := Names(s.Project)
	for _, name := range names {
		_, failure := s.Helper(filepath.Join(s.dir(name), draftjob.Trash), draftjob.DraftTask{Op: draftjob.Empty})
		err = errors.Join(err, ignoreMissing(failure))
	}
	return control.None{}, err
}

// answer stops at the next safe point when the client hangs up.
func answer(ctx context.Context, call *task.Call, request job.Review) (json.RawMessage, error) {
	client, err := wire.FromFile(call.Files[0])
	if err != nil {
		return nil, err
	}
	ctx, cancel := client.UntilHangup(ctx)
	defer cancel()
	r, err := newReview(call, request, cgroups.Opened())
	if err != nil {
		return nil, err
	}
	if r.Op == control.ListDraftsOp {
		list, err := r.list(ctx)
		if err != nil {
			return nil, err
		}
		return json.Marshal(list)
	}
	var args struct {
		Draft, Shown string
		Paths        []string
	}
	if err := r.Decode(&args); err != nil {
		return nil, err
	}
	switch r.Op {
	case control.ShowDraftOp:
		d, err := r.show(ctx, args.Draft, true)
		if err != nil {
			return nil, err
		}
		return json.Marshal(d)
	case control.DiffDraftOp:
		return nil, r.diff(ctx, args.Draft, r.Args, func(pipe *os.File) error { return control.SendItem(client, control.None{}, pipe) })
	case control.ApplyDraftOp:
		return r.apply(ctx, args.Draft, r.Args, args.Shown != "", func(summary string) {
			call.Report(journal.Entry{Kind: journal.Draft, Action: "apply", Draft: args.Draft, Items: args.Paths, Detail: summary})
		})
	case control.DiscardDraftOp:
		if err = r.discard(ctx, args.Draft, args.Shown); err == nil {
			call.Report(journal.Entry{Kind: journal.Draft, Action: "discard", Draft: args.Draft})
		}
		return nil, err
	}
	return nil, fmt.Errorf("%q is not a request about drafts", r.Op)
}

func newReview(call *task.Call, request job.Review, trees cgroup.Trees) (*review, error) {
	group, err := trees.Make(request.Project.Name) // the keeper's, with its limits
	if err != nil {
		return nil, err
	}
	store := NewStore(request.Scope)
	store.Hold = func(h job.DraftHold) (use job.DraftUse, overlay *os.File, err error) {
		overlay, err = call.Ask(h, &use)
		return use, overlay, err
	}
	return &review{Review: request, unusable: request.Unusable.Err(), bubblewrap: &launch.Bubblewrap{Cgroup: group}, store: store}, nil
}
