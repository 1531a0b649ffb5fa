package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"agentuser/internal/client/decision"
	"agentuser/internal/client/render"
	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/sys/hint"
)

func draftCommands(a *app) []*cobra.Command {
	cmd := parent("draft", "Review, apply or discard work done on a copy",
		draftListCommand(a), draftDiffCommand(a), draftApplyCommand(a), draftDiscardCommand(a))
	cmd.Long = `A draft is an instant copy of a project, made when it is first entered.
Nothing done in it reaches the project until the owner applies it.`
	cmd.Example = `  ssh agent-myproj+fix@localhost claude
  agentuser draft diff myproj fix
  agentuser draft apply myproj fix`
	return []*cobra.Command{cmd}
}

// completeDraft completes DRAFT, and then paths.
func (a *app) completeDraft(cmd *cobra.Command, project string, args []string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	names, _ := api.DraftNames.Call(cmd.Context(), a.client, project)
	return names, cobra.ShellCompDirectiveNoFileComp
}

// takeDraft reads [NAME] DRAFT [PATH...].
func (a *app) takeDraft(cmd *cobra.Command, args []string) (project, draft string, paths []change.Path, err error) {
	project, args, err = a.takeProject(cmd, args, 1, func(project, word string) bool {
		names, _ := api.DraftNames.Call(cmd.Context(), a.client, project)
		return slices.Contains(names, word)
	})
	if err != nil {
		return "", "", nil, err
	}
	paths, err = a.projectPaths(cmd.Context(), project, args[1:])
	return project, args[0], paths, err
}

func draftListCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "list [NAME]", Aliases: []string{"ls"}, Short: "List a project's drafts"}
	return askAboutProject(a, cmd, api.ListDrafts, func(project string, drafts []api.Draft) error {
		if len(drafts) == 0 {
			a.notef("%s has no drafts. Start one with: ssh agent-%s+DRAFT@localhost\n", project, project)
			return nil
		}
		rows := [][]string{{"DRAFT", "AGE", "SIZE", "CHANGED", "COMMITS", "SESSIONS"}}
		for _, d := range drafts {
			changed, commits := render.Plural(d.Changed, "file"), strconv.Itoa(d.Commits)
			if d.Problem != "" {
				changed, commits = "?", "?"
				a.notef("%s could not be compared: %s\n", d.Name, d.Problem)
			} else if d.Ignored > 0 {
				changed += fmt.Sprintf(", %d ignored", d.Ignored)
			}
			rows = append(rows, []string{d.Name, render.Age(time.Since(d.Created)), render.Size(d.Size), changed, commits, strconv.Itoa(d.Sessions)})
		}
		return a.printTable(rows)
	})
}

func draftDiffCommand(a *app) *cobra.Command {
	var query change.DiffQuery
	var view diffView
	cmd := &cobra.Command{
		Use:   "diff [NAME] DRAFT [PATH...]",
		Short: "Show how a draft differs from its project",
		Long: `Show how a draft differs from its project as that is now. Files that can run on
the owner's side come first. Files that git ignores are only counted.`,
		Args:              cobra.MatchAll(cobra.MinimumNArgs(1), view.check),
		ValidArgsFunction: a.completeAfterProject(a.completeDraft),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if query.Project, query.Draft, query.Paths, err = a.takeDraft(cmd, args); err != nil {
				return err
			}
			query.NoPatches = view.stat
			report, err := change.Diff(cmd.Context(), a.client, query)
			if err != nil {
				return err
			}
			return a.showDiff(cmd.Context(), report, view)
		},
	}
	view.addFlags(cmd)
	cmd.Flags().BoolVar(&query.ShowIgnored, "ignored", false, "show the files that git ignores too")
	return cmd
}

func draftDiscardCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:               "discard [NAME] DRAFT",
		Aliases:           []string{"rm"},
		Short:             "Throw a draft away",
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: a.completeAfterProject(a.completeDraft),
		RunE: func(cmd *cobra.Command, args []string) error {
			project, args, err := a.takeProject(cmd, args, 1, nil)
			if err != nil {
				return err
			}
			return a.discardDraft(cmd.Context(), api.DraftName{Project: project, Draft: args[0]}, yes)
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

// discardDraft names the commits that would be lost, even if it need not ask.
func (a *app) discardDraft(ctx context.Context, name api.DraftName, yes bool) error {
	req := api.DraftDiscard{DraftName: name}
	d, err := api.ShowDraft.Call(ctx, a.client, name)
	switch {
	case err != nil && !yes: // with --yes it goes on, as a kill may have left a part of the draft
		return err
	case d.Sessions > 0:
		return hint.Errorf("the draft %s is in use", name.Draft).Next("End its sessions first. See them with: agentuser ps")
	case d.OnlyHere != "":
		a.notef("%s\n", decision.OnlyCopyWarning(d))
	}
	if !yes {
		if err := a.agree(ctx, false, decision.DiscardQuestion(name.Project, d)); err != nil {
			return err
		}
		req.Shown = d.Digest
	} else if d.Commits > 0 {
		a.notef("The draft %s has %s that the project's current branch lacks.\n", d.Name, render.Plural(d.Commits, "commit"))
	}
	return a.dialog().Discard(ctx, req)
}
