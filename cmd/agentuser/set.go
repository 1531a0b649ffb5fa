package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"agentuser/internal/client/hostedit"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/settings"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safetext"
)

func policyCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "policy [NAME]",
		Short:             "Print a project's policy file",
		Long:              "Print a project's policy file, with its comments. agentuser show says what comes of it.",
		Example:           "  agentuser policy myproj | agentuser edit other --from -",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeProject,
		RunE: func(cmd *cobra.Command, args []string) error {
			project, _, err := a.takeProject(cmd, args, 0, nil)
			if err != nil {
				return err
			}
			file, err := settings.GetPolicy.Call(cmd.Context(), a.client, project)
			if err != nil {
				return err
			}
			if !isTerminal(a.out) { // a copy must be exact
				_, err = a.out.Write(file.Text)
				return err
			}
			text, err := policy.Text(file.Path, file.Text)
			a.printf("%s", text)
			return err
		},
	}
}

func setCommand(a *app) *cobra.Command {
	var add, remove, reset bool
	cmd := &cobra.Command{
		Use:   "set [NAME] KEY VALUE...",
		Short: "Change one key of a project's policy",
		Long: `Change one key of a project's policy, and keep the rest of the file and its comments.
agentuser policy shows the keys. Write one with its table, as in limits.memory.

A list takes one word for each entry, or a list in TOML. The value replaces the whole list,
unless you give --add or --remove. Put -- before a value that starts with a dash.

Network rules, git.push and limits apply at once, and the rest to new sessions.`,
		Example: `  agentuser set myproj limits.memory 8GiB
  agentuser set session.sudo true
  agentuser set session.env.EDITOR vi
  agentuser set files.hide --add .env config/keys
  agentuser set network.allow '["@claude", "@npm"]'
  agentuser set git.push 'agent/*'
  agentuser set commands.deny --add 'terraform destroy' 'git push --force'
  agentuser set limits.memory --default`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeAfterProject(completeSetting),
		RunE: func(cmd *cobra.Command, args []string) error {
			// A mistyped NAME that is taken for a key does no harm: without a dot, it is no key either.
			isKey := func(_, word string) bool { return strings.Contains(word, ".") || !policy.InTable(args[1]) }
			project, args, err := a.takeProject(cmd, args, 1, isKey)
			if err != nil {
				return err
			}
			edit := policy.Edit{Key: args[0], Words: args[1:]}
			if key, value, joined := strings.Cut(edit.Key, "="); joined {
				edit.Key, edit.Words = key, append([]string{value}, edit.Words...)
			} else if len(edit.Words) > 1 && edit.Words[0] == "=" {
				edit.Words = edit.Words[1:]
			}
			switch {
			case reset && len(edit.Words) > 0:
				return usageError{hint.Errorf("--default takes no value").Next("To take entries out of a list, use --remove.")}
			case !reset && len(edit.Words) == 0:
				return usageError{hint.Errorf("the value is missing").Next("Usage: %s\nSee the keys and their values with: agentuser policy %s", cmd.UseLine(), project)}
			case reset:
				edit.How = policy.Reset
			case add:
				edit.How = policy.Append
			case remove:
				edit.How = policy.Drop
			}
			return a.set(cmd.Context(), project, edit)
		},
	}
	cmd.Flags().BoolVar(&add, "add", false, "add the values to the list")
	cmd.Flags().BoolVar(&remove, "remove", false, "take the values out of the list")
	cmd.Flags().BoolVar(&reset, "default", false, "take the key out, so that its default applies")
	cmd.MarkFlagsMutuallyExclusive("add", "remove", "default")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return hint.Errorf("%w", err).Next("The flags are --add, --remove and --default. Put -- before a value that starts with a dash.")
	})
	return cmd
}

func completeSetting(_ *cobra.Command, _ string, args []string) ([]cobra.Completion, cobra.ShellCompDirective) {
	switch {
	case len(args) == 0:
		return policy.Keys(), cobra.ShellCompDirectiveNoFileComp
	case strings.HasPrefix(args[0], "files.") || args[0] == "session.path":
		return nil, cobra.ShellCompDirectiveDefault
	}
	return policy.Choices(args[0]), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) set(ctx context.Context, project string, edit policy.Edit) error {
	details, err := settings.Show.Call(ctx, a.client, project)
	if err != nil {
		return err
	}
	if owner, err := people.ByName(ctx, details.Owner); err == nil {
		edit.Home = owner.Home
	}
	outcome, change, err := a.editPolicy(ctx, project, edit)
	if err != nil {
		return err
	}
	setting := safetext.Line(outcome.Setting)
	switch {
	case !outcome.Changed:
		a.printf("Nothing changed: %s has %s\n", project, setting)
	case strings.HasPrefix(edit.Key, "network.") || edit.Key == "git.push" || strings.HasPrefix(edit.Key, "limits."):
		a.printf("%s now has %s\nThis applies at once, in running sessions too.\n", project, setting)
	case outcome.Setting == "session.containers = false":
		a.printf("%s now has %s\nThis applies at once: its engine and its containers have been stopped.\n", project, setting)
	default:
		a.printf("%s now has %s\nThis applies to new sessions. Those that are running keep what they have.\n", project, setting)
	}
	if len(outcome.Dropped) > 0 && edit.How == policy.Replace {
		back := append([]string{"agentuser", "set", project, edit.Key, "--add"}, outcome.Dropped...)
		a.notef("That replaced the whole list. To bring back what it held: %s\n", safetext.Line(safetext.Shell(back...)))
	}
	if edit.Key == "files.hide" || edit.Key == "files.protect" {
		a.noteMissing(details.Dir, outcome.Added)
	}
	if edit.Key == "network.allow" || edit.Key == "network.read_only" {
		a.noteUnreachable(project, details.Network, outcome.Added, edit.Key == "network.read_only")
	}
	if edit.Key == "commands.deny" && len(outcome.Added) > 1 && !strings.Contains(strings.Join(edit.Words, ""), " ") {
		a.notef("Each word has become a rule of its own. For one command with its arguments, put quotes around it: %s\n",
			safetext.Line(safetext.Shell(strings.Join(outcome.Added, " "))))
	}
	a.printWarnings(change)
	return a.noteFeature(ctx, project, edit.Key)
}

// noteUnreachable points out what outranks the hosts that were just allowed.
func (a *app) noteUnreachable(project string, network settings.Network, hosts []string, readOnly bool) {
	allow := []string{"agentuser", "allow", project}
	if readOnly {
		allow = append(allow, "--read-only")
	}
	if network.Mode == netrule.None {
		a.printNotes(hostedit.ModeIsNone(project))
	}
	denied := policy.Rules(network.Deny)
	for _, host := range policy.Rules(hosts) {
		if netrule.AnyCovers(denied, host) {
			a.notef("network.deny still refuses %s. Lift that with: %s\n", host, safetext.Shell(append(allow, host.String())...))
		}
	}
}

// noteMissing points out paths that cover nothing, as when they were typed from a subfolder.
func (a *app) noteMissing(dir string, paths []string) {
	for _, path := range paths {
		path = filepath.Join(dir, path)
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			a.notef("There is no %s yet. Such paths start at the project's folder.\n", safetext.Line(path))
		}
	}
}

// editPolicy makes one edit, and makes it again if somebody else saves the file in between.
func (a *app) editPolicy(ctx context.Context, project string, edit policy.Edit) (outcome policy.Outcome, change settings.PolicyChange, err error) {
	for {
		file, err := settings.GetPolicy.Call(ctx, a.client, project)
		if err != nil {
			return outcome, change, err
		}
		document, err := policy.Open(file.Path, file.Text, policy.Config{Defaults: file.Defaults})
		if err != nil {
			return outcome, change, err
		}
		outcome, err = document.Apply(edit)
		if err != nil || !outcome.Changed {
			return outcome, change, err
		}
		change, err = settings.PutPolicy.Call(ctx, a.client, settings.PolicyEdit{Project: project, Old: file.Text, New: document.Bytes()})
		if !errors.Is(err, policy.ErrStale) {
			return outcome, change, err
		}
	}
}
