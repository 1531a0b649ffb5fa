package run

import (
	"cmp"
	"slices"
	"strings"

	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/pushrule"
)

// Format is the version of the files that are kept for a report.
const Format = 1

// The bounds of a Tally.
const (
	MaxHosts    = 500
	MaxRefusals = 100
	MaxPushes   = 200
	MaxBeside   = 20
)

// Tally sums up the network's entries of one session. The log cannot: it folds
// repeats late, across sessions, and skips a flood.
type Tally struct {
	Version int      `json:"version"`
	Beside  []string `json:"beside,omitempty"`
	Network
}

// Meet notes a session that is open at the same time.
func (t *Tally) Meet(session string) {
	if len(t.Beside) < MaxBeside && !slices.Contains(t.Beside, session) {
		t.Beside = append(t.Beside, session)
	}
}

// Add counts one of the log's entries of the kind network.
func (n *Network) Add(e journal.Entry) {
	switch allowed := e.Verdict == journal.Allowed; {
	case e.Action == "traffic":
		h := n.host(e)
		h.Sent, h.Received = h.Sent+e.Sent, h.Received+e.Received
	case e.Action == "push" && slices.ContainsFunc(e.Items, func(item string) bool { return !isRemedy(item) }):
		n.addPush(e)
	case e.Action == "ask": // its connections have lines of their own
	case !allowed:
		n.refuse(refusalOf(e))
	case e.Action == "lookup":
		n.forgive(subject(e))
	case e.Action == "connect":
		n.host(e).Connections += max(e.Count, 1)
		if netreason.Reason(e.Reason) != netreason.Approved { // that was for once
			n.forgive(subject(e))
		}
	}
}

// subject says what an entry is about.
func subject(e journal.Entry) string {
	switch e.Action {
	case "request":
		return "a request to " + destination(e)
	case "push":
		return "a push to " + repository(e)
	case "lookup":
		return "a lookup of " + e.Host
	}
	return destination(e)
}

func destination(e journal.Entry) string {
	return job.Destination{Host: e.Host, Port: e.Port}.HostPort()
}

// host returns the place to count e in. In a full list that is the place of the host that
// has been sent least, so that a crowd of hosts cannot hide where the most went.
func (n *Network) host(e journal.Entry) *Host {
	i := slices.IndexFunc(n.Hosts, func(h Host) bool { return h.Host == e.Host && h.Port == e.Port })
	if i >= 0 {
		return &n.Hosts[i]
	}
	if len(n.Hosts) == MaxHosts {
		least := slices.Index(n.Hosts, slices.MinFunc(n.Hosts, func(a, b Host) int { return cmp.Compare(a.Sent, b.Sent) }))
		n.Hosts, n.Incomplete = slices.Delete(n.Hosts, least, least+1), true
	}
	n.Hosts = append(n.Hosts, Host{Host: e.Host, Port: e.Port})
	return &n.Hosts[len(n.Hosts)-1]
}

func refusalOf(e journal.Entry) Refusal {
	reason := netreason.Reason(e.Reason)
	r := Refusal{What: subject(e), Reason: e.Reason, Why: netrule.Explain(reason), Count: max(e.Count, 1)}
	if reason == netreason.Unreachable {
		r.Why = cmp.Or(e.Detail, r.Why)
	}
	if i := slices.IndexFunc(e.Items, isRemedy); i >= 0 {
		r.Remedy = e.Items[i]
	}
	return r
}

func (n *Network) refuse(r Refusal) {
	switch i := slices.IndexFunc(n.Refusals, func(old Refusal) bool { return old.What == r.What && old.Reason == r.Reason }); {
	case i >= 0:
		n.Refusals[i].Count += r.Count
	case len(n.Refusals) < MaxRefusals:
		n.Refusals = append(n.Refusals, r)
	default:
		n.Incomplete = true
	}
}

// forgive drops the advice on what has been allowed, or has worked, since. That a
// connection to a read-only host works is no such news.
func (n *Network) forgive(what string) {
	n.Refusals = slices.DeleteFunc(n.Refusals, func(r Refusal) bool {
		reason := netreason.Reason(r.Reason)
		return r.What == what && (r.Remedy != "" && reason != netreason.ReadOnly || reason == netreason.Unreachable)
	})
}

// repository is that of a push.
func repository(e journal.Entry) string {
	host := e.Host
	if e.Port != 443 && e.Port != 80 {
		host = destination(e)
	}
	return host + "/" + strings.TrimPrefix(e.Detail, "/")
}

func (n *Network) addPush(e journal.Entry) {
	for _, item := range e.Items {
		p, ok := parsePush(item)
		if !ok {
			continue
		}
		p.Repository = repository(e)
		what := "a push of " + p.Ref + " to " + p.Repository
		switch {
		case e.Verdict != journal.Allowed:
			r := refusalOf(e)
			if r.What = what; netreason.Reason(e.Reason) == netreason.OtherBranch {
				r.Remedy = pushrule.Remedy(e.Project, p.Ref)
			}
			n.refuse(r)
		case slices.Contains(n.Pushes, p): // git sends it again once it has been asked for a password
		case len(n.Pushes) < MaxPushes:
			n.Pushes = append(n.Pushes, p)
			n.forgive(what)
		default:
			n.Incomplete = true
		}
	}
}
