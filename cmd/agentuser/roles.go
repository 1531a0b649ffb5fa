package main

import (
	"os"

	"agentuser/bwrap"
	"agentuser/internal/asowner"
	"agentuser/internal/draft/reader"
	"agentuser/internal/draft/writer"
	"agentuser/internal/egress"
	"agentuser/internal/gateway"
	"agentuser/internal/monitor"
	"agentuser/internal/provision"
	"agentuser/internal/sshconfig"
	"agentuser/internal/worker"
	"agentuser/sshgate"
)

// role returns what a child of agentuser, or of ssh, is to do, and nil for the
// command line. Several roles are on every login's path, so they skip cobra.
func role(args []string) func() error {
	if len(args) < 2 {
		return nil
	}
	switch args[1] {
	case sshconfig.ProxyRole:
		return proxyRole
	case bwrap.InitRole:
		return func() error { return bwrap.Init(sshgate.ApplyModes) }
	case monitor.SFTPRole:
		return sftpServerRole
	case monitor.GatewayRole:
		return func() error { return worker.Main("agentuser-gate", gateway.Main) }
	case monitor.FilterRole:
		return func() error { return worker.Main("agentuser-net", egress.Main) }
	case reader.Role:
		return func() error { return reader.Main(os.Stdin, os.Stdout) }
	case asowner.Role:
		return func() error { return asowner.Main(append(provision.Jobs(), writer.Job)...) }
	}
	return nil
}
