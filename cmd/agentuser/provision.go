package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"agentuser/internal/admin/provision"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

func provisionCommands(a *app) []*cobra.Command {
	return []*cobra.Command{provisionCommand(a), deprovisionCommand(a)}
}

func provisionCommand(a *app) *cobra.Command {
	var req provision.Provisioning
	cmd := &cobra.Command{
		Use:   "provision [NAME]",
		Short: "Give a project an agent account, and prove it with a session",
		Long: `Make the account agent-NAME, give it the project's folder and the tools that the owner uses,
and run a first session. The machine is set up first if it needs to be.

The folder is --dir, else the current folder if it is called NAME, else ./NAME, else the current
folder if it is the root of a repository. Without NAME, it is --dir or the current folder: the
project is the one that is there already, or else is named after the folder.

Run the command again to repair the project, to add tools that were installed since, or to
follow a folder that has moved.`,
		Example: `  sudo agentuser provision myproj
  sudo agentuser provision api --dir /srv/api --owner bob --allow github.com --allow @pypi`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Name = strings.Join(args, "")
			if err := completeRequest(&req, len(args) > 0, cmd.Flags().Changed("dir")); err != nil {
				return err
			}
			return a.asProvisioner(cmd.Context(), "Granting", func(ctx context.Context, pr provisioner) error {
				result, err := pr.Provision(ctx, req)
				if err == nil {
					a.printProvisioned(result, req.DryRun)
				}
				return err
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&req.Dir, "dir", "", "the project's `folder`")
	flags.StringVar(&req.Owner, "owner", "", "the `user` whose project it is (default: who ran sudo, else the folder's owner)")
	flags.StringArrayVar(&req.Allow, "allow", nil, "a `host` or @preset that the agent may reach; can be repeated")
	flags.StringVar(&req.Ownership, "ownership", "", "`mode` of sharing files: auto, mapped or acl (default: auto, or what the project has)")
	flags.BoolVar(&req.DryRun, "dry-run", false, "say what would be done, and change nothing")
	_ = cmd.MarkFlagDirname("dir") // these fail only for an unknown flag
	_ = cmd.RegisterFlagCompletionFunc("ownership", cobra.FixedCompletions(provision.Ownerships(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// completeRequest refuses what is wrong before anybody is asked for a password,
// and resolves the folder, which depends on where the command was typed.
func completeRequest(req *provision.Provisioning, nameGiven, dirGiven bool) error {
	if req.Ownership != "" && !slices.Contains(provision.Ownerships(), req.Ownership) {
		return usageError{hint.Errorf("%.40q is not a kind of ownership", req.Ownership).Next("Use auto, mapped or acl.")}
	}
	if dirGiven && req.Dir == "" {
		return usageError{hint.Errorf("--dir is empty").Next("Name a folder, or leave the flag out.")}
	}
	if err := record.CheckName(req.Name); err != nil && nameGiven {
		if info, statErr := os.Stat(req.Name); !dirGiven && statErr == nil && info.IsDir() {
			dir, _ := filepath.Abs(req.Name)
			return hint.Errorf("%w", err).Next("For that folder, run: sudo agentuser provision %s --dir %s",
				record.SuggestName(filepath.Base(dir)), safetext.Line(safetext.Shell(req.Name)))
		}
		return err
	}
	if filepath.IsAbs(req.Dir) {
		return nil
	}
	cwd, err := syscall.Getwd() // not $PWD, which may hold links
	if err != nil {
		return hint.Errorf("the current folder is gone: %w", err).Next("Name the project's folder in full, with --dir.")
	}
	switch {
	case dirGiven:
		req.Dir = cwd + "/" + req.Dir // filepath.Join would take ".." after a link the wrong way
	case nameGiven:
		req.Dir, req.Guessed = provision.GuessFolder(req.Name, cwd), true
	default:
		req.Dir, req.Guessed = cwd, true
	}
	return nil
}

func deprovisionCommand(a *app) *cobra.Command {
	var req provision.Deprovisioning
	var yes bool
	cmd := &cobra.Command{
		Use:   "deprovision [NAME]",
		Short: "Remove a project's agent, and restore its folder",
		Long: `End the project's sessions, give its files back the modes and ACLs that they had, and remove
the account with its home, drafts, checkpoints, secrets and policy. The project's files and its log stay.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeProject,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				if err := record.CheckName(args[0]); err != nil {
					return err
				}
			}
			return a.asProvisioner(cmd.Context(), "Restoring", func(ctx context.Context, pr provisioner) (err error) {
				if req.Name, _, err = a.takeProject(cmd, args, 0, nil); err != nil {
					return err
				}
				return a.deprovision(ctx, pr, req, yes)
			})
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&req.KeepHome, "keep-home", false, "keep the agent's home, with its login, for the owner's next project of this name")
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "say what would be removed, and change nothing")
	return cmd
}

func (a *app) deprovision(ctx context.Context, pr provisioner, req provision.Deprovisioning, yes bool) error {
	preview, err := pr.Deprovision(ctx, provision.Deprovisioning{Name: req.Name, DryRun: true})
	if err != nil {
		return err
	}
	if !yes || req.DryRun {
		what := "its home and login, secrets and policy"
		if req.KeepHome {
			what = "its secrets and policy"
		}
		a.printf("This removes %s with %s. The files in %s stay.\n", preview.Account, what, preview.Dir)
	}
	a.printLosses(preview)
	if req.DryRun {
		return nil
	}
	if err := a.agree(ctx, yes, "Deprovision "+req.Name+"?"); err != nil {
		return err
	}
	req.UID = preview.UID
	return a.removeProject(ctx, pr, req)
}

func (a *app) printLosses(p *provision.Deprovisioned) {
	if p.Sessions > 0 {
		a.printf("Running sessions of %s that will end: %d\n", p.Name, p.Sessions)
	}
	if len(p.Drafts) > 0 {
		a.printf("Unapplied drafts of %s that will be lost: %s\n", p.Name, strings.Join(p.Drafts, ", "))
	}
	if p.Checkpoints {
		a.printf("The checkpoints of %s are deleted with it, so nothing can be undone afterwards.\n", p.Name)
	}
	if p.Systems {
		a.printf("What %s has installed with sudo is deleted, and so are its containers, with the data of both.\n", p.Name)
	}
}

func (a *app) removeProject(ctx context.Context, pr provisioner, req provision.Deprovisioning) error {
	result, err := pr.Deprovision(ctx, req)
	if err != nil {
		return err
	}
	a.printf("Deprovisioned %s: %s is removed.\n", result.Name, result.Account)
	if result.KeptHome != "" {
		a.printf("Its home is kept in %s.\n", result.KeptHome)
	}
	for _, note := range result.Notes {
		a.notef("%s\n", note)
	}
	return nil
}

// agree returns nil if the person said yes, beforehand or now.
func (a *app) agree(ctx context.Context, yes bool, question string) error {
	if yes {
		return nil
	}
	declined := errors.New("nothing was changed")
	answer := make(chan error, 1)
	go func() {
		agreed, err := a.confirm(question)
		if err == nil && !agreed {
			err = declined
		}
		answer <- err
	}()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done(): // a caught Ctrl-C does not end the read
		a.notef("\n")
		return declined
	}
}
