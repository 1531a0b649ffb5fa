package web

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"agentuser/internal/client/decision"
	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/control"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
)

// action is what an owner can do with a diff.
type action string

const (
	undo    action = "undo"
	accept  action = "accept"
	drop    action = "drop" // accept --discard
	apply   action = "apply"
	discard action = "discard"
)

// choice is a checkbox in the question of an apply.
type choice string

const (
	takeProtected choice = "protected"
	deleteIgnored choice = "deletions"
	skipConflicts choice = "skip_conflicts"
)

// order is the answer to an offer. Shown is the Digest of the view that made it.
type order struct {
	subject
	Action  action   `json:"action"`
	Shown   string   `json:"shown"`
	Choices []choice `json:"choices"`
}

// result is what the command line would have printed. An action that fails may have printed too.
type result struct {
	Lines   []string      `json:"lines"`
	Failure *hint.Failure `json:"failure,omitempty"`
}

func (r *reviewer) act(ctx context.Context, o order) (result, error) {
	if o.Shown == "" {
		return result{}, hint.Errorf("nothing was done: the request does not name the content that was shown").Next("Reload the page.")
	} else if err := r.checkOwner(ctx, o.Project); err != nil {
		return result{}, err
	}
	var text strings.Builder
	say := func(format string, args ...any) { fmt.Fprintf(&text, format, args...) }
	// A tab that is closed must not stop the work half way.
	err := r.carryOut(context.WithoutCancel(ctx), decision.Dialog{Client: r.client, Printf: say, Notef: say}, o)
	if errors.Is(err, change.ErrChanged) {
		err = hint.Errorf("%w", err).Next("The new state is shown below.")
	}
	return result{Lines: linesOf(text.String()), Failure: hint.Pack(err)}, nil
}

func (r *reviewer) carryOut(ctx context.Context, d decision.Dialog, o order) error {
	switch o.Action {
	case undo:
		return d.Undo(ctx, change.CheckpointQuery{Project: o.Project, ID: o.Checkpoint, Shown: o.Shown}, "checkpoint "+o.Checkpoint)
	case discard:
		return d.Discard(ctx, api.DraftDiscard{DraftName: o.DraftName, Shown: o.Shown})
	case apply:
		chose := func(c choice) bool { return slices.Contains(o.Choices, c) }
		// With Shown, all that can be confirmed is what the page has listed.
		return d.Apply(ctx, change.DraftApply{DraftName: o.DraftName, Choice: change.Choice{
			Shown: o.Shown, ConfirmAll: true,
			SkipProtected: !chose(takeProtected), KeepIgnored: !chose(deleteIgnored), SkipConflicts: chose(skipConflicts),
		}}, func(*change.DraftApply, change.Outcome) error {
			return errors.New("nothing was applied: it needs a confirmation that this page cannot give")
		})
	case accept, drop:
		req := change.Acceptance{Project: o.Project, Discard: o.Action == drop}
		waiting, err := r.whatWaits(ctx, o.Project)
		if err != nil {
			return err
		} else if waiting.DigestOfTokens() != o.Shown {
			return change.WaitingChanged(o.Project)
		} else if _, err := decision.AcceptQuestion(req, waiting); err != nil {
			return err
		}
		return d.Accept(ctx, req, waiting)
	}
	return fmt.Errorf("%q is not an action", o.Action)
}

// checkOwner keeps a member from a discard, which the service would allow. The service checks the rest again.
func (r *reviewer) checkOwner(ctx context.Context, project string) error {
	projects, listErr := api.List.Call(ctx, r.client, control.None{})
	user, userErr := people.ByUID(ctx, uint32(os.Geteuid()))
	if err := errors.Join(listErr, userErr); err != nil {
		return err
	}
	i := slices.IndexFunc(projects, func(p api.Project) bool { return p.Name == project })
	if i >= 0 && user.UID != 0 && projects[i].Owner != user.Name {
		return hint.Errorf("only the owner of %s may do that", project).Next("Ask %s, or an administrator.", projects[i].Owner)
	}
	return nil
}
