package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"agentuser/internal/client/render"
	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/control"
	"agentuser/internal/sys/hint"
)

func checkpointCommands(a *app) []*cobra.Command {
	cmd := parent("checkpoint", "List or save states of a project to go back to", checkpointListCommand(a), checkpointSaveCommand(a))
	cmd.Long = `A checkpoint is the state of a project's folder, with what git ignores and git's own data.
One is saved before each session that has a terminal or starts an agent, and before each apply and undo.`
	return []*cobra.Command{diffCommand(a), undoCommand(a), cmd}
}

func checkpointListCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "list [NAME]", Aliases: []string{"ls"}, Short: "List a project's checkpoints, newest first"}
	return askAboutProject(a, cmd, api.ListCheckpoints, func(project string, list []api.Checkpoint) error {
		if len(list) == 0 {
			a.notef("%s has no checkpoints. Save one with: agentuser checkpoint save %[1]s\n", project)
			return nil
		}
		rows := [][]string{{"ID", "SAVED", "BY", "FILES", "ADDED", "WHY"}}
		for _, c := range list {
			rows = append(rows, []string{c.ID, c.Time.Local().Format(time.DateTime), c.Human, fmt.Sprint(c.Files), render.Size(c.Added), render.Occasion(c)})
		}
		return a.printTable(rows)
	})
}

func checkpointSaveCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "save [NAME]", Short: "Save the state of a project now"}
	return askAboutProject(a, cmd, api.SaveCheckpoint, func(project string, c api.Checkpoint) error {
		a.printf("Saved checkpoint %s: %s, %s of new content.\n", c.ID, render.Plural(int(c.Files), "file"), render.Size(c.Added))
		if c.LeftOut > 0 {
			a.notef("It leaves out %s. See which with: agentuser diff %s --since %s --stat\n", render.Plural(c.LeftOut, "path"), project, c.ID)
		}
		return nil
	})
}

// checkpointQuery reads [NAME] [PATH...]. Inside a project, a first word that is
// both a project and a file there is refused, unless -- says where the paths begin.
func (a *app) checkpointQuery(cmd *cobra.Command, args []string, id string) (q change.CheckpointQuery, err error) {
	ctx, names := cmd.Context(), cmd.ArgsLenAtDash()
	projects, err := api.List.Call(ctx, a.client, control.None{})
	if err != nil {
		return q, err
	}
	here, _ := projectHere(projects)
	if names < 0 && len(args) > 0 {
		_, missing := os.Lstat(args[0])
		switch isProject := slices.ContainsFunc(projects, func(p api.Project) bool { return p.Name == args[0] }); {
		case isProject && here != "" && missing == nil && len(args) == 1:
			return q, hint.Errorf("%q is both a project and a path here", args[0]).Next("For the path write ./%s, and for the project: %[1]s --", args[0])
		case isProject || here == "":
			names = 1
		}
	}
	switch q.ID = id; {
	case names > 1:
		return q, usageError{hint.Errorf("only the project's name may come before --").Next("Usage: %s", cmd.UseLine())}
	case names == 1:
		q.Project, args = args[0], args[1:]
	case here == "":
		return q, a.whyNoneHere(ctx)
	default:
		if err := a.checkNoMoveHere(ctx); err != nil {
			return q, err
		}
		q.Project = here
	}
	q.Paths, err = a.projectPaths(ctx, q.Project, args)
	return q, err
}

func diffCommand(a *app) *cobra.Command {
	var view diffView
	var since string
	cmd := &cobra.Command{
		Use:   "diff [NAME] [PATH...]",
		Short: "Show what has changed in a project since a checkpoint",
		Long: `Show what has changed in a project since the newest checkpoint that differs from it.
That is usually the one from before the last run.`,
		Example: `  agentuser diff --stat
  agentuser diff myproj src --since 4f1c09ab`,
		Args: view.check,
		RunE: func(cmd *cobra.Command, args []string) error {
			query, err := a.checkpointQuery(cmd, args, since)
			if err != nil {
				return err
			}
			query.NoPatches = view.stat
			report, err := change.DiffSince(cmd.Context(), a.client, query)
			if err != nil {
				return err
			} else if !view.asJSON {
				a.notef("Since %s:\n", render.Checkpoint(report.Checkpoint))
			}
			return a.showDiff(cmd.Context(), report, view)
		},
	}
	view.addFlags(cmd)
	cmd.Flags().StringVar(&since, "since", "", "the `ID` of a checkpoint, or of a session")
	return cmd
}

func undoCommand(a *app) *cobra.Command {
	var to string
	var yes bool
	cmd := &cobra.Command{
		Use:   "undo [NAME] [PATH...]",
		Short: "Take a project back to a checkpoint",
		Long: `Take a project, or some of its paths, back to the newest checkpoint that differs from it.
The command shows what it will do, and asks. It saves the project first, so an undo can be undone.
After an interruption, run it again.`,
		Example: `  agentuser undo
  agentuser undo notes.md --to 4f1c09ab`,
		RunE: func(cmd *cobra.Command, args []string) error {
			query, err := a.checkpointQuery(cmd, args, to)
			if err != nil {
				return err
			}
			return a.undo(cmd.Context(), query, yes)
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "the `ID` of a checkpoint, or of a session")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

// previewed is how many files an undo lists before it asks.
const previewed = 40

func (a *app) undo(ctx context.Context, query change.CheckpointQuery, yes bool) error {
	query.Backwards, query.NoPatches, query.Pin = true, true, !yes
	report, err := change.DiffSince(ctx, a.client, query)
	if err != nil {
		return err
	}
	if report.Differs() {
		query.ID = report.Checkpoint.ID
		a.printf("Going back to %s changes:\n", render.Checkpoint(report.Checkpoint))
	}
	if err := render.Write(a.out, report, render.Options{Stat: true, Most: previewed}); err != nil {
		return err
	}
	if !yes && !report.Differs() {
		a.dialog().NothingToUndo(render.Checkpoint(report.Checkpoint))
		return nil
	} else if err := a.agree(ctx, yes, "Undo?"); err != nil {
		return err
	}
	query.Shown = report.Digest
	return a.dialog().Undo(ctx, query, render.Checkpoint(report.Checkpoint))
}
