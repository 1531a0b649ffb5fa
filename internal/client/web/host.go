package web

import (
	"net/netip"
	"time"

	"agentuser/internal/model/journal"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/netrule"
)

// hostState is what a connection to a host would meet now.
type hostState string

const (
	allowed       hostState = "allowed"
	downloadsOnly hostState = "downloads only"
	unreachable   hostState = "unreachable" // allowed, and down at the last attempt
	asksFirst     hostState = "asks first"
	refused       hostState = "refused"
	unknown       hostState = "unknown" // the service could not give the rules
)

// host is a destination that a project has tried.
type host struct {
	Project string    `json:"project"`
	Dest    string    `json:"dest"`
	State   hostState `json:"state"`
	Why     string    `json:"why"`
	// Lastly is what became of the last attempt, if the rules alone do not explain that.
	Lastly string `json:"lastly,omitempty"`
	// Allow or Revoke is the rule that would change the state, if there is one.
	Allow  string `json:"allow,omitempty"`
	Revoke string `json:"revoke,omitempty"`

	Count int       `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// judge holds a destination against the project's present rules, as its filter
// would. rules is nil if they are not known.
func judge(project string, a attempts, rules *netrule.Set) host {
	dest, reason := netrule.Dest{Host: a.last.Host, Port: a.last.Port}, netreason.Reason(a.last.Reason)
	h := host{Project: project, Dest: dest.String(), State: unknown, Count: a.count, First: a.first, Last: a.last.Time}
	if rules == nil {
		return h
	}
	verdict := decide(*rules, dest, a.last)
	h.Why, h.Lastly = netrule.Explain(verdict.Reason), lastly(a.last)
	own, _ := dest.Rule() // the zero Rule, whose text is empty, if none can name it
	switch {
	case verdict.Reason == netreason.NeedsAnswer:
		h.State, h.Why, h.Allow = asksFirst, netrule.Explain(netreason.NotAllowed), verdict.Grant.String()
	case verdict.Reason == netreason.NetworkOff: // allowing it says how to change the mode
		h.State, h.Allow = refused, own.String()
	case !verdict.Allowed():
		h.State, h.Allow = refused, verdict.Grant.String()
	case reason == netreason.Unreachable:
		h.State, h.Revoke = unreachable, own.String()
	case rules.Access(dest).ReadOnly:
		h.State, h.Revoke = downloadsOnly, own.String()
	default:
		h.State, h.Revoke = allowed, own.String()
	}
	return h
}

// decide judges the name, and then the address that it had at the last attempt.
func decide(rules netrule.Set, dest netrule.Dest, last journal.Entry) netrule.Verdict {
	verdict := rules.Decide(dest)
	addr, err := netip.ParseAddr(last.Address)
	if !verdict.Allowed() || err != nil {
		return verdict
	}
	own := addr.IsLoopback() || last.Reason == string(netreason.OwnAddress)
	if ofAddress := rules.DecideAddressOf(dest, netip.AddrPortFrom(addr, dest.Port), own); !ofAddress.Allowed() {
		return ofAddress
	}
	return verdict
}

func lastly(e journal.Entry) string {
	reason := netreason.Reason(e.Reason)
	switch reason {
	case netreason.Granted, netreason.SecretHost, netreason.PublicMode, netreason.DeniedByAdmin,
		netreason.NetworkOff, netreason.Blocked, netreason.NotAllowed, netreason.NotPublic, netreason.OwnAddress:
		return ""
	case netreason.Revoked: // Explain speaks of the present, and the host may be allowed again
		return "cut by a change of the rules"
	}
	if e.Detail == "" {
		return netrule.Explain(reason)
	}
	return netrule.Explain(reason) + " (" + e.Detail + ")"
}
