package keeper

import (
	"encoding/json"
	"os"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/root/draft"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
)

// reviewDrafts has a child answer a request about drafts.
func (k *keeper) reviewDrafts(c *call) (json.RawMessage, error) {
	if c.Op == control.ApplyDraftOp {
		if !k.applying.TryLock() {
			return nil, hint.Errorf("a draft is being applied to %s already", k.Project.Name).Next("Try again when that has finished.")
		}
		defer k.applying.Unlock()
	}
	request := job.DraftReview{Request: c.Request, Project: c.Project, Owner: c.Owner, Helper: k.As.Helper, Plan: c.Plan, Unusable: c.NoPlan}
	if c.NoPlan == nil {
		request.Unusable = hint.Pack(k.limit())
	}
	client, err := c.conn.File()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	holds := draft.Holds{Uses: k.bubblewrap.Drafts}
	defer holds.Release(0)
	return job.ReviewDrafts.Run(k.ctx, child.Root(), request, child.Options{
		Files: []*os.File{client},
		Answer: func(question json.RawMessage, _ []*os.File) (any, *os.File, error) {
			var hold job.DraftHold
			if err := json.Unmarshal(question, &hold); err != nil {
				return nil, nil, err
			}
			return holds.Take(hold)
		},
		Progress: func(report json.RawMessage) {
			var e journal.Entry
			_ = json.Unmarshal(report, &e) // our own binary wrote it
			e.Kind, e.Human = journal.Draft, c.Human
			k.log(e)
		},
	})
}
