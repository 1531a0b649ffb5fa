package policy

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"agentuser/internal/model/job"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/preset"
	"agentuser/internal/sys/hint"
)

// Resolved is what a session gets: no key is absent, no path has a ~, no host
// is a preset, and nothing is above the ceiling.
type Resolved struct {
	Files    Files           `json:"files"`
	Network  ResolvedNetwork `json:"network"`
	Git      Git             `json:"git"`
	Commands job.Commands    `json:"commands"`
	Session  ResolvedSession `json:"session"`
	Limits   Limits          `json:"limits"` // zero is no limit
}

// ResolvedSession says how commands run.
type ResolvedSession struct {
	Linger     bool     `json:"linger"`
	Nested     bool     `json:"nested"`
	Sudo       bool     `json:"sudo"`
	Containers bool     `json:"containers"`
	Record     bool     `json:"record"`
	Checkpoint job.When `json:"checkpoint"`
	// Path goes before the system's PATH, once discover.ExpandPath has resolved each *.
	Path []string          `json:"path,omitempty"`
	Env  map[string]string `json:"env"`
	// FollowTools adds to Path and to Files.Read as the owner installs tools.
	FollowTools bool `json:"follow_tools"`
	// MCP names the owner's MCP servers that the agents get.
	MCP []string `json:"mcp"`
	// Etc gives the content of the agents' settings files, by their path below /etc.
	Etc map[string]string `json:"etc"`
}

// Excess is one way in which a policy asks for more than the ceiling allows.
type Excess struct {
	Key     string `json:"key"`
	Message string `json:"message"` // a clause that names the key
}

// Effective resolves a policy, cuts it down to the ceiling, and reports each cut
// to something that the policy itself asked for. home is the owner's.
func Effective(p Policy, c Config, home string) (Resolved, []Excess) {
	d := c.Defaults
	expand := func(own, fallback []string) []string {
		paths := listOr(own, fallback)
		for i := range paths {
			paths[i] = expandHome(paths[i], home)
		}
		return unique(paths)
	}
	r := Resolved{
		Files: Files{
			Read:    expand(p.Files.Read, d.Files.Read),
			Write:   expand(p.Files.Write, d.Files.Write),
			Hide:    listOr(p.Files.Hide, d.Files.Hide),
			Protect: listOr(p.Files.Protect, d.Files.Protect),
			Devices: listOr(p.Files.Devices, d.Files.Devices),
		},
		Git: Git{Push: listOr(p.Git.Push, d.Git.Push)},
		Commands: job.Commands{
			Log:       *cmp.Or(p.Commands.Log, d.Commands.Log, new(true)) || c.Ceiling.LogCommands,
			Forced:    c.Ceiling.LogCommands,
			Deny:      listOr(p.Commands.Deny, d.Commands.Deny),
			Forbidden: slices.Clone(c.Ceiling.DeniedCommands),
		},
		Session: ResolvedSession{
			Linger:      *cmp.Or(p.Session.Linger, d.Session.Linger, new(false)),
			Nested:      *cmp.Or(p.Session.Nested, d.Session.Nested, new(false)) && c.Ceiling.Nested,
			Sudo:        *cmp.Or(p.Session.Sudo, d.Session.Sudo, new(false)) && c.Ceiling.Sudo,
			Containers:  *cmp.Or(p.Session.Containers, d.Session.Containers, new(false)) && c.Ceiling.Containers,
			Record:      *cmp.Or(p.Session.Record, d.Session.Record, new(false)) || c.Ceiling.Record,
			Checkpoint:  cmp.Or(p.Session.Checkpoint, d.Session.Checkpoint, job.Auto),
			Path:        expand(p.Session.Path, d.Session.Path),
			FollowTools: *cmp.Or(p.Session.FollowTools, d.Session.FollowTools, new(false)) && c.Ceiling.FollowTools,
			MCP:         listOr(p.Session.MCP, d.Session.MCP),
			Env:         map[string]string{},
			Etc:         map[string]string{},
		},
		Limits: Limits{
			Memory:    atMost(cmp.Or(p.Limits.Memory, d.Limits.Memory), c.Ceiling.Memory),
			CPUs:      atMost(cmp.Or(p.Limits.CPUs, d.Limits.CPUs), c.Ceiling.CPUs),
			Processes: atMost(cmp.Or(p.Limits.Processes, d.Limits.Processes), c.Ceiling.Processes),
			Disk:      atMost(cmp.Or(p.Limits.Disk, d.Limits.Disk), c.Ceiling.Disk),
		},
	}
	r.Files.Read = slices.DeleteFunc(r.Files.Read, func(path string) bool { return slices.Contains(r.Files.Write, path) })
	r.Files.Devices = slices.DeleteFunc(r.Files.Devices, c.Ceiling.forbidsDevice)

	// Every agent's settings apply, listed or not: under mode "public", or with a
	// secret, an agent runs without its preset.
	for _, agent := range preset.Agents() {
		maps.Copy(r.Session.Env, agent.Env)
		for name, text := range agent.Etc {
			r.Session.Etc[name] = preset.Brief(text, r.Session.Sudo, r.Session.Containers)
		}
	}
	for _, env := range []map[string]string{d.Session.Env, p.Session.Env} {
		for name, value := range env {
			r.Session.Env[name] = expandHome(value, home)
		}
	}

	r.Network = c.Ceiling.resolveNetwork(p.Network.Or(d.Network), r.Session.Env)
	return r, c.Ceiling.excesses(p)
}

// Admit refuses a change that goes above the ceiling in a way that the old policy
// did not, so that an owner whose ceiling was lowered can still edit.
func Admit(old, changed Policy, c Config) error {
	before := c.Ceiling.excesses(old)
	var added []string
	for _, excess := range c.Ceiling.excesses(changed) {
		if !slices.Contains(before, excess) {
			added = append(added, excess.Message)
		}
	}
	if added == nil {
		return nil
	}
	return hint.Errorf("%s", strings.Join(added, "; ")).Next("Stay within the ceiling, or ask the administrator to change [ceiling] in config.toml.")
}

func (c Ceiling) excesses(p Policy) []Excess {
	var all []Excess
	add := func(key, format string, args ...any) {
		all = append(all, Excess{Key: key, Message: key + ": " + fmt.Sprintf(format, args...)})
	}
	for _, device := range p.Files.Devices {
		if c.forbidsDevice(device) {
			add("files.devices", "the ceiling does not allow %s", shown(device))
		}
	}
	if mode := p.Network.Mode; mode != "" && c.nearestMode(mode) != mode {
		add("network.mode", "the ceiling does not allow %s, so %s applies", mode, c.nearestMode(mode))
	}
	addHosts := func(key string, entries []string) {
		// A preset is no excess for having a denied host: it loses that host.
		for _, rule := range namedHosts(entries) {
			if c.forbidsHost(rule) {
				add(key, "%s is denied by the administrator's ceiling", rule)
			}
		}
	}
	addHosts(allowKey, p.Network.Allow)
	addHosts(readOnlyKey, p.Network.ReadOnly)
	if log := p.Commands.Log; log != nil && !*log && c.LogCommands {
		add("commands.log", "the ceiling forces the record of commands")
	}
	if nested := p.Session.Nested; nested != nil && *nested && !c.Nested {
		add("session.nested", "the ceiling does not allow user namespaces")
	}
	if sudo := p.Session.Sudo; sudo != nil && *sudo && !c.Sudo {
		add("session.sudo", "the ceiling does not allow sudo")
	}
	if containers := p.Session.Containers; containers != nil && *containers && !c.Containers {
		add("session.containers", "the ceiling does not allow containers")
	}
	if follow := p.Session.FollowTools; follow != nil && *follow && !c.FollowTools {
		add("session.follow_tools", "the ceiling does not allow tools that the policy does not name")
	}
	if record := p.Session.Record; record != nil && !*record && c.Record {
		add("session.record", "the ceiling forces recording")
	}
	maximums := c.fields("limits")
	for i, f := range p.Limits.fields("limits") {
		if asked, most := number(f.get()), number(maximums[i].get()); most > 0 && (asked < 0 || asked > most) {
			add(f.key, "%s is above the ceiling of %s", literalOf(f), literalOf(maximums[i]))
		}
	}
	return all
}

func number(limit any) float64 {
	if n, ok := limit.(int64); ok {
		return float64(n)
	}
	n, _ := limit.(float64)
	return n
}

// nearestMode returns the most open mode that is allowed and no more open than wanted.
func (c Ceiling) nearestMode(wanted netrule.Mode) netrule.Mode {
	modes := netrule.Modes()
	for i := slices.Index(modes, wanted); i > 0; i-- {
		if slices.Contains(c.Modes, modes[i]) {
			return modes[i]
		}
	}
	return netrule.None
}

func (c Ceiling) forbidsHost(rule netrule.Rule) bool { return netrule.AnyCovers(c.DeniedHosts, rule) }

func (c Ceiling) forbidsDevice(device string) bool {
	return !slices.ContainsFunc(c.Devices, func(pattern string) bool {
		matches, _ := path.Match(pattern, device) // the pattern was checked when it was read
		return matches
	})
}

func atMost[T int64 | float64](wanted, ceiling T) T {
	if wanted <= 0 || ceiling > 0 && wanted > ceiling {
		return max(ceiling, 0)
	}
	return wanted
}

// listOr returns a copy of own, or of fallback if own is absent.
func listOr(own, fallback []string) []string {
	if own == nil {
		own = fallback
	}
	return append([]string{}, own...)
}

// expandHome reads a leading ~ as the owner's home, in paths and also in the values of session.env.
func expandHome(text, home string) string {
	if text == "~" || strings.HasPrefix(text, "~/") {
		return path.Join(home, text[1:])
	}
	return text
}
