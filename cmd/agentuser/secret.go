package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"agentuser/internal/model/preset"
	"agentuser/internal/model/secret"
	"agentuser/internal/model/settings"
	"agentuser/internal/sys/hint"
)

func secretCommands(a *app) []*cobra.Command {
	return []*cobra.Command{parent("secret", "Let an agent use a key that it cannot read",
		secretSetCommand(a), secretListCommand(a), secretRemoveCommand(a))}
}

func secretSetCommand(a *app) *cobra.Command {
	var s secret.Secret
	cmd := &cobra.Command{
		Use:   "set NAME VAR",
		Short: "Store a key, read from standard input or a hidden prompt",
		Long: `Store a key for the project NAME. In the sandbox the variable VAR holds a
placeholder, which the filter swaps for the key in HTTPS requests to its hosts.

These variables need no --host:
  ` + strings.Join(preset.SecretVariables(), "\n  "),
		Example: `  agentuser secret set myproj ANTHROPIC_API_KEY
  agentuser secret set myproj GITLAB_TOKEN --host gitlab.com --header Private-Token < token.txt`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 2 {
				return hint.Errorf("the value does not go on the command line, where others can see it").
					Next("Leave it out to be asked for it, or pipe it in.")
			}
			return cobra.ExactArgs(2)(cmd, args)
		},
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 1 {
				return preset.SecretVariables(), cobra.ShellCompDirectiveNoFileComp
			}
			return a.completeProject(cmd, args, typed)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			s.Name = args[1]
			return a.setSecret(cmd.Context(), args[0], s)
		},
	}
	cmd.Flags().StringSliceVar(&s.Hosts, "host", nil, "a `HOST[:PORT]` that may be sent the key; can be repeated")
	cmd.Flags().StringVar(&s.Header, "header", "", "the `name` of the header that carries it, if not Authorization, x-api-key or x-goog-api-key")
	return cmd
}

func (a *app) setSecret(ctx context.Context, project string, s secret.Secret) error {
	// This also refuses an unknown project before anybody types a key.
	existing, err := settings.ListSecrets.Call(ctx, a.client, project)
	if err != nil {
		return err
	}
	for _, old := range existing {
		if old.Name == s.Name && len(s.Hosts) == 0 { // a new value for the same use
			s.Hosts, s.Header = old.Hosts, cmp.Or(s.Header, old.Header)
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
	change, err := settings.SetSecret.Call(ctx, a.client, settings.NewSecret{Project: project, Secret: s})
	if err != nil {
		return err
	}
	a.printf("Stored %s. In %s it holds a placeholder, and the key goes only to %s.\n", s.Name, project, secretHosts(change.Info))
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
	cmd := &cobra.Command{
		Use:               "list [NAME]",
		Aliases:           []string{"ls"},
		Short:             "List a project's secrets, without their values",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeProject,
		RunE: func(cmd *cobra.Command, args []string) error {
			project, _, err := a.locate(cmd.Context(), strings.Join(args, ""))
			if err != nil {
				return err
			}
			secrets, err := settings.ListSecrets.Call(cmd.Context(), a.client, project)
			switch {
			case err != nil:
				return err
			case asJSON:
				return a.printJSON(secrets)
			case len(secrets) == 0:
				a.notef("%s has no secrets. Add one with: agentuser secret set %s VAR\n", project, project)
				return nil
			}
			rows := [][]string{{"VARIABLE", "HOSTS", "HEADER", "SET"}}
			for _, s := range secrets {
				rows = append(rows, []string{s.Name, secretHosts(s), cmp.Or(s.Header, "-"), s.Changed.Local().Format(time.DateTime)})
			}
			return a.printTable(rows)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func secretRemoveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "rm NAME VAR",
		Aliases:           []string{"remove"},
		Short:             "Remove a secret, also from running sessions",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: a.completeProject,
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := settings.RemoveSecret.Call(cmd.Context(), a.client, settings.SecretName{Project: args[0], Name: args[1]}); err != nil {
				return err
			}
			a.printf("Removed %s from %s.\n", args[1], args[0])
			return nil
		},
	}
}
