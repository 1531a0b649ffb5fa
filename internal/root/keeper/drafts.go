package keeper

import (
	"encoding/json"
	"os"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/root/review"
	"agentuser/internal/sys/hint"
)

func (k *keeper) review(c *call) *review.Review {
	r := &review.Review{Bubblewrap: k.bubblewrap, Project: c.Project, Owner: c.Owner, Plan: c.Plan, Unusable: c.NoPlan.Err()}
	if r.Unusable == nil {
		r.Unusable = k.limit()
	}
	return r
}

func (k *keeper) diffDraft(c *call, name string) error {
	return k.review(c).Diff(c.ctx, name, c.Args, func(pipe *os.File) error { return control.SendItem(c.conn, control.None{}, pipe) })
}

// applyArgs is the part of a request to apply that goes in the log.
type applyArgs struct {
	Draft string
	Paths []string
}

func (k *keeper) applyDraft(c *call, a applyArgs) (json.RawMessage, error) {
	if !k.applying.TryLock() {
		return nil, hint.Errorf("a draft is being applied to %s already", k.Project.Name).Next("Try again when that has finished.")
	}
	defer k.applying.Unlock()
	return k.review(c).Apply(c.ctx, a.Draft, c.Args, func(summary string) {
		k.log(journal.Entry{Kind: journal.Draft, Action: "apply", Human: c.Human, Draft: a.Draft, Items: a.Paths, Detail: summary})
	})
}

func (k *keeper) discardDraft(c *call, name string) error {
	err := k.bubblewrap.Drafts.Discard(name)
	if err == nil {
		k.log(journal.Entry{Kind: journal.Draft, Action: "discard", Human: c.Human, Draft: name})
	}
	return err
}
