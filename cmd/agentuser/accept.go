package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"agentuser/internal/client/decision"
	"agentuser/internal/client/render"
	"agentuser/internal/model/change"
	"agentuser/internal/sys/hint"
)

func acceptCommands(a *app) []*cobra.Command {
	var yes, discard bool
	cmd := &cobra.Command{
		Use:   "accept [NAME] [PATH...]",
		Short: "Show the agent's changes to git's settings, hooks and agent settings, and take them",
		Long: `The agent has its own copy of the files that could run commands as you: git's settings and hooks, and
the agents' settings. This command shows how those differ from yours, asks, and writes just what it showed.
It saves a checkpoint first.`,
		Example: `  agentuser accept
  agentuser accept myproj .git/config --yes
  agentuser accept .git/hooks --discard`,
		ValidArgsFunction: a.completeProject,
		RunE: func(cmd *cobra.Command, args []string) error {
			query, err := a.checkpointQuery(cmd, args, "")
			if err != nil {
				return err
			}
			return a.accept(cmd.Context(), change.Acceptance{Project: query.Project, Paths: query.Paths, Discard: discard}, yes)
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&discard, "discard", false, "drop the agent's changes instead, so that it has your files again")
	return []*cobra.Command{cmd}
}

func (a *app) accept(ctx context.Context, req change.Acceptance, yes bool) error {
	waiting, err := change.Accept.Call(ctx, a.client, req)
	if err != nil {
		return err
	}
	color := isTerminal(a.out) && os.Getenv("TERM") != "dumb" && os.Getenv("NO_COLOR") == ""
	if err := render.Write(a.out, waiting.Report, render.Options{Color: color}); err != nil {
		return err
	}
	if len(waiting.Changes) == 0 && len(req.Paths) > 0 {
		return hint.Errorf("no change waits at those paths").Next("See all that wait with: agentuser accept %s", req.Project)
	} else if len(waiting.Changes) == 0 {
		a.printf("No changes to protected files wait.\n")
		return nil
	}
	question, err := decision.AcceptQuestion(req, waiting)
	if err == nil {
		err = a.agree(ctx, yes, question)
	}
	if err != nil {
		return err
	}
	return a.dialog().Accept(ctx, req, waiting)
}
