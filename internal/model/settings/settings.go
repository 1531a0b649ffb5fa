// Package settings holds the requests that read and change a project's policy
// and secrets. Root checks who asks, and a helper works out the answer.
package settings

import (
	"time"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/cover"
	"agentuser/internal/model/dotfiles"
	"agentuser/internal/model/job"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/record"
)

// Requests about the policy. Where one takes a string, that is a project's name.
const (
	Show      control.Op[string, Details]          = control.ShowOp
	GetPolicy control.Op[string, Policy]           = control.GetPolicyOp
	PutPolicy control.Op[PolicyEdit, PolicyChange] = control.PutPolicyOp
	Allow     control.Op[Hosts, RuleChange]        = control.AllowOp
	Revoke    control.Op[Hosts, RuleChange]        = control.RevokeOp
	// Rules are those by which the project's filter decides, with the administrator's and the hosts of secrets.
	Rules control.Op[string, netrule.Set] = control.RulesOp
)

// Details is what a project's next session would get.
type Details struct {
	api.Project
	State   record.State `json:"state"`
	Created time.Time    `json:"created"`
	// Members are the people it is shared with; a group's name starts with @.
	Members []string `json:"members"`
	// Manage says whether the caller is the owner or root.
	Manage bool   `json:"manage"`
	Policy string `json:"policy"` // the file's path

	Git      policy.Git   `json:"git"`
	Commands job.Commands `json:"commands"`

	Files   []Grant        `json:"files"`
	Covers  []cover.Cover  `json:"covers"` // the policy's; git's own follow from the tree
	Network Network        `json:"network"`
	Secrets []string       `json:"secrets"` // names
	Session SessionOptions `json:"session"`
	Limits  control.Limits `json:"limits"`
	// LeftOut is what the sandbox lacks of its owner's setup.
	LeftOut []dotfiles.Omission `json:"left_out"`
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
	// Allow and ReadOnly are as the policy writes them, with presets by name.
	Allow    []string `json:"allow"`
	ReadOnly []string `json:"read_only"`
	// Hosts has the presets of both expanded, and the hosts of secrets.
	Hosts []string `json:"hosts"`
	// ReadOnlyHosts are those of Hosts that are for downloads only.
	ReadOnlyHosts []string           `json:"read_only_hosts"`
	Downloads     []netrule.Download `json:"downloads"`
	Deny          []string           `json:"deny"`
}

// SessionOptions are the switches in the policy's [session] table.
type SessionOptions struct {
	Linger     bool     `json:"linger"`
	Nested     bool     `json:"nested"`
	Sudo       bool     `json:"sudo"`
	Containers bool     `json:"containers"`
	Record     bool     `json:"record"`
	Checkpoint job.When `json:"checkpoint"`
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

// PolicyChange is the result of PutPolicy.
type PolicyChange struct {
	// Warnings are sentences on what the change does that its author may not expect.
	Warnings []string `json:"warnings,omitempty"`
}

// Hosts names hosts or presets, as a person typed them.
type Hosts struct {
	Project string   `json:"project"`
	Hosts   []string `json:"hosts"`
	// ReadOnly takes the place of Hosts, to allow them for downloads only.
	// It is no flag, as an older service would ignore that and allow them in full.
	ReadOnly []string `json:"read_only,omitempty"`
}

// RuleChange is the result of Allow and Revoke, which is in force by then.
type RuleChange struct {
	Changed []string     `json:"changed"` // canonical; without what was so already
	Mode    netrule.Mode `json:"mode"`
	// Moved are those of Changed that were allowed in the other way before: in full, or for downloads only.
	Moved []string `json:"moved,omitempty"`
	// ReadOnly confirms that the service has understood Hosts.ReadOnly.
	ReadOnly bool `json:"read_only,omitempty"`
	PolicyChange
}
