package decision

import (
	"cmp"
	"context"
	"fmt"

	"agentuser/internal/client/render"
	"agentuser/internal/model/change"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

// What an apply asks. A list of files stands between each heading and its question.
const (
	ProtectedHeading  = "These can run on the owner's side:"
	ProtectedQuestion = "Apply them too? Otherwise only the rest is applied."
	DeletionsHeading  = "The draft deletes these, which git ignores and so cannot bring back:"
	DeletionsQuestion = "Delete them from the project? Otherwise only the rest is applied."
)

// Apply brings a draft into its project. If an outcome lacks a confirmation, ask
// must put the answer into the request, or fail.
func (d Dialog) Apply(ctx context.Context, req change.DraftApply, ask func(*change.DraftApply, change.Outcome) error) error {
	for {
		outcome, err := change.ApplyDraft.Call(ctx, d.Client, req)
		switch {
		case err != nil:
			return err
		case outcome.Done:
			d.printApplied(req, outcome)
			return nil
		case outcome.Conflicts.Count > 0 && !req.SkipConflicts:
			return d.explainConflicts(req, outcome)
		}
		if err := ask(&req, outcome); err != nil {
			return err
		}
	}
}

// printSample lists changes, each with the reason that it has.
func (d Dialog) printSample(heading string, sample change.Sample) {
	if sample.Count == 0 {
		return
	}
	d.Notef("%s\n", heading)
	for _, c := range sample.Changes {
		d.Notef("  %s (%s)\n", render.Name(c), safetext.Line(cmp.Or(c.LeftOut, c.Conflict)))
	}
	if more := sample.Count - len(sample.Changes); more > 0 {
		d.Notef("  and %d more\n", more)
	}
}

func (d Dialog) explainConflicts(req change.DraftApply, outcome change.Outcome) error {
	d.printSample("Conflicts:", outcome.Conflicts)
	next := fmt.Sprintf("Name the paths to apply, or apply all others with: agentuser draft apply %s %s --skip-conflicts", req.Project, req.Draft)
	if outcome.Branch != "" {
		next += "\nOr merge the draft's commits with: git merge " + outcome.Branch
	} else {
		next += "\nOr commit in the draft and apply again, to get a branch that git can merge."
	}
	return hint.Errorf("%s, so no file was changed", render.Plural(outcome.Conflicts.Count, "conflict")).Next("%s", next)
}

func (d Dialog) printApplied(req change.DraftApply, o change.Outcome) {
	d.printSample("Conflicts, left in the draft:", o.Conflicts)
	d.printSample("Never applied:", o.LeftOut)
	switch {
	case o.Ignored > 0:
		d.Printf("Applied %s, of which git ignores %d.\n", render.Plural(o.Applied, "file"), o.Ignored)
	case o.Applied > 0:
		d.Printf("Applied %s.\n", render.Plural(o.Applied, "file"))
	case o.Folders > 0:
		d.Printf("Applied %s.\n", render.Plural(o.Folders, "folder"))
	case o.Branch == "":
		d.Printf("Nothing to apply.\n")
	}
	for _, c := range o.Merged.Changes {
		d.Printf("Merged %s, which both sides had changed.\n", render.Name(c))
	}
	if len(o.IgnoredDeletions) > 0 {
		d.Printf("Deleted these git-ignored files:\n%s", render.Deletions(o.IgnoredDeletions))
	}
	if o.Skipped > 0 {
		d.Printf("Left %s in the draft.\n", render.Plural(o.Skipped, "file"))
	}
	if o.Branch != "" {
		d.Printf("The branch %s has the draft's %s.\n", o.Branch, render.Plural(o.Commits, "commit"))
	}
	switch {
	case o.Forwarded != "":
		d.Printf("Fast-forwarded %s.\n", o.Forwarded)
	case req.OnlyCommits && o.Branch != "":
		d.Printf("Merge it with: git merge %s\n", o.Branch)
	case o.NotForwarded != "":
		d.Printf("No fast-forward: %s.\n", safetext.Line(o.NotForwarded))
		d.Printf("The applied files are uncommitted. Commit them; to keep the draft's history too, then: git merge %s\n", o.Branch)
	}
	for _, note := range o.Notes {
		d.Notef("%s\n", safetext.Line(note))
	}
	if o.Checkpoint != "" {
		d.Notef("To take this back: agentuser undo %s --to %s\n", req.Project, o.Checkpoint)
	}
}
