package main

import (
	"strings"

	"github.com/spf13/cobra"

	"agentuser/internal/client/hostedit"
	"agentuser/internal/client/watch"
	"agentuser/internal/model/settings"
	"agentuser/internal/sys/safetext"
)

func networkCommands(a *app) []*cobra.Command {
	return []*cobra.Command{allowCommand(a), revokeCommand(a), watchCommand(a)}
}

// isHost goes by the form alone: a host without a dot, a colon or an @ could be a project's name.
func isHost(_, word string) bool { return strings.ContainsAny(word, ".:@") }

func allowCommand(a *app) *cobra.Command {
	var readOnly bool
	cmd := &cobra.Command{
		Use:   "allow [NAME] HOST[:PORT]...",
		Short: "Let a project's agent connect to hosts",
		Long: `Let a project's agent connect to hosts, in running sessions too.

A host without a port means ports 80 and 443. *.example.com matches subdomains
only. localhost:PORT is one service on this machine. A host on the local network
needs its address, or a range that holds it. @NAME is a preset.

With --read-only the agent can download from the hosts, but not publish or push
to them. Without it, a host that was read-only is allowed in full.`,
		Example: `  agentuser allow myproj docs.python.org '*.githubusercontent.com' github.com:22
  agentuser allow myproj localhost:5432 192.168.1.0/24
  agentuser allow --read-only myproj @npm @github`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeProject,
		RunE: func(cmd *cobra.Command, args []string) error {
			project, hosts, err := a.takeProject(cmd, args, 1, isHost)
			if err != nil {
				return err
			}
			wish := settings.Hosts{Project: project, Hosts: hosts}
			if readOnly {
				wish = settings.Hosts{Project: project, ReadOnly: hosts}
			}
			outcome, err := hostedit.Allow(cmd.Context(), a.client, wish)
			a.printOutcome(outcome)
			return err
		},
	}
	cmd.Flags().BoolVar(&readOnly, "read-only", false, "allow the hosts for downloads only")
	return cmd
}

func (a *app) printOutcome(outcome hostedit.Outcome) {
	for _, line := range outcome.Done {
		a.printf("%s\n", line)
	}
	a.printNotes(outcome.Notes...)
}

func (a *app) printWarnings(change settings.PolicyChange) { a.printNotes(hostedit.Warnings(change)...) }

func (a *app) printNotes(notes ...string) {
	for _, note := range notes {
		a.notef("%s\n", safetext.Line(note))
	}
}

func revokeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "revoke [NAME] HOST[:PORT]...",
		Short: "Take hosts away from a project's agent",
		Long: `Take hosts away from a project's agent, and cut its open connections to them.
That covers read-only hosts too.

A host that a preset, a wildcard or the mode would still allow goes on the
project's deny list, until it is allowed again. So does a read-only host that
has a secret.`,
		Example:           "  agentuser revoke myproj github.com:22 @npm",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeProject,
		RunE: func(cmd *cobra.Command, args []string) error {
			project, hosts, err := a.takeProject(cmd, args, 1, isHost)
			if err != nil {
				return err
			}
			outcome, err := hostedit.Revoke(cmd.Context(), a.client, settings.Hosts{Project: project, Hosts: hosts})
			a.printOutcome(outcome)
			return err
		},
	}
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
