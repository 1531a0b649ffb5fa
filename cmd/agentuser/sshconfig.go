package main

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"agentuser/internal/admin/sshconfig"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
)

func sshConfigCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "ssh-config HOST",
		Short: "Print the lines that let a laptop's ssh enter your projects",
		Long: `Print lines for the ~/.ssh/config of another machine, such as a laptop. HOST is what
you type there after ssh to reach this machine. With the lines, ssh, scp and editors
enter any of your projects through your ordinary login, and are logged as you.
The other machine needs OpenSSH 8.5 or later.

If an earlier setting in that file is in the way, such as a ProxyJump, ssh stops and
says so. Move the lines to the top of the file then.`,
		Example: `  ssh ws agentuser ssh-config ws >>~/.ssh/config
  ssh agent-myproj@ws claude`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.printSSHConfig(cmd.Context(), args[0]) },
	}
}

// printSSHConfig adds no note on standard error, which ssh -t would send into the file too.
func (a *app) printSSHConfig(ctx context.Context, host string) error {
	me, err := people.ByUID(ctx, uint32(os.Getuid()))
	if err != nil {
		return err
	}
	host = strings.TrimPrefix(host, me.Name+"@")
	if err := sshconfig.CheckHost(host); err != nil {
		return usageError{err}
	}
	dropIn, dropInErr := os.ReadFile(layout.SSHDropIn)
	knownHosts, knownHostsErr := os.ReadFile(layout.KnownHosts)
	text, err := sshconfig.Laptop{Host: host, Person: me.Name, DropIn: dropIn, KnownHosts: knownHosts}.Text()
	if err := cmp.Or(dropInErr, knownHostsErr, err); err != nil {
		return hint.Errorf("agentuser is not set up on this machine: %w", err).Next("Run there: sudo agentuser setup")
	}
	_, err = a.out.Write(text)
	return err
}
