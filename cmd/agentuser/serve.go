package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"agentuser/internal/root/monitor"
	"agentuser/internal/sys/hint"
)

func serveCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use:   "serve",
		Short: "Run the service in the foreground",
		Long: `Run the service in the foreground, as systemd does. "agentuser setup" starts it for you.
SIGTERM or Ctrl-C ends every session and then the service.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if os.Geteuid() != 0 {
				return hint.Errorf("the service must run as root").Next("Start it with: sudo agentuser setup")
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
			defer stop()
			return monitor.Serve(ctx, version, func() { _, _ = daemon.SdNotify(false, daemon.SdNotifyReady) })
		},
	}}
}
