package identity

import (
	"cmp"
	"context"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/job"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
)

// Account is child.Confined for one of the service's accounts.
func Account(ctx context.Context, users *people.Cache, name string) (child.Identity, error) {
	user, err := users.ByName(ctx, name)
	if err != nil {
		return child.Identity{}, hint.Errorf("this machine is not set up: %w", err).Next("Run: sudo agentuser setup")
	}
	return child.Confined(user), nil
}

// OfService returns those of the monitor's and the keepers' children.
func OfService(ctx context.Context) (job.Identities, error) {
	gateway, gatewayErr := Account(ctx, new(people.Cache), layout.GatewayUser)
	filter, filterErr := Account(ctx, new(people.Cache), layout.FilterUser)
	helper, helperErr := Account(ctx, new(people.Cache), layout.HelperUser)
	as := job.Identities{Gateway: gateway, Filter: filter, Helper: helper, Disk: helper, Network: helper}
	as.Filter.Offline = false
	// It reads any folder, and which files an agent's processes hold. It can write nothing.
	as.Disk.Keep = []uintptr{unix.CAP_DAC_READ_SEARCH, unix.CAP_SYS_PTRACE, unix.CAP_CHECKPOINT_RESTORE}
	// It reads no input, and ends once it has set up its own empty namespace.
	as.Network.Keep = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE}
	return as, cmp.Or(gatewayErr, filterErr, helperErr)
}
