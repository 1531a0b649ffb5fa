package link

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"agentuser/internal/model/netrule"
	"agentuser/internal/model/secret"
	"agentuser/internal/sys/hint"
)

// Config is all that the filter knows of a space's project.
type Config struct {
	// Rules are the project's. The link fills in Rules.Secret from Keyring.
	Rules   netrule.Set    `json:"rules"`
	Keyring secret.Keyring `json:"keyring,omitzero"`
	Proxy   netrule.Proxy  `json:"proxy,omitzero"`
}

// Decision is what became of one connection, or of one host that it named.
type Decision struct {
	Space   string `json:"space"`
	Project string `json:"-"` // from the link's own records
	netrule.Dest
	netrule.Verdict
	// Address is the one that Host resolved to, if the verdict got that far.
	Address netip.Addr `json:"address,omitzero"`
	// Detail is free text, such as why a dial failed. Escape it before showing it.
	Detail string `json:"detail,omitempty"`
	// Request is set if this is about one HTTP request to a secret's host.
	Request bool `json:"request,omitempty"`
}

// Ask is a destination whose connections wait for the owner.
type Ask struct {
	ID      uint64    `json:"-"` // the link's own, never used twice
	Asked   time.Time `json:"-"`
	Space   string    `json:"space"`
	Project string    `json:"-"` // from the link's own records
	netrule.Dest
}

// The bounds that the filter keeps and the link enforces.
const (
	MaxAsks   = 32  // waiting at once, in one space
	MaxDetail = 300 // bytes
	maxReport = 8 << 10
)

// Op is what the monitor tells the filter to do. This is the whole list.
type Op string

// The operations.
const (
	// OpAttach starts to serve a space. Its descriptors are the three of
	// netns.FilterSockets, then the file in which the filter keeps its names.
	OpAttach Op = "attach"
	// OpUpdate replaces Config, and closes what the new one does not allow.
	OpUpdate Op = "update"
	// OpListen serves one descriptor, a listener that leads to localhost:Dest.Port.
	OpListen Op = "listen"
	// OpAnswer ends the wait of the connections to Dest, with Reason.
	OpAnswer Op = "answer"
	// OpDetach closes all that a space has.
	OpDetach Op = "detach"
	// OpSync does nothing. Its reply follows every decision made before it.
	OpSync Op = "sync"
)

// Request is a message from the monitor to the filter.
type Request struct {
	// Seq comes back in the Report that says the request is in force. 0 asks for none.
	Seq     uint64         `json:"seq,omitempty"`
	Op      Op             `json:"op"`
	Space   string         `json:"space,omitempty"`
	Project string         `json:"project,omitempty"`
	IPv6    bool           `json:"ipv6,omitempty"`
	Config  *Config        `json:"config,omitempty"`
	Dest    netrule.Dest   `json:"dest,omitzero"`
	Reason  netrule.Reason `json:"reason,omitempty"`
}

// Report is a message from the filter to the monitor: a reply, or one event.
type Report struct {
	Seq     uint64        `json:"seq,omitempty"`
	Failure *hint.Failure `json:"failure,omitempty"`

	Decision *Decision `json:"decision,omitempty"`
	Ask      *Ask      `json:"ask,omitempty"`
	AskEnded *Ask      `json:"ask_ended,omitempty"`
}

// check refuses a report that an honest filter cannot have sent.
func (r Report) check() error {
	switch {
	case r.Decision != nil:
		return r.Decision.check()
	case r.Ask != nil:
		return checkDest(r.Ask.Dest)
	case r.AskEnded == nil && r.Seq == 0:
		return errors.New("an empty report")
	}
	return nil
}

func (d Decision) check() error {
	if d.Reason.Explain() == "" || len(d.Detail) > MaxDetail || d.Address.Zone() != "" {
		return errors.New("a decision with a bad reason, detail or address")
	}
	// The grant is shown as a command to type, so it must be for this very connection.
	forHost, _ := d.Rule()
	forAddress, _ := netrule.Dest{Host: d.Address.String(), Port: d.Port}.Rule()
	if grant := d.Grant; grant != (netrule.Rule{}) && grant != forHost && grant != forAddress {
		return fmt.Errorf("a decision that suggests the unrelated rule %s", grant)
	}
	return checkDest(d.Dest)
}

func checkDest(d netrule.Dest) error {
	if host, err := netrule.CanonicalHost(d.Host); err != nil || host != d.Host {
		return errors.New("a host that is not canonical")
	}
	return nil
}
