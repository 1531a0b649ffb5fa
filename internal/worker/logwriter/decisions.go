package logwriter

import (
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/pushrule"
	"agentuser/internal/model/run"
	"agentuser/internal/sys/safetext"
)

// decided completes e with one of the filter's decisions.
func decided(e journal.Entry, d job.Decision) journal.Entry {
	e.Kind, e.Action, e.Verdict = journal.Network, "connect", journal.Allowed
	e.Reason, e.Host, e.Port, e.Detail, e.Count = string(d.Reason), d.Host, d.Port, d.Detail, d.Count
	if d.Address.IsValid() {
		e.Address = d.Address.String()
	}
	switch {
	case d.Push != nil, d.Reason == netreason.OtherBranch: // one that could not be read has no refs
		e.Action = "push"
	case d.Request:
		e.Action = "request"
	case d.Port == 0:
		e.Action = "lookup"
	}
	for _, update := range d.Push {
		e.Items = append(e.Items, run.Push{Ref: update.Ref, Old: update.Old, New: update.New}.Item())
	}
	if d.Reason.Allows() {
		return e
	}
	e.Verdict = journal.Refused
	for _, update := range d.Push {
		if remedy := pushrule.Remedy(e.Project, update.Ref); remedy != "" && d.Reason == netreason.OtherBranch {
			e.Items = append(e.Items, remedy)
		}
	}
	if d.Grant != "" {
		e.Items = append(e.Items, safetext.Shell("agentuser", "allow", e.Project, d.Grant))
	}
	return e
}

// traffic turns the filter's count of bytes into an entry for a tally.
func traffic(d job.Decision) journal.Entry {
	return journal.Entry{Kind: journal.Network, Action: "traffic", Host: d.Host, Port: d.Port, Sent: d.Traffic.Sent, Received: d.Traffic.Received}
}
