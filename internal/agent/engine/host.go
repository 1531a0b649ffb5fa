package engine

import (
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
)

// host is what containers take for their machine. It says a *hint.Failure, which if nil comes with its network.
// At the relay's answer it starts the daemon, and says another. It stops the daemon when the relay has no more to say.
const host child.Service[system.EngineConfig] = "host"

func runHost(call *child.Call, config system.EngineConfig) error {
	relay := call.Parent
	namespace, err := prepareHost(config)
	if err != nil {
		return relay.Send(hint.Pack(err))
	}
	_ = relay.Send(hint.Pack(nil), namespace) // the next read reports it
	_ = namespace.Close()
	if err := relay.Receive(nil); err != nil {
		return err
	}
	ctx, cancel := relay.UntilHangup(context.Background())
	defer cancel()
	d, err := startDaemon(ctx)
	if _ = relay.Send(hint.Pack(err)); err != nil { // if the relay has gone, ctx ends
		return err
	}
	go d.attend(ctx)
	select {
	case <-ctx.Done():
		d.stop()
	case <-d.ended:
	}
	return nil
}

// prepareHost returns the host's network namespace.
func prepareHost(config system.EngineConfig) (*os.File, error) {
	if err := refusals(config.Nested).Load(); err != nil {
		return nil, err
	}
	// Standard error leads to the service's log, which is no place for a container to write.
	if err := openLog(); err != nil {
		return nil, err
	}
	if err := mountFiles(); err != nil {
		return nil, err
	}
	if name, err := os.ReadFile("/etc/hostname"); err == nil {
		_ = unix.Sethostname([]byte(strings.TrimSpace(string(name)))) // the machine's would do as well
	}
	if err := route(); err != nil {
		return nil, fmt.Errorf("set up its network: %w", err)
	}
	if err := redirect(); err != nil {
		return nil, hint.Errorf("load its nftables rules: %w", err).
			Next("An administrator can load the kernel's modules: sudo modprobe -a nft_nat nft_fib_ipv4 nft_reject_ipv4")
	}
	return os.Open("/proc/self/ns/net")
}
