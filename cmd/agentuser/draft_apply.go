package main

import (
	"errors"

	"github.com/spf13/cobra"

	"agentuser/internal/client/decision"
	"agentuser/internal/client/render"
	"agentuser/internal/model/change"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

func draftApplyCommand(a *app) *cobra.Command {
	var req change.DraftApply
	cmd := &cobra.Command{
		Use:   "apply [NAME] DRAFT [PATH...]",
		Short: "Bring a draft's changes into its project",
		Long: `Bring a draft's files into its project, and its commits onto the branch
agent/DRAFT. The current branch fast-forwards where it can.

Changes of both sides to one text file are merged. After any other conflict, no file
is changed. Git's hooks and configuration never arrive. Other files that can run on
the owner's side, and deletions of files that git ignores, need a confirmation.
The project is saved first, for agentuser undo. After an interruption, run the command again.`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeAfterProject(a.completeDraft),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if req.Project, req.Draft, req.Paths, err = a.takeDraft(cmd, args); err != nil {
				return err
			}
			if req.OnlyCommits && len(req.Paths) > 0 {
				return usageError{hint.Errorf("--commits takes no paths").Next("Leave out one or the other.")}
			}
			return a.dialog().Apply(cmd.Context(), req, a.confirmApply)
		},
	}
	cmd.Flags().BoolVarP(&req.ConfirmAll, "yes", "y", false, "confirm the files that can run on the owner's side, and the deletion of git-ignored ones")
	cmd.Flags().BoolVar(&req.KeepIgnored, "keep-ignored", false, "delete none of the project's git-ignored files that no tool would make again")
	cmd.Flags().BoolVar(&req.SkipProtected, "skip-protected", false, "leave the files that can run on the owner's side in the draft")
	cmd.Flags().BoolVar(&req.SkipConflicts, "skip-conflicts", false, "leave the files that conflict in the draft")
	cmd.Flags().BoolVar(&req.SkipIgnored, "skip-ignored", false, "leave the files that git ignores in the draft")
	cmd.Flags().BoolVar(&req.OnlyCommits, "commits", false, "only make the branch agent/DRAFT, and change no file")
	return cmd
}

// confirmApply asks what an apply has stopped for. Without a terminal, it names all of that.
func (a *app) confirmApply(req *change.DraftApply, outcome change.Outcome) (err error) {
	if len(outcome.Unconfirmed) > 0 {
		err = a.confirmProtected(req, outcome.Unconfirmed)
	}
	if outcome.AskDeletions && (err == nil || !isTerminal(a.in)) {
		err = errors.Join(err, a.confirmDeletions(req, outcome.IgnoredDeletions))
	}
	return err
}

func (a *app) confirmProtected(req *change.DraftApply, changes []change.Change) error {
	a.notef("%s\n", decision.ProtectedHeading)
	for _, c := range changes {
		a.notef("  %-8s  %s\n", safetext.Line(string(c.Status)), render.Name(c))
		req.Confirmed = append(req.Confirmed, c.Token())
	}
	if !isTerminal(a.in) {
		return hint.Errorf("nothing was applied: those files need a confirmation").
			Next("Read them with: agentuser draft diff %s %s\nThen confirm with --yes, or leave them in the draft with --skip-protected.", req.Project, req.Draft)
	}
	agreed, err := a.confirm(decision.ProtectedQuestion)
	req.SkipProtected = !agreed
	return err
}

func (a *app) confirmDeletions(req *change.DraftApply, deletions []change.Fold) error {
	a.notef("%s\n%s", decision.DeletionsHeading, render.Deletions(deletions))
	req.Confirmed = append(req.Confirmed, change.DeletionsToken(deletions))
	if !isTerminal(a.in) {
		return hint.Errorf("nothing was applied: deleting those files needs a confirmation").Next("Confirm with --yes, or keep them with --keep-ignored.")
	}
	agreed, err := a.confirm(decision.DeletionsQuestion)
	req.KeepIgnored = !agreed
	return err
}
