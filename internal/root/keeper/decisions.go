package keeper

import (
	"slices"
	"strings"

	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/sys/safetext"
)

// decided logs one of the filter's decisions.
func (n *network) decided(d job.Decision) {
	k := n.keeper
	k.networks.mu.Lock()
	members := slices.Clone(n.members)
	k.networks.mu.Unlock()
	var humans, sessions []string // all of them, as the network cannot tell them apart
	for _, m := range members {
		if humans = append(humans, m.human); m.session != "" {
			sessions = append(sessions, m.session)
		}
	}
	slices.Sort(humans)
	entry := journal.Entry{
		Kind: journal.Network, Action: "connect", Human: strings.Join(slices.Compact(humans), ","), Draft: n.draft,
		Verdict: journal.Allowed, Reason: string(d.Reason), Host: d.Host, Port: d.Port, Detail: d.Detail,
	}
	if d.Request {
		entry.Action = "request"
	}
	if d.Address.IsValid() {
		entry.Address = d.Address.String()
	}
	if !d.Reason.Allows() {
		entry.Verdict = journal.Refused
		if d.Grant != "" {
			entry.Items = []string{safetext.Shell("agentuser", "allow", k.Project.Name, d.Grant)}
		}
	}
	k.log(entry, sessions...)
}
