// Package policy reads, resolves and edits a project's policy and the
// administrator's configuration.
//
//	config, err := policy.LoadConfig(layout.Config)
//	p, err := policy.Load(layout.Policy("myproj"))
//	resolved, excesses := policy.Effective(p, config, "/home/alice")
//
// Nothing here looks at the paths that a policy names. They are the owner's
// word: whoever opens them must do so with the owner's credentials.
package policy

import (
	"agentuser/internal/model/cmdrule"
	"agentuser/internal/model/job"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/pushrule"
)

// Bounds on a policy, which root reads for every session.
const (
	MaxSize  = 256 << 10 // bytes in a file
	MaxPaths = 256       // entries in a list of paths, variables or exceptions
	MaxHosts = 4096      // entries in a list of hosts
	maxText  = 4096      // bytes in a path or a variable
)

// Policy is a file as its owner wrote it. A nil or zero field is a key that is
// absent and so takes its default; an empty list is not absent.
type Policy struct {
	Files    Files    `json:"files,omitzero"`
	Network  Network  `json:"network,omitzero"`
	Git      Git      `json:"git,omitzero"`
	Commands Commands `json:"commands,omitzero"`
	Session  Session  `json:"session,omitzero"`
	Limits   Limits   `json:"limits,omitzero"`
}

// Files says what a sandbox sees besides the project, and what is covered within it.
type Files struct {
	// Read and Write are outside the project, and shown at the same paths.
	Read  []string `json:"read,omitzero"`
	Write []string `json:"write,omitzero"`
	// Hide and Protect are clean paths below the project's folder.
	Hide    []string `json:"hide,omitzero"`
	Protect []string `json:"protect,omitzero"`
	// Devices are clean paths below /dev.
	Devices []string `json:"devices,omitzero"`
}

// Network holds hosts in netrule's canonical text, and presets as "@name".
type Network struct {
	Mode  netrule.Mode `json:"mode,omitzero"`
	Allow []string     `json:"allow,omitzero"`
	// ReadOnly is allowed for downloads only.
	ReadOnly []string `json:"read_only,omitzero"`
	Deny     []string `json:"deny,omitzero"`
}

// Git bounds what git does over HTTPS.
type Git struct {
	// Push holds patterns of package pushrule.
	Push []string `json:"push,omitzero"`
}

// Commands is about the programs that are started in a sandbox.
type Commands struct {
	Log *bool `json:"log,omitzero"`
	// Deny holds rules of package cmdrule.
	Deny []string `json:"deny,omitzero"`
}

// Session says how commands run.
type Session struct {
	Linger      *bool             `json:"linger,omitzero"`
	Nested      *bool             `json:"nested,omitzero"`
	Sudo        *bool             `json:"sudo,omitzero"`
	Containers  *bool             `json:"containers,omitzero"`
	Record      *bool             `json:"record,omitzero"`
	Checkpoint  job.When          `json:"checkpoint,omitzero"`
	Path        []string          `json:"path,omitzero"`
	FollowTools *bool             `json:"follow_tools,omitzero"`
	Env         map[string]string `json:"env,omitzero"`
	MCP         []string          `json:"mcp,omitzero"`
}

// Limits bounds what all of a project's sessions use together.
type Limits struct {
	Memory    int64   `json:"memory,omitzero"` // bytes
	CPUs      float64 `json:"cpus,omitzero"`
	Processes int64   `json:"processes,omitzero"`
	Disk      int64   `json:"disk,omitzero"` // bytes, in the home, /tmp, drafts, installs and containers
}

// Unlimited is a limit that a Policy lifts. In a Resolved, that is zero.
const Unlimited = -1

// Load reads a project's policy. If there is no such file, the error is fs.ErrNotExist.
func Load(path string) (Policy, error) {
	data, err := readFile(path)
	if err != nil {
		return Policy{}, err
	}
	return Parse(path, data)
}

// Parse reads a policy. Its error starts with name and the line of the first fault.
func Parse(name string, data []byte) (Policy, error) {
	var p Policy
	if _, err := decode(name, data, p.fields()); err != nil {
		return Policy{}, err
	}
	return p, nil
}

// fields lists every key of a policy, in the order of a rendered file.
func (p *Policy) fields() []field {
	return append([]field{
		list("files.read", &p.Files.Read, MaxPaths, grantedPath),
		list("files.write", &p.Files.Write, MaxPaths, grantedPath),
		list("files.hide", &p.Files.Hide, MaxPaths, projectPath),
		list("files.protect", &p.Files.Protect, MaxPaths, projectPath),
		list("files.devices", &p.Files.Devices, MaxPaths, devicePath),
		text("network.mode", &p.Network.Mode, mode),
		list("network.allow", &p.Network.Allow, MaxHosts, hostOrPreset),
		list("network.read_only", &p.Network.ReadOnly, MaxPaths, hostOrPreset),
		list("network.deny", &p.Network.Deny, MaxPaths, hostOrPreset),
		list("git.push", &p.Git.Push, MaxPaths, pushrule.Canonical),
		optional("commands.log", &p.Commands.Log),
		list("commands.deny", &p.Commands.Deny, MaxPaths, cmdrule.Canonical),
		optional("session.linger", &p.Session.Linger),
		optional("session.nested", &p.Session.Nested),
		optional("session.sudo", &p.Session.Sudo),
		optional("session.containers", &p.Session.Containers),
		optional("session.record", &p.Session.Record),
		text("session.checkpoint", &p.Session.Checkpoint, when),
		list("session.path", &p.Session.Path, MaxPaths, searchPath),
		optional("session.follow_tools", &p.Session.FollowTools),
		variables("session.env", &p.Session.Env),
		list("session.mcp", &p.Session.MCP, MaxPaths, serverName),
	}, p.Limits.fields("limits")...)
}

func (l *Limits) fields(table string) []field {
	return []field{
		limit(table+".memory", &l.Memory, sizeFrom(16<<20)),
		limit(table+".cpus", &l.CPUs, cpus),
		limit(table+".processes", &l.Processes, whole[int64](16, 1<<22)),
		limit(table+".disk", &l.Disk, sizeFrom(1<<20)),
	}
}
