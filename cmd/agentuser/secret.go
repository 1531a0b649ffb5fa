package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"agentuser/internal/model/control"
	"agentuser/internal/model/preset"
	"agentuser/internal/model/secret"
	"agentuser/internal/model/settings"
	"agentuser/internal/sys/hint"
)

func secretCommands(a *app) []*cobra.Command {
	return []*cobra.Command{parent("secret", "Let an agent use a key that it cannot read",
		secretSetCommand(a), secretListCommand(a), secretRemoveCommand(a))}
}

// secretScope is whose secrets a command is about: one project's, or with
// --all those that serve all of the caller's projects.
type secretScope struct {
	all     bool
	project string
}

func (s *secretScope) addFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&s.all, "all", false, "for all of your projects, present and future, instead of NAME")
}

func (s *secretScope) String() string {
	if s.all {
		return "all of your projects"
	}
	return s.project
}

// findSecret reads the arguments [NAME] VAR into scope, and returns VAR.
func (a *app) findSecret(cmd *cobra.Command, scope *secretScope, args []string) (variable string, err error) {
	if !scope.all {
		if scope.project, args, err = a.takeProject(cmd, args, 1, nil); err != nil {
			return "", err
		}
	}
	return args[0], nil
}

func (a *app) listSecrets(ctx context.Context, scope *secretScope) ([]secret.Info, error) {
	if scope.all {
		return settings.ListOwnersSecrets.Call(ctx, a.client, control.None{})
	}
	return settings.ListSecrets.Call(ctx, a.client, scope.project)
}

func secretSetCommand(a *app) *cobra.Command {
	var s secret.Secret
	var scope secretScope
	cmd := &cobra.Command{
		Use:   "set [NAME] VAR",
		Short: "Store a key, read from standard input or a hidden prompt",
		Long: `Store a key for the project NAME, for the one that holds the current folder, or with --all
for all of your projects. In the sandbox the variable VAR holds a placeholder, which the
filter swaps for the key in HTTPS requests to its hosts.

With --only, those hosts get no other credential in a header or a URL, so the agent cannot
send the project to another account there. A new value keeps that; --only=false ends it.

Well-known variables need no --host, and --help lists them.`,
		Example: `  agentuser secret set --all ANTHROPIC_API_KEY
  agentuser secret set myproj GITLAB_TOKEN --host gitlab.com --header Private-Token < token.txt`,
		Args: func(cmd *cobra.Command, args []string) error {
			// No project has a capital letter, so the first of two is then the variable.
			if len(args) > 2 || len(args) == 2 && (scope.all || args[0] != strings.ToLower(args[0])) {
				return hint.Errorf("the value does not go on the command line, where others can see it").
					Next("Give only NAME VAR, or --all VAR. You are asked for the value, or can pipe it in.")
			}
			return cobra.MinimumNArgs(1)(cmd, args)
		},
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 1 && !scope.all || len(args) == 0 && scope.all {
				return preset.SecretVariables(), cobra.ShellCompDirectiveNoFileComp
			}
			return a.completeProject(cmd, args, typed)
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if s.Name, err = a.findSecret(cmd, &scope, args); err != nil {
				return err
			}
			return a.setSecret(cmd.Context(), &scope, s, cmd.Flags().Changed("only"))
		},
	}
	cmd.SetHelpFunc(func(cmd *cobra.Command, args []string) { // only now, or every command would wait for the presets to be read
		cmd.Long += "\n  " + strings.Join(preset.SecretVariables(), "\n  ")
		cmd.Root().HelpFunc()(cmd, args)
	})
	scope.addFlag(cmd)
	cmd.Flags().StringSliceVar(&s.Hosts, "host", nil, "a `HOST[:PORT]` that may be sent the key; can be repeated")
	cmd.Flags().StringVar(&s.Header, "header", "", "the `name` of the header that carries it, if not Authorization, x-api-key or x-goog-api-key")
	cmd.Flags().BoolVar(&s.Only, "only", false, "refuse requests to its hosts that carry any other credential")
	return cmd
}

// setSecret keeps what the secret had of each flag that is not given.
func (a *app) setSecret(ctx context.Context, scope *secretScope, s secret.Secret, onlyGiven bool) error {
	// This also refuses an unknown project before anybody types a key.
	existing, err := a.listSecrets(ctx, scope)
	if err != nil {
		return err
	}
	for _, old := range existing {
		if old.Name == s.Name && len(s.Hosts) == 0 { // a new value for the same use
			s.Hosts, s.Header = old.Hosts, cmp.Or(s.Header, old.Header)
		}
		if old.Name == s.Name && !onlyGiven {
			s.Only = old.Only
		}
	}
	if len(s.Hosts) == 0 {
		s.Hosts = preset.SecretHosts(s.Name)
	}
	if err := s.Check(); err != nil {
		return err
	}
	if s.Value, err = a.readSecret(ctx, s.Name); err != nil {
		return err
	}
	op := settings.SetSecret
	if scope.all {
		op = settings.SetOwnersSecret
	}
	change, err := op.Call(ctx, a.client, settings.NewSecret{Project: scope.project, Secret: s})
	if err != nil {
		return err
	}
	a.printf("Stored %s. In %s it holds a placeholder, and the key goes only to %s.\n", s.Name, scope, secretHosts(change.Info))
	switch {
	case s.Only && !change.Only: // the service drops a key that it does not know
		return hint.Errorf("the running service is too old for --only, so other credentials still pass").Next("Have root run `agentuser setup`, and set the secret again.")
	case change.Only:
		a.printf("No other credential may go there.\n")
	}
	for _, warning := range change.Warnings {
		a.notef("%s\n", warning)
	}
	return nil
}

// readSecret reads a value from standard input, without an echo if that is a terminal.
func (a *app) readSecret(ctx context.Context, name string) (secret.Value, error) {
	fd := int(a.in.Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return secret.ReadValue(a.in)
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM) // so that the echo comes back
	defer stop()
	defer a.notef("\n")
	a.notef("Value of %s (not shown): ", name)
	var typed []byte
	done := make(chan error, 1)
	go func() {
		var err error
		typed, err = term.ReadPassword(fd)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", errors.Join(errors.New("interrupted: nothing was stored"), term.Restore(fd, before))
	case err := <-done:
		if err != nil {
			return "", err
		}
		return secret.ReadValue(strings.NewReader(string(typed)))
	}
}

func secretHosts(info secret.Info) string {
	hosts := make([]string, len(info.Hosts))
	for i, host := range info.Hosts {
		hosts[i] = strings.TrimSuffix(host, ":443")
	}
	return strings.Join(hosts, ", ")
}

func secretListCommand(a *app) *cobra.Command {
	var asJSON bool
	var scope secretScope
	cmd := &cobra.Command{
		Use:               "list [NAME]",
		Aliases:           []string{"ls"},
		Short:             "List a project's secrets, without their values",
		Args:              scope.args(0),
		ValidArgsFunction: a.completeProject,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if !scope.all {
				if scope.project, _, err = a.locate(cmd.Context(), strings.Join(args, "")); err != nil {
					return err
				}
			}
			secrets, err := a.listSecrets(cmd.Context(), &scope)
			switch {
			case err != nil:
				return err
			case asJSON:
				return a.printJSON(secrets)
			case len(secrets) == 0 && scope.all:
				a.notef("You have no secrets for all of your projects. Add one with: agentuser secret set --all VAR\n")
				return nil
			case len(secrets) == 0:
				a.notef("%s has no secrets. Add one with: agentuser secret set %[1]s VAR\n", scope.project)
				return nil
			}
			rows := [][]string{{"VARIABLE", "HOSTS", "HEADER", "SET", "FOR", "ONLY"}}
			for _, s := range secrets {
				serves := scope.project
				if s.All {
					serves = "all projects"
				}
				only := "no"
				if s.Only {
					only = "yes"
				}
				rows = append(rows, []string{s.Name, secretHosts(s), cmp.Or(s.Header, "-"), s.Changed.Local().Format(time.DateTime), serves, only})
			}
			return a.printTable(rows)
		},
	}
	scope.addFlag(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// args accepts n arguments, and before them a project's name unless there is --all.
func (s *secretScope) args(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if s.all && len(args) > n {
			return errors.New("give a project's name or --all, but not both")
		}
		return cobra.RangeArgs(n, n+1)(cmd, args)
	}
}

func secretRemoveCommand(a *app) *cobra.Command {
	var scope secretScope
	cmd := &cobra.Command{
		Use:               "rm [NAME] VAR",
		Aliases:           []string{"remove"},
		Short:             "Remove a secret, also from running sessions",
		Args:              scope.args(1),
		ValidArgsFunction: a.completeProject,
		RunE: func(cmd *cobra.Command, args []string) error {
			variable, err := a.findSecret(cmd, &scope, args)
			if err != nil {
				return err
			}
			op := settings.RemoveSecret
			if scope.all {
				op = settings.RemoveOwnersSecret
			}
			if _, err := op.Call(cmd.Context(), a.client, settings.SecretName{Project: scope.project, Name: variable}); err != nil {
				return err
			}
			switch {
			case scope.all:
				a.printf("Removed %s from all of your projects, but for those that have their own.\n", variable)
			case slices.Contains(a.ownersSecretsIn(cmd.Context(), scope.project), variable):
				a.printf("Removed %s from %s, which now gets the one that is set for all projects.\n", variable, scope.project)
			default:
				a.printf("Removed %s from %s.\n", variable, scope.project)
			}
			return nil
		},
	}
	scope.addFlag(cmd)
	return cmd
}

// ownersSecretsIn names the secrets that a project has from --all. It serves a
// remark on a change that has been made, so a failure is not reported.
func (a *app) ownersSecretsIn(ctx context.Context, project string) (names []string) {
	secrets, _ := settings.ListSecrets.Call(ctx, a.client, project)
	for _, s := range secrets {
		if s.All {
			names = append(names, s.Name)
		}
	}
	return names
}
