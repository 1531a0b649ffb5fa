// Package discover finds what a project's owner really uses: the tools on their
// login shell's PATH, their agents, their mirrors, and the project's manifests. Run
// proposes a first policy from that. Login and Collect keep sessions up with later changes.
//
// It runs the owner's shell and programs, and so runs only as the owner.
// From the project it takes only manifests, pins and the tools' settings for TLS. Once an agent has worked there, the
// owner must confirm a proposal's hosts, and a pin chooses only among what is shown anyway.
package discover

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"agentuser/internal/model/discovery"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/preset"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/pathinfo"
	"agentuser/internal/sys/task"
)

// Handler must be given to child.Main.
func Handler() child.Handler {
	return task.Handler(discovery.Job, func(ctx context.Context, _ *task.Call, req discovery.Request) (discovery.Result, error) {
		return Run(ctx, req)
	})
}

// Run makes a proposal as the calling user. What it cannot find out becomes a
// note: it fails only if ctx ends.
func Run(ctx context.Context, req discovery.Request) (discovery.Result, error) {
	var result discovery.Result
	projects := append([]string{req.Project}, req.Others...)
	// Unlike Login, this runs the shell even if an agent can write a start-up file. Here a
	// person chooses the moment, and the answer serves only for the policy.
	env, note := loginEnvironment(ctx, readStartup(req.Home, req.Shell, nil, nil), projects)
	if note != "" {
		result.Notes = append(result.Notes, fmt.Sprintf("The shell %s: %s.", req.Shell, note))
	}
	tools := newToolset(req.Home, projects)
	tools.addPath(filepath.SplitList(env["PATH"]))
	owner := programs{env: env, tools: tools}
	tools.addVariables(env)
	// These name one version. In the policy they would outrank the project's pins, so Collect sets them.
	delete(tools.env, "JAVA_HOME")
	delete(tools.env, "GOROOT")

	if tools.addProgram(req.Shell) && !slices.Contains([]string{"nologin", "false"}, filepath.Base(req.Shell)) {
		result.Shell = req.Shell
	}
	wanted := presetsFor(req.Project)
	for _, agent := range preset.Agents() {
		if tools.find(agent.Command) != "" {
			result.Agents = append(result.Agents, agent.Command)
			wanted = append(wanted, "@"+agent.Name)
		}
	}

	var mirrors []mirror
	var ownTLS map[string]string
	var onGitHub bool
	var group sync.WaitGroup
	group.Go(func() { mirrors, ownTLS = findMirrors(ctx, owner, req, wanted) })
	group.Go(func() { onGitHub = usesGitHub(ctx, owner, req.Project) })
	group.Wait()
	if onGitHub {
		wanted = append(wanted, "@github")
	}
	for _, m := range mirrors {
		maps.Copy(tools.env, m.env)
		if slices.Contains(wanted, m.preset) && m.hadCredentials {
			result.Notes = append(result.Notes, fmt.Sprintf("The mirror for %s is passed on without its credentials. If it needs them, see: agentuser secret set --help", m.preset))
		}
	}

	d := req.Defaults
	network, notes := needs{Request: req, presets: wanted, mirrors: mirrors, ownTLS: ownTLS, env: tools.env}.network()
	result.Notes = append(result.Notes, notes...)
	result.Policy = policy.Policy{
		Files:   policy.Files{Read: extend(d.Files.Read, tools.readable())},
		Network: network,
		Session: policy.Session{Path: extend(d.Session.Path, tools.searchPath()), Env: tools.env},
	}
	for _, left := range tools.leftOut {
		result.Notes = append(result.Notes, fmt.Sprintf("Left out %s: %s.", left.What, left.Why))
	}
	return result, ctx.Err()
}

// extend returns the defaults and then what is new, without repeats.
func extend(defaults, found []string) []string {
	all := slices.Clone(defaults)
	for _, entry := range found {
		if !slices.Contains(all, entry) {
			all = append(all, entry)
		}
	}
	return all
}

// manifestFolders are a project's root, and the folders one down as in a monorepo.
func manifestFolders(project string) []string {
	const mostFolders = 100
	folders := []string{project}
	for _, entry := range pathinfo.ReadDir(project) {
		name := entry.Name()
		if entry.IsDir() && name[0] != '.' && name != "node_modules" && name != "vendor" && len(folders) <= mostFolders {
			folders = append(folders, filepath.Join(project, name))
		}
	}
	return folders
}

func presetsFor(project string) (names []string) {
	folders := manifestFolders(project)
	for _, p := range preset.All() {
		if slices.ContainsFunc(folders, func(folder string) bool { return pathinfo.HoldsAny(folder, p.Manifests...) }) {
			names = append(names, "@"+p.Name)
		}
	}
	return names
}

// usesGitHub asks about the project's remote. `git config` runs no hook or filter.
func usesGitHub(ctx context.Context, owner programs, project string) bool {
	out, _ := owner.output(ctx, "git", "-C", project, "config", "remote.origin.url")
	origin := strings.TrimSpace(out)
	return slices.Contains(preset.MirrorHosts(origin), "github.com") || strings.HasPrefix(origin, "git@github.com:")
}
