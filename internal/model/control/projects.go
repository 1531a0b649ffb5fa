package control

import (
	"agentuser/internal/model/record"
)

// Requests about the service and its projects.
const (
	Ping Op[None, Service]   = "ping"
	List Op[None, []Project] = "list"
	// Outdated names the caller's projects whose keepers run another binary than the service.
	Outdated Op[None, []string] = "outdated"
	// MayProvision says whether the caller is in the admin's self-service group.
	MayProvision Op[None, bool]      = "may-provision"
	Share        Op[Sharing, Shared] = "share"
	Unshare      Op[Sharing, Shared] = "unshare"
)

// The names of the requests in package settings.
const (
	ShowOp         = "show"
	GetPolicyOp    = "get-policy"
	PutPolicyOp    = "put-policy"
	AllowOp        = "allow"
	RevokeOp       = "revoke"
	ListSecretsOp  = "list-secrets"
	SetSecretOp    = "set-secret"
	RemoveSecretOp = "remove-secret"
)

// The names of the requests in package provision.
const (
	ProvisionOp   = "provision"
	DeprovisionOp = "deprovision"
)

// Service describes the running monitor.
type Service struct {
	Version string `json:"version"`
	PID     int    `json:"pid"`
	// Protocol is that of its keepers. A monitor without keepers says 0.
	Protocol int `json:"protocol"`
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

// Summarize returns the line of a project.
func Summarize(p *record.Project) Project {
	return Project{Name: p.Name, Account: p.Account(), UID: p.UID, Owner: p.Owner, Dir: p.Dir, Ownership: p.Ownership}
}

// Limits are a project's bounds. Zero means none.
type Limits struct {
	Memory    int64   `json:"memory"`
	CPUs      float64 `json:"cpus"`
	Processes int64   `json:"processes"`
	Disk      int64   `json:"disk"`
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
