package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"agentuser/internal/admin/service"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
)

func serveCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use:   "serve",
		Short: "Run the service in the foreground",
		Long: `Run the service in the foreground, as systemd does. "agentuser setup" starts it for you.
SIGTERM or Ctrl-C ends every session and then the service. SIGHUP ends only the service, for a
restart: sessions go on, and the next service finds them.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if os.Geteuid() != 0 {
				return hint.Errorf("the service must run as root").Next("Start it with: sudo agentuser setup")
			}
			ctx, end := context.WithCancelCause(cmd.Context())
			defer end(nil)
			signals := make(chan os.Signal, 1)
			signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
			go func() {
				if <-signals == syscall.SIGHUP {
					end(child.ErrHandedOn)
				}
				end(nil)
			}()
			return service.Run(ctx, version, func() { _, _ = daemon.SdNotify(false, daemon.SdNotifyReady) })
		},
	}}
}
