package job

import (
	"agentuser/internal/model/control"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
)

// MakeNetwork is started in an empty network namespace, makes that a sandbox's,
// and says NetworkMade.
const MakeNetwork child.Service[control.None] = "netns"

// FilterPort is the filter's on a sandbox's loopback. It is unassigned, and too low for a sandbox to bind.
const FilterPort = 15

// NetworkMade comes, unless it is a Failure, with the namespace and the filter's three
// sockets: for every connection to the outside, for DNS over UDP, and for DNS over TCP.
type NetworkMade struct {
	IPv6    bool
	Failure *hint.Failure
}
