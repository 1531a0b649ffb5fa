package logwriter

import (
	"fmt"
	"slices"

	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/netrule"
	"agentuser/internal/sys/safetext"
)

// decided completes e with one of the filter's decisions.
func decided(e journal.Entry, d job.Decision) journal.Entry {
	e.Kind, e.Action, e.Verdict = journal.Network, "connect", journal.Allowed
	e.Reason, e.Host, e.Port, e.Detail = string(d.Reason), d.Host, d.Port, d.Detail
	if d.Request {
		e.Action = "request"
	}
	if d.Address.IsValid() {
		e.Address = d.Address.String()
	}
	if !d.Reason.Allows() {
		e.Verdict = journal.Refused
		if d.Grant != "" {
			e.Items = []string{safetext.Shell("agentuser", "allow", e.Project, d.Grant)}
		}
	}
	return e
}

// maxRefusals bounds the hosts that a session's summary names.
const maxRefusals = 10

// refusals is what was refused during one session.
type refusals struct {
	list []journal.Entry
	more bool
}

// with returns r after one more of the filter's decisions. r must not be used again.
func (r refusals) with(e journal.Entry) refusals {
	reason := netreason.Reason(e.Reason)
	i := slices.IndexFunc(r.list, func(other journal.Entry) bool { return other.Host == e.Host && other.Port == e.Port })
	switch {
	case reason.Allows() && i >= 0 && reason != netreason.Approved && (len(r.list[i].Items) > 0 || unreachable(r.list[i])):
		r.list = slices.Delete(r.list, i, i+1) // it has been allowed, or has worked, since
	case reason.Allows() || i >= 0:
	case len(r.list) < maxRefusals:
		r.list = append(r.list, e)
	default:
		r.more = true
	}
	return r
}

func unreachable(e journal.Entry) bool { return netreason.Reason(e.Reason) == netreason.Unreachable }

// summary returns lines that say what was refused, and what would permit it.
func (r refusals) summary(project string) []string {
	var lines []string
	for _, e := range r.list {
		destination := job.Destination{Host: e.Host, Port: e.Port}.HostPort()
		line := fmt.Sprintf("refused %s: %s", destination, netrule.Explain(netreason.Reason(e.Reason)))
		if unreachable(e) {
			line = fmt.Sprintf("could not reach %s: %s", destination, e.Detail)
		}
		if len(e.Items) > 0 {
			line += ". Permit it with: " + e.Items[0]
		}
		lines = append(lines, line)
	}
	if r.more {
		lines = append(lines, "more were refused. See them with: agentuser log "+project)
	}
	return lines
}
