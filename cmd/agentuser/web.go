package main

import (
	"context"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"agentuser/internal/admin/audit"
	"agentuser/internal/client/web"
	"agentuser/internal/model/control"
)

func webCommands(a *app) []*cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use:   "web",
		Short: "Serve a dashboard on this machine's loopback",
		Long: `Serve a dashboard of your projects, sessions, connections and drafts, and for root the audit.
The address that it prints holds a token: whoever has that can act as you, until you press Ctrl-C.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			if _, err := control.Ping.Call(ctx, a.client, control.None{}); err != nil {
				return err
			}
			dashboard, err := web.Listen(a.client, port, auditForDashboard)
			if err != nil {
				return err
			}
			// No browser is started: its arguments would show the token to every user.
			a.printf("%s\n", dashboard.URL())
			a.notef("Open that address, and keep it to yourself. Ctrl-C ends the dashboard.\n")
			return dashboard.Serve(ctx)
		},
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "the `port` to listen on (default: any free one)")
	return []*cobra.Command{cmd}
}

func auditForDashboard(ctx context.Context) (any, error) { return audit.Run(ctx, audit.Options{}) }
