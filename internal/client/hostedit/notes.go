package hostedit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"agentuser/internal/model/aptsource"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/preset"
	"agentuser/internal/model/settings"
	"agentuser/internal/sys/safetext"
)

// ModeIsNone is the note for a project whose rules have no effect yet.
func ModeIsNone(project string) string {
	return fmt.Sprintf("The project's network mode is none, so it reaches no host yet. Change that with: agentuser set %s network.mode allowlist", project)
}

// Warnings returns the service's warnings as notes.
func Warnings(change settings.PolicyChange) (notes []string) {
	for _, warning := range change.Warnings {
		notes = append(notes, "Warning: "+warning)
	}
	return notes
}

// readOnlyAddressNotes points out a mirror on the company's network whose name is allowed in full, while its address is not.
func readOnlyAddressNotes(ctx context.Context, d settings.Details) []string {
	readOnly := policy.Rules(d.Network.ReadOnlyHosts)
	if !slices.ContainsFunc(readOnly, func(rule netrule.Rule) bool { return rule.Name() == "" }) {
		return nil
	}
	names := slices.DeleteFunc(policy.Rules(d.Network.Hosts), func(rule netrule.Rule) bool { return rule.Name() == "" || slices.Contains(readOnly, rule) })
	var missing []string
	for _, address := range policy.Rules(privateAddresses(ctx, names)) {
		if slices.Contains(readOnly, address) {
			missing = append(missing, address.String())
		}
	}
	if missing == nil {
		return nil
	}
	return []string{"A host that is allowed in full is refused while its address is read-only. Type too: " + allowCommand(d.Name, missing)}
}

func allowCommand(project string, hosts []string) string {
	return safetext.Shell(append([]string{"agentuser", "allow", project}, hosts...)...)
}

// AptNotes says what keeps apt in a project's sandboxes from reaching the machine's sources.
func AptNotes(ctx context.Context, d settings.Details) (notes []string) {
	sources := aptsource.Read("/")
	for _, leftOut := range sources.LeftOut {
		notes = append(notes, fmt.Sprintf("Sandboxes do without the apt source in %s.", leftOut))
	}
	public, others := sources.Hosts()
	if len(public)+len(others) == 0 {
		return append(notes, fmt.Sprintf("This machine has no apt sources on the web, so %s allows nothing, and apt installs nothing.", preset.Apt))
	}
	var missing []string
	if !slices.Contains(slices.Concat(d.Network.Allow, d.Network.ReadOnly), preset.Apt) && !ReachesAll(d.Network, policy.Rules(public)) {
		missing = append(missing, preset.Apt)
	}
	allowed := policy.Rules(d.Network.Hosts)
	for _, rule := range policy.Rules(append(others, privateAddresses(ctx, policy.Rules(public))...)) {
		if !netrule.AnyCovers(allowed, rule) && !slices.Contains(missing, rule.String()) {
			missing = append(missing, rule.String())
		}
	}
	if missing != nil {
		notes = append(notes, "For apt to reach this machine's sources, type: "+allowCommand(d.Name, missing))
	}
	return notes
}

// privateAddresses returns the further rules that those of the hosts need which are on a company's network.
func privateAddresses(ctx context.Context, hosts []netrule.Rule) []string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	found := make([][]string, len(hosts))
	var lookups sync.WaitGroup
	for i, host := range hosts {
		lookups.Go(func() { found[i] = host.PrivateGrants(ctx) })
	}
	lookups.Wait()
	return slices.Concat(found...)
}

// ReachesAll reports whether no rule needs adding for these public hosts. One that the owner has denied needs none.
func ReachesAll(network settings.Network, hosts []netrule.Rule) bool {
	decided := policy.Rules(slices.Concat(network.Hosts, network.Deny))
	return network.Mode == netrule.Public || !slices.ContainsFunc(hosts, func(host netrule.Rule) bool { return !netrule.AnyCovers(decided, host) })
}

// namesApt reports whether one of the typed hosts is that preset.
func namesApt(hosts []string) bool {
	return slices.ContainsFunc(hosts, func(host string) bool { return strings.EqualFold(strings.TrimSpace(host), preset.Apt) })
}
