package keeper

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/netreason"
	"agentuser/internal/sys/safetext"
)

// decided logs one of the filter's decisions.
func (k *keeper) decided(d job.Decision) {
	members := k.networks.find(d.Network)
	humans := make([]string, len(members)) // all of them, as the network cannot tell them apart
	for i, m := range members {
		humans[i] = m.human
		m.refusals.note(d)
	}
	slices.Sort(humans)
	entry := journal.Entry{
		Kind: journal.Network, Action: "connect", Human: strings.Join(slices.Compact(humans), ","), Draft: DraftOf(d.Network),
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
			entry.Items = []string{remedy(k.Project.Name, d)}
		}
	}
	k.log(entry)
}

// remedy is the command that would permit what was refused for want of a Grant.
func remedy(project string, d job.Decision) string {
	return safetext.Shell("agentuser", "allow", project, d.Grant)
}

// maxRefusals bounds the hosts that a session's summary names.
const maxRefusals = 10

// refusals collects what was refused during one session. The zero value is ready.
type refusals struct {
	mu   sync.Mutex
	list []job.Decision
	more bool
}

func (r *refusals) note(d job.Decision) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.list, func(other job.Decision) bool { return other.Destination == d.Destination })
	switch {
	case d.Reason.Allows() && i >= 0 && d.Reason != netreason.Approved && (r.list[i].Grant != "" || r.list[i].Reason == netreason.Unreachable):
		r.list = slices.Delete(r.list, i, i+1) // it has been allowed, or has worked, since
	case d.Reason.Allows() || i >= 0:
	case len(r.list) < maxRefusals:
		r.list = append(r.list, d)
	default:
		r.more = true
	}
}

// summary returns lines that say what was refused, and what would permit it.
func (r *refusals) summary(project string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var lines []string
	for _, d := range r.list {
		line := fmt.Sprintf("refused %s: %s", d.HostPort(), d.Reason.Explain())
		if d.Reason == netreason.Unreachable {
			line = fmt.Sprintf("could not reach %s: %s", d.HostPort(), safetext.Line(d.Detail))
		}
		if d.Grant != "" {
			line += ". Permit it with: " + remedy(project, d)
		}
		lines = append(lines, line)
	}
	if r.more {
		lines = append(lines, "more were refused. See them with: agentuser log "+project)
	}
	return lines
}
