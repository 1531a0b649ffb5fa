package checkpoints

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/model/savejob"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/task"
	"agentuser/internal/sys/wire"
)

// Handlers must be given to child.Main.
func Handlers() []child.Handler {
	return []child.Handler{task.Handler(job.SaveBefore, saveBefore), task.Handler(job.ReviewCheckpoints, answer)}
}

func saveBefore(ctx context.Context, _ *task.Call, start job.SessionStart) (id string, err error) {
	result, err := Store{Scope: start.Scope}.Save(ctx, savejob.Task{Occasion: api.BeforeSession, Session: start.ID, Detail: start.Command})
	return result.Saved, err
}

// answer stops when the client hangs up.
func answer(ctx context.Context, call *task.Call, r job.Review) (json.RawMessage, error) {
	client, err := wire.FromFile(call.Files[0])
	if err := cmp.Or(err, r.Unusable.Err()); err != nil {
		return nil, err
	}
	ctx, cancel := client.UntilHangup(ctx)
	defer cancel()
	s := Store{Scope: r.Scope}
	switch r.Op {
	case control.ListCheckpointsOp:
		result, err := s.Do(ctx, savejob.Task{Op: savejob.List})
		return result.Answer, err
	case control.SaveCheckpointOp:
		result, err := s.Save(ctx, savejob.Task{Occasion: api.OnRequest, Manages: r.Manages})
		if err == nil {
			call.Report(journal.Entry{Kind: journal.Checkpoint, Action: "save", Items: []string{result.Saved}})
		}
		return result.Answer, err
	case control.DiffCheckpointOp:
		return nil, s.diff(ctx, r, client)
	case control.UndoOp:
		var args struct{ Paths []string }
		if err := r.Decode(&args); err != nil {
			return nil, err
		}
		done, target, err := s.Undo(ctx, r.Args)
		if e := (journal.Entry{Kind: journal.Checkpoint, Action: "undo", Items: args.Paths, Detail: "to " + target}); target != "" {
			if err != nil {
				e.Reason = "did not finish"
			}
			call.Report(e)
		}
		return done, err
	}
	return nil, fmt.Errorf("%q is not a request about checkpoints", r.Op)
}

// diff gives the client a pipe from the helper.
func (s Store) diff(ctx context.Context, r job.Review, client *wire.Conn) error {
	var args struct{ Backwards bool }
	switch err := r.Decode(&args); {
	case err != nil:
		return err
	case args.Backwards && !r.Manages:
		return hint.Errorf("only the owner of %s may do that", r.Project.Name).Next("Ask %s, or an administrator.", r.Project.Owner)
	case args.Backwards && len(r.Open) > 0:
		return keeperapi.TreeInUse(r.Project.Name, r.Open[0])
	}
	from, to, err := os.Pipe()
	if err != nil {
		return err
	}
	defer to.Close()
	if err := errors.Join(control.SendItem(client, control.None{}, from), from.Close()); err != nil {
		return err
	}
	_, err = s.Do(ctx, savejob.Task{Op: savejob.Diff, Args: r.Args, Manages: r.Manages}, to)
	return err
}
