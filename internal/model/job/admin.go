package job

import (
	"agentuser/internal/model/control"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/wire"
)

// Children that stay root, and do what `sudo agentuser provision` would.
const (
	// SelfService answers a request to provision or deprovision, on the client's
	// connection, which is its file. It gives up when its parent hangs up.
	SelfService child.Service[SelfServiceRequest] = "provision"
	// Upkeep walks the trees of a project, and returns how many entries they have.
	Upkeep child.Job[UpkeepPass, int64] = "upkeep"
	// AgentWritable returns the real paths beneath which some agent can write.
	AgentWritable child.Job[control.None, []wire.Text] = "writable"
)

// SelfServiceRequest is a client's request, and who made it.
type SelfServiceRequest struct {
	control.Request
	Caller people.User
}

// UpkeepPass is one pass over the trees of a project with `acl` ownership.
type UpkeepPass struct {
	Project          string
	UID              uint32
	Owner            people.User
	Repair, HandBack bool     // in that order, if both
	Write            []string // for a repair, the write paths that are to be granted
}
