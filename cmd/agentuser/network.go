package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"agentuser/internal/client/watch"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/settings"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

func networkCommands(a *app) []*cobra.Command {
	return []*cobra.Command{allowCommand(a), revokeCommand(a), watchCommand(a)}
}

const modeIsNone = "The project's network mode is none, so it reaches no host yet. Change that with: agentuser set %s network.mode allowlist\n"

// isHost goes by the form alone: a host without a dot, a colon or an @ could be a project's name.
func isHost(_, word string) bool { return strings.ContainsAny(word, ".:@") }

func allowCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "allow [NAME] HOST[:PORT]...",
		Short: "Let a project's agent connect to hosts",
		Long: `Let a project's agent connect to hosts, in running sessions too.

A host without a port means ports 80 and 443. *.example.com matches subdomains
only. localhost:PORT is one service on this machine. A host on the local network
needs its address, or a range that holds it. @NAME is a preset.`,
		Example: `  agentuser allow myproj docs.python.org '*.githubusercontent.com' github.com:22
  agentuser allow myproj localhost:5432 192.168.1.0/24 @npm`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeProject,
		RunE: func(cmd *cobra.Command, args []string) error {
			project, hosts, err := a.takeProject(cmd, args, 1, isHost)
			if err != nil {
				return err
			}
			change, err := settings.Allow.Call(cmd.Context(), a.client, settings.Hosts{Project: project, Hosts: hosts})
			if err != nil {
				return err
			}
			if len(change.Changed) == 0 {
				a.printf("Nothing changed: %s allows that already.\n", project)
			} else {
				a.printf("Allowed for %s: %s\n", project, strings.Join(change.Changed, ", "))
			}
			if change.Mode == netrule.None {
				a.notef(modeIsNone, project)
			}
			if !namesApt(hosts) {
				return nil
			}
			details, err := settings.Show.Call(cmd.Context(), a.client, project)
			if err == nil {
				a.noteApt(cmd.Context(), details)
			}
			return err
		},
	}
}

func revokeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "revoke [NAME] HOST[:PORT]...",
		Short: "Take hosts away from a project's agent",
		Long: `Take hosts away from a project's agent, and cut its open connections to them.

A host that a preset, a wildcard or the mode would still allow goes on the
project's deny list, until it is allowed again.`,
		Example:           "  agentuser revoke myproj github.com:22 @npm",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeProject,
		RunE: func(cmd *cobra.Command, args []string) error {
			project, hosts, err := a.takeProject(cmd, args, 1, isHost)
			if err != nil {
				return err
			}
			change, err := settings.Revoke.Call(cmd.Context(), a.client, settings.Hosts{Project: project, Hosts: hosts})
			if err != nil {
				return err
			}
			if len(change.Changed) == 0 {
				a.printf("Nothing changed: the policy of %s does not allow that. See what it allows with: agentuser show %[1]s\n", project)
			} else {
				a.printf("Revoked for %s: %s\n", project, strings.Join(change.Changed, ", "))
			}
			return checkNoSecretAllows(cmd.Context(), a, project, policy.Rules(hosts))
		},
	}
}

// checkNoSecretAllows fails if a revoked host can still be reached because it has a secret.
func checkNoSecretAllows(ctx context.Context, a *app, project string, revoked []netrule.Rule) error {
	secrets, err := settings.ListSecrets.Call(ctx, a.client, project)
	if err != nil || len(secrets) == 0 {
		return err
	}
	details, err := settings.Show.Call(ctx, a.client, project)
	if err != nil {
		return err
	}
	denied := policy.Rules(details.Network.Deny)
	for _, secret := range secrets {
		for _, host := range policy.Rules(secret.Hosts) {
			covers := func(r netrule.Rule) bool { return r.Covers(host) }
			if slices.ContainsFunc(revoked, covers) && !slices.ContainsFunc(denied, covers) {
				next := "Remove that with: agentuser secret rm " + project + " " + secret.Name
				if secret.All {
					next = "That serves all of the owner's projects. Keep this one from the host with: " +
						safetext.Shell("agentuser", "set", project, "network.deny", "--add", host.String())
				}
				return hint.Errorf("%s is still allowed, as the host of the secret %s", host, secret.Name).Next("%s", next)
			}
		}
	}
	return nil
}

func watchCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "watch [NAME]",
		Short: "See sessions and connections live, and answer the agent's requests",
		Long: `See sessions and network decisions as they happen, for one project or all of yours.

In a project whose network mode is ask, a connection to an unknown host waits
here for its owner: o allows it once, a always, and n refuses it. q quits.

Without a terminal, watch prints one line for each event and answers nothing.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeProject,
		RunE: func(cmd *cobra.Command, args []string) error {
			project := strings.Join(args, "")
			if isTerminal(a.in) && isTerminal(a.out) {
				return watch.Run(cmd.Context(), a.client, project, a.in, a.out)
			}
			return watch.Print(cmd.Context(), a.client, project, a.out)
		},
	}
}
