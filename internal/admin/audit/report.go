package audit

import (
	"context"
	"slices"
	"time"

	"agentuser/internal/model/job"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/record"
)

// Report is the result of an audit. Its JSON keys are stable. Its text can come
// from a sandbox, in file and process names: escape it before showing it.
type Report struct {
	Inventory []Item `json:"inventory"`
	// Findings are those that stand after any repairs, gravest first.
	Findings []Finding `json:"findings"`
	// Fixed are those that Options.Fix repaired.
	Fixed []Finding `json:"fixed"`
}

// Alarming reports whether a finding is graver than Info.
func (r *Report) Alarming() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity != Info })
}

// Item says whose a project is and what it can reach.
type Item struct {
	Project   string           `json:"project"`
	Account   string           `json:"account"`
	UID       uint32           `json:"uid"`
	Owner     string           `json:"owner"`
	Members   []string         `json:"members"` // a group's name starts with @
	Dir       string           `json:"dir"`
	Ownership record.Ownership `json:"ownership"`
	Read      []string         `json:"read"`
	Write     []string         `json:"write"`
	Mode      netrule.Mode     `json:"network_mode"` // empty if the policy cannot be read
	Allow     []string         `json:"allow"`
	ReadOnly  []string         `json:"read_only"`
	Push      []string         `json:"git_push"`
	Commands  *job.Commands    `json:"commands"` // null if the policy cannot be read
	Secrets   []string         `json:"secrets"`  // names
	LastUse   *time.Time       `json:"last_use"` // null if the log has no session
	// Sudo and Containers say what its sessions get, within the ceiling.
	Sudo       bool `json:"sudo"`
	Containers bool `json:"containers"`
	IDs        *IDs `json:"ids"` // null until it has used either
}

// IDs is the range of uids and gids that a project's sudo and containers run with.
type IDs struct {
	First uint32 `json:"first"`
	Last  uint32 `json:"last"`
}

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	// Critical findings give an agent, or somebody else, a way around a layer.
	Critical Severity = "critical"
	// Warning findings are drift that weakens a layer or stops a project.
	Warning Severity = "warning"
	// Info findings are merely worth knowing.
	Info Severity = "info"
)

func (s Severity) rank() int { return slices.Index([]Severity{Critical, Warning, Info}, s) }

// Finding is one difference between the machine and what it should be.
//
// Check is one of the names below. A star marks those that Options.Fix can repair. These
// are critical:
//
//	password*        an agent has a password, or an empty one
//	extra-group*     an agent is in another group
//	group-member     somebody else is in an agent's group
//	sudoers          a sudo rule names an agent
//	authorized-keys  an agent has SSH keys
//	crontab          an agent has a crontab
//	duplicate-uid    an agent shares its uid
//	wrong-uid        an agent's uid differs from its record
//	process          the service did not start a process of an agent or of its range
//	id-range         somebody has one of a project's ids; a warning if login.defs only allows that
//	file-mode*       one of agentuser's files is too open; a warning for other wrong owners and modes
//
// These are warnings:
//
//	login-shell*, subuid*            an agent has a login shell, or a subordinate range
//	orphan-account, missing-account  an account or a record lacks the other
//	acl-missing*, acl-masked*        the agent's entry is gone or cut down
//	acl-foreign*, acl-parent*        another agent has an entry in a project, or any agent above one
//	acl-stray*                       with Deep, an agent has entries outside any project
//	stray-file                       an agent or its range owns files outside its places
//	folder, home*                    either was moved, deleted or given away
//	setuid, hard-link                a project has setuid or setgid files, or links to the outside
//	owner                            the owner's account is gone or renamed
//	departed                         a person or a group that is gone still has something here
//	policy, ceiling                  a policy is missing, invalid or above the ceiling
//	unfinished                       work was interrupted, or a project waits for an owner
//	record, ledger, secrets          that state is damaged
//	missing-file                     something that setup makes is gone
//	leftover                         installs or containers have outlived their project or draft
//	layer                            doctor has found a fault; info for drafts and ID-mapped mounts
//	unchecked                        entries could not be examined; info outside projects
//
// These are info:
//
//	acl-surplus*  the files of a mapped project have entries that they do not need
//	unused        a project has had no session for 90 days
type Finding struct {
	Project  string   `json:"project"` // empty for the machine as a whole
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	Remedy   string   `json:"remedy"`
	// Fixable says that Options.Fix repairs it.
	Fixable bool `json:"fixable"`

	fix func(context.Context) error
}
