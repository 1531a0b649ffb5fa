package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"agentuser/internal/sys/hint"
)

func newRoot(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "agentuser",
		Short: "Run coding agents confined to one project",
		Long: `Run coding agents with their permission prompts off, without risking the machine.
Each project gets an account of its own, a sandbox and a filtered network.`,
		Example: `  sudo agentuser provision myproj
  ssh agent-myproj@localhost claude
  agentuser report
  agentuser undo myproj`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	addInGroups(root, slices.Concat(
		provisionCommands(a), projectCommands(a), editCommands(a), systemCommands(a),
		sessionCommands(a), forwardCommands(a), learnCommands(a), statusCommands(a),
		checkpointCommands(a), draftCommands(a), acceptCommands(a), networkCommands(a), secretCommands(a),
		shareCommands(a), keyCommands(a), leavingCommands(a), logCommands(a), webCommands(a),
		adminCommands(a), serveCommands(),
	))
	return root
}

// execute runs a command line. Whatever cobra refuses is wrong usage.
func execute(ctx context.Context, a *app, args []string) error {
	root := newRoot(a)
	root.SetArgs(args)
	accepted := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		if accepted = err == nil; !accepted {
			return err
		}
		return refuseInside(cmd)
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil || accepted {
		return err
	}
	if hint.Of(err) == "" {
		err = hint.Errorf("%w", err).Next("Usage: %s\nMore with: %s --help", cmd.UseLine(), cmd.CommandPath())
	}
	return usageError{err}
}

// parent makes a command that only holds others, and refuses an unknown one.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use + " COMMAND",
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(children...)
	return cmd
}
