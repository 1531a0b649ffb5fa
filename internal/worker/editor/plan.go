package editor

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/preset"
	"agentuser/internal/model/pushrule"
	"agentuser/internal/model/status"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/stamp"
	"agentuser/internal/worker/egress"
)

// rules is a project's policy as it applies now.
type rules struct {
	policy.Resolved
	written  policy.Policy
	config   policy.Config
	warnings []string
	sources  stamp.Files
}

func rulesOf(s job.Stored) (r rules, err error) {
	name := s.Project.Name
	if s.NoOwner != nil {
		return r, s.NoOwner.Err()
	}
	if r.config, err = configFor(s.Project, s.Config); err != nil {
		return r, err
	}
	if s.Policy == nil { // the defaults could be wider than the lost file was
		return r, hint.Errorf("the policy %s is missing", layout.Policy(name)).Next("Write a new one with: sudo agentuser provision %s", name)
	}
	if r.written, err = policy.Parse(layout.Policy(name), s.Policy); err != nil {
		return r, hint.Errorf("%w", err).Next("%s", strings.TrimSpace(hint.Of(err)+"\nOpen the policy with: agentuser edit "+name))
	}
	r.readSources()
	var excesses []policy.Excess
	r.Resolved, excesses = policy.Effective(r.written, r.config, s.Home)
	for _, excess := range excesses {
		r.warnings = append(r.warnings, excess.Message)
	}
	r.checkFeatures(name)
	return r, nil
}

// hosts returns the network's rules, without the hosts of secrets.
func (r rules) hosts() netrule.Set {
	return netrule.Set{
		Mode: r.Network.Mode, Allow: r.Network.Allow, ReadOnly: r.Network.ReadOnly, Downloads: r.Network.Downloads,
		Block: r.Network.Deny, Deny: r.Network.Forbidden,
	}
}

// MakePlan works out what a project's sessions get.
func MakePlan(s job.Stored) (job.Plan, error) {
	r, err := rulesOf(s)
	if err != nil {
		return job.Plan{}, err
	}
	secrets, err := secretsOf(s)
	if err != nil {
		return job.Plan{}, err
	}
	shells := shellsOf(s.Project, r.Files.Read)
	plan := job.Plan{
		Read: r.Files.Read, Write: r.Files.Write, Devices: r.Files.Devices, Hide: r.Files.Hide, Protect: r.Files.Protect,
		Linger: r.Session.Linger, Nested: r.Session.Nested, Record: r.Session.Record, Sudo: r.Session.Sudo, Containers: r.Session.Containers,
		Shells: shells, Path: r.Session.Path, Env: r.Session.Env, Etc: generatedEtc(s.Project, shells[0]),
		Commands: r.Commands, Limits: control.Limits(r.Limits), Warnings: r.warnings, Sources: r.sources,
	}
	plan.MCP, plan.FollowTools, plan.SecretHosts = r.Session.MCP, r.Session.FollowTools, map[string][]string{}
	for _, info := range secrets.List() {
		plan.SecretHosts[info.Name] = info.Hosts
	}
	plan.Checkpoints = job.Checkpoints{When: r.Session.Checkpoint, CheckpointLimits: r.config.Checkpoints, Reserve: r.config.DiskReserve}
	for _, agent := range preset.Agents() {
		plan.Checkpoints.Agents = append(plan.Checkpoints.Agents, agent.Command)
	}
	maps.Copy(plan.Etc, r.Session.Etc)
	tellCPUs(&plan)
	sudo, containers := r.sudo(s.Project), r.containers(s.Project)
	addCommands(&plan, sudo, containers)
	plan.Etc[strings.TrimPrefix(status.File, "/etc/")] = describeSandbox(s.Project, plan, sudo, containers)
	addManaged(&plan, slices.Sorted(maps.Keys(s.Managed)))
	maps.Copy(plan.Env, secrets.Env())
	authority, err := addTrust(&plan, s, r.Resolved, secrets)
	if err != nil {
		return job.Plan{}, err
	}
	hosts := r.hosts()
	if plan.Hosts, err = json.Marshal(hosts); err != nil {
		return job.Plan{}, err
	}
	var push []string
	if pushrule.Limits(r.Git.Push) {
		push = r.Git.Push
	}
	plan.Network, err = egress.Config{
		Project: s.Project.Name,
		Rules:   hosts,
		Push:    push,
		Keyring: secrets.Keyring(authority),
		Proxy:   r.config.Proxy,
	}.Pack()
	return plan, err
}
