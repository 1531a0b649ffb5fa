package control

import (
	"time"

	"agentuser/internal/model/netrule"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/record"
	"agentuser/internal/root/mounts"
)

// Requests about the service and its projects. Where one takes a string, that
// is a project's name.
const (
	Ping      Op[None, Service]     = "ping"
	List      Op[None, []Project]   = "list"
	Show      Op[string, Details]   = "show"
	GetPolicy Op[string, Policy]    = "get-policy"
	PutPolicy Op[PolicyEdit, None]  = "put-policy"
	Allow     Op[Hosts, RuleChange] = "allow"
	Revoke    Op[Hosts, RuleChange] = "revoke"
	Share     Op[Sharing, Shared]   = "share"
	Unshare   Op[Sharing, Shared]   = "unshare"
)

// Service describes the running monitor.
type Service struct {
	Version string `json:"version"`
	PID     int    `json:"pid"`
}

// Project is one line of `list`.
type Project struct {
	Name      string           `json:"name"`
	Account   string           `json:"account"`
	UID       uint32           `json:"uid"`
	Owner     string           `json:"owner"`
	Dir       string           `json:"dir"`
	Ownership record.Ownership `json:"ownership"`
}

// Details is what a project's next session would get.
type Details struct {
	Project
	State   record.State `json:"state"`
	Created time.Time    `json:"created"`
	// Members are the people it is shared with; a group's name starts with @.
	Members []string `json:"members"`
	// Manage says whether the caller is the owner or root.
	Manage bool   `json:"manage"`
	Policy string `json:"policy"` // the file's path

	Files   []Grant        `json:"files"`
	Covers  []mounts.Cover `json:"covers"` // the policy's; git's own follow from the tree
	Network Network        `json:"network"`
	Secrets []string       `json:"secrets"` // names
	Session SessionOptions `json:"session"`
	Limits  Limits         `json:"limits"`
	// Warnings say where the policy is not followed to the letter.
	Warnings []string `json:"warnings"`
}

// Access is what an agent may do with a path.
type Access string

// The kinds of access.
const (
	Read   Access = "read"
	Write  Access = "write"
	Device Access = "device"
)

// Grant is one of the owner's paths that a sandbox sees.
type Grant struct {
	Path   string `json:"path"`
	Access Access `json:"access"`
}

// Network is where a sandbox may connect.
type Network struct {
	Mode netrule.Mode `json:"mode"`
	// Allow is as the policy writes it, with presets by name.
	Allow []string `json:"allow"`
	// Hosts has the presets expanded, and the hosts of secrets.
	Hosts []string `json:"hosts"`
	Deny  []string `json:"deny"`
}

// SessionOptions are the switches in the policy's [session] table.
type SessionOptions struct {
	Linger bool `json:"linger"`
	Nested bool `json:"nested"`
	Record bool `json:"record"`
}

// Limits are a project's bounds. Zero means none.
type Limits struct {
	Memory    int64   `json:"memory"`
	CPUs      float64 `json:"cpus"`
	Processes int64   `json:"processes"`
	Disk      int64   `json:"disk"`
}

// Policy is a policy file, whether valid or not.
type Policy struct {
	Path string `json:"path"`
	Text []byte `json:"text"`
	// Defaults are the admin's, for the keys that Text leaves out.
	Defaults policy.Policy `json:"defaults"`
}

// PolicyEdit replaces a policy. It is refused if New is invalid or newly
// exceeds the ceiling, or if the file no longer holds Old.
type PolicyEdit struct {
	Project string `json:"project"`
	Old     []byte `json:"old"`
	New     []byte `json:"new"`
	Learned bool   `json:"learned,omitempty"` // logged as `learn`, not `edit`
}

// Hosts names hosts or presets, as a person typed them.
type Hosts struct {
	Project string   `json:"project"`
	Hosts   []string `json:"hosts"`
}

// RuleChange is the result of Allow and Revoke, which is in force by then.
type RuleChange struct {
	Changed []string     `json:"changed"` // canonical; without what was so already
	Mode    netrule.Mode `json:"mode"`
}

// Sharing names a user, or a group with a leading @.
type Sharing struct {
	Project string `json:"project"`
	Member  string `json:"member"`
}

// Shared is the result of Share and Unshare.
type Shared struct {
	Changed bool `json:"changed"`
	Ended   int  `json:"ended"` // sessions that Unshare ended
}
