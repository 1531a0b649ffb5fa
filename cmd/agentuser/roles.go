package main

import (
	"os"
	"slices"

	"agentuser/bwrap"
	"agentuser/internal/admin/provision"
	"agentuser/internal/admin/sshconfig"
	"agentuser/internal/agent/plant"
	"agentuser/internal/agent/reader"
	"agentuser/internal/model/control"
	"agentuser/internal/owner/discover"
	"agentuser/internal/owner/seed"
	"agentuser/internal/owner/writer"
	"agentuser/internal/root/monitor"
	"agentuser/internal/sys/child"
	"agentuser/internal/worker/editor"
	"agentuser/internal/worker/egress"
	"agentuser/internal/worker/gateway"
	"agentuser/internal/worker/logreader"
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
	case reader.Role:
		return func() error { return reader.Main(os.Stdin, os.Stdout) }
	case child.Role:
		return func() error { return child.Main(children()...) }
	}
	return nil
}

// children lists all that root may start this binary as.
func children() []child.Handler {
	return append(slices.Concat(provision.Handlers(), provision.ServiceHandlers(), editor.Handlers()),
		discover.Handler(),
		seed.Handler(),
		plant.Handler(),
		writer.Handler(),
		logreader.Handler(),
		monitor.Gateway.Handler(func(call *child.Call, _ control.None) error { return gateway.Main(call.Parent) }),
		monitor.Filter.Handler(func(call *child.Call, _ control.None) error { return egress.Main(call.Parent) }),
	)
}
