package provision

import (
	"agentuser/acl"
	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/settings"
	"agentuser/internal/sys/hint"
)

// Requests for the admin's self-service group. Root does the same work directly.
const (
	Provision   control.Stream[Provisioning, Step[Provisioned]]     = control.ProvisionOp
	Deprovision control.Stream[Deprovisioning, Step[Deprovisioned]] = control.DeprovisionOp
)

// Step is news of work in progress or, last, its result.
type Step[Result any] struct {
	Visited int64   `json:"visited,omitempty"` // entries that the current walk has seen
	Result  *Result `json:"result,omitempty"`
}

// Provisioning asks for a project, or for an existing one to be brought up to date.
type Provisioning struct {
	// Name may be empty, for the project that holds Dir or else one that is named after it.
	Name string `json:"name"`
	// Dir is absolute. It may be empty for an existing project.
	Dir string `json:"dir,omitempty"`
	// Guessed says that the person did not name Dir.
	Guessed bool     `json:"guessed,omitempty"`
	Owner   string   `json:"owner,omitempty"`
	Allow   []string `json:"allow,omitempty"`
	// Ownership is "auto", "mapped" or "acl". Empty keeps an existing project's.
	Ownership string `json:"ownership,omitempty"`
	DryRun    bool   `json:"dry_run,omitempty"`
}

// Provisioned is what was done or, in a dry run, would be.
type Provisioned struct {
	api.Project
	New          bool   `json:"new"`
	GitCommonDir string `json:"git_common_dir,omitempty"`
	// WhyACL says why `auto` did not choose mapped ownership.
	WhyACL string     `json:"why_acl,omitempty"`
	Tree   acl.Report `json:"tree"`
	// Narrowed says that the files lose the ACL entries that they had before the ownership was mapped.
	Narrowed bool `json:"narrowed,omitempty"`

	Read    []string         `json:"read"`
	Write   []string         `json:"write"`
	Hidden  []string         `json:"hidden"`
	Network settings.Network `json:"network"`
	Agents  []string         `json:"agents"` // the commands of those that the owner has

	Setup []string `json:"setup"` // what had to be done to the machine first
	Notes []string `json:"notes"`
	// NoSSH says why ssh will not reach the project, if it will not.
	NoSSH *hint.Failure `json:"no_ssh,omitempty"`
}

// Deprovisioning asks for a project's removal.
type Deprovisioning struct {
	Name string `json:"name"`
	// UID, unless 0, must be the agent's: the project that a person agreed to remove.
	UID      uint32 `json:"uid,omitempty"`
	KeepHome bool   `json:"keep_home,omitempty"`
	DryRun   bool   `json:"dry_run,omitempty"`
}

// Deprovisioned is what was removed or, in a dry run, would be.
type Deprovisioned struct {
	api.Project
	Sessions int      `json:"sessions"`
	Drafts   []string `json:"drafts"` // those with unapplied changes
	// Checkpoints says that the project has some, which go too.
	Checkpoints bool `json:"checkpoints,omitempty"`
	// Systems says the same of what it has installed with sudo, or of containers.
	Systems  bool     `json:"systems,omitempty"`
	KeptHome string   `json:"kept_home,omitempty"`
	Notes    []string `json:"notes"`
}
