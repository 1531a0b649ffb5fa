package job

import (
	"encoding/json"
	"net"
	"net/netip"
	"strconv"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/netreason"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
)

// Filter serves one project's networks. It is sent FilterOrders, and sends FilterReports.
const Filter child.Service[control.None] = "net"

// The bounds that the filter keeps and its keeper enforces.
const (
	MaxQuestions = 32  // waiting at once, in one network
	MaxDetail    = 300 // bytes, also of a ref
	MaxRefs      = 16  // in one Decision; a larger push takes several
)

// FilterOp is what a keeper tells its filter to do. This is the whole list.
type FilterOp string

// The operations.
const (
	// FilterServe puts Rules in force in a network, new or not, and closes what they
	// do not allow. Its descriptors are the sockets of NetworkMade, the file in which
	// the filter keeps its names, and a listener for each of Ports.
	FilterServe FilterOp = "serve"
	// FilterAnswer ends the wait of the connections to Host and Port, with Reason.
	FilterAnswer FilterOp = "answer"
	// FilterDetach closes all that a network has.
	FilterDetach FilterOp = "detach"
	// FilterSync does nothing. Its reply follows every decision made before it.
	FilterSync FilterOp = "sync"
)

// FilterOrder is a message from a keeper to its filter.
type FilterOrder struct {
	// Seq comes back in the report that says the order is in force. 0 asks for none.
	Seq uint64
	Op  FilterOp
	Destination
	IPv6   bool             `json:",omitempty"`
	Rules  json.RawMessage  `json:",omitempty"`
	Ports  []uint16         `json:",omitempty"` // of the machine's loopback
	Reason netreason.Reason `json:",omitempty"`
}

// Destination is where a connection from one of the networks wants to go.
type Destination struct {
	Network string
	Host    string
	Port    uint16
}

// HostPort returns the destination as people write it.
func (d Destination) HostPort() string {
	if d.Port == 0 {
		return d.Host
	}
	return net.JoinHostPort(d.Host, strconv.Itoa(int(d.Port)))
}

// FilterReport is a message from a filter to its keeper: a reply, or one event.
type FilterReport struct {
	Seq     uint64        `json:",omitempty"`
	Failure *hint.Failure `json:",omitempty"`

	Decision *Decision `json:",omitempty"`
	// Asks has the reason NeedsAnswer, and its connections wait until AskEnded.
	Asks     *Decision    `json:",omitempty"`
	AskEnded *Destination `json:",omitempty"`
}

// Traffic is what has passed between a network and a destination since the last report of it.
type Traffic struct {
	Sent, Received int64 // bytes
}

// Decision is what became of one connection, or of one host that it named.
type Decision struct {
	Destination
	Reason netreason.Reason
	// Grant is the rule whose absence caused a refusal, if a rule would help.
	Grant string `json:",omitempty"`
	// Address is the one that Host resolved to, if the verdict got that far.
	Address netip.Addr `json:",omitzero"`
	// Detail is free text, such as why a dial failed. Escape it before showing it.
	Detail string `json:",omitempty"`
	// Request is set if this is about one HTTP request.
	Request bool `json:",omitempty"`
	// Push is set if this is about a push of git's. Detail is then the repository's path.
	Push []RefUpdate `json:",omitempty"`
	// Count is set if this stands for that many allowed decisions, all alike.
	Count int `json:",omitempty"`
	// Traffic is set if this is no decision, but a count of bytes. Reason is then Granted.
	Traffic *Traffic `json:",omitempty"`
}

// RefUpdate is one ref of a push. Old is empty if it is created, and New if it is deleted.
type RefUpdate struct {
	Ref      string
	Old, New string `json:",omitempty"`
}

// Question is a destination whose connections wait for the owner.
type Question struct {
	Decision
	Draft string
	// ID is random, so that no other keeper has it, and small enough for JavaScript.
	ID    uint64
	Asked time.Time
}
