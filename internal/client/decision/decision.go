// Package decision carries out what an owner decides about an agent's work: an undo, an
// accept, an apply or a discard. It has their questions and says what came of them, so
// the command line and the dashboard use the same words.
package decision

import (
	"context"
	"fmt"
	"slices"

	"agentuser/internal/client/render"
	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/control"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

// Dialog asks the service, and tells a person.
type Dialog struct {
	Client control.Client
	// Printf gets results, and Notef remarks. Both get whole lines.
	Printf, Notef func(format string, args ...any)
}

// NothingToUndo says so. checkpoint describes the one that was asked for.
func (d Dialog) NothingToUndo(checkpoint string) {
	d.Printf("Nothing to undo: the project is as in %s.\n", checkpoint)
}

// Undo takes a project back to the checkpoint that is so described.
func (d Dialog) Undo(ctx context.Context, query change.CheckpointQuery, checkpoint string) error {
	done, err := change.Undo.Call(ctx, d.Client, query)
	if err != nil {
		return err
	} else if done.Saved == "" {
		d.NothingToUndo(checkpoint)
		return nil
	}
	git := ""
	if done.Git > 0 {
		git = ", and put back git's own data"
	}
	d.Printf("Restored %s and removed %d%s.\n", render.Plural(done.Restored, "file"), done.Removed, git)
	for _, note := range done.Notes {
		d.Notef("%s\n", safetext.Line(note))
	}
	d.Printf("To take this back: agentuser undo %s --to %s\n", query.Project, done.Saved)
	if done.Refused > 0 {
		return hint.Errorf("%s could not be undone", render.Plural(done.Refused, "path")).
			Next("Move what is in the way, then run: agentuser undo %s --to %s", query.Project, done.To)
	}
	return nil
}

// AcceptQuestion returns what to ask about the changes that wait, or why they cannot be accepted.
func AcceptQuestion(req change.Acceptance, waiting change.Waiting) (string, error) {
	if req.Discard {
		return "Discard these changes?", nil
	}
	if i := slices.IndexFunc(waiting.Changes, func(c change.Change) bool { return c.Conflict+c.LeftOut != "" }); i >= 0 {
		refused := waiting.Changes[i]
		return "", hint.Errorf("nothing was accepted: %s has a conflict, or cannot be shown", render.Name(refused)).
			Next("Name the other paths, or drop the agent's version with: agentuser accept %s %s --discard", req.Project, safetext.Line(safetext.Shell(string(refused.Path))))
	}
	return "Accept these changes? Your git and your agents will then run what they name.", nil
}

// Accept takes or drops exactly the changes in shown.
func (d Dialog) Accept(ctx context.Context, req change.Acceptance, shown change.Waiting) error {
	req.Tokens = shown.Tokens
	if _, err := change.Accept.Call(ctx, d.Client, req); err != nil {
		return err
	}
	done := "Accepted the changes to"
	if req.Discard {
		done = "Discarded the agent's changes to"
	}
	d.Printf("%s %s.\n", done, render.Plural(len(shown.Changes), "file"))
	return nil
}

// OnlyCopyWarning is for a draft whose OnlyHere is set.
func OnlyCopyWarning(draft api.Draft) string {
	return fmt.Sprintf("The draft %s may hold the only copy of the commits of: %s.", draft.Name, draft.OnlyHere)
}

// DiscardQuestion returns what to ask before a draft is discarded.
func DiscardQuestion(project string, draft api.Draft) string {
	holds := "all that it holds"
	if draft.Problem == "" {
		holds = render.Plural(draft.Changed+draft.Ignored, "changed file") + " and " + render.Plural(draft.Commits, "commit")
	}
	return fmt.Sprintf("Discard the draft %s of %s, with %s?", draft.Name, project, holds)
}

// Discard throws a draft away.
func (d Dialog) Discard(ctx context.Context, req api.DraftDiscard) error {
	if _, err := api.DiscardDraft.Call(ctx, d.Client, req); err != nil {
		return err
	}
	d.Printf("Discarded %s.\n", req.Draft)
	return nil
}
