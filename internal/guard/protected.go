package guard

import (
	"maps"
	"slices"

	"agentuser/internal/osthread"
	"agentuser/internal/people"
	"agentuser/internal/record"
)

// Protected returns the paths in a project, relative and sorted, that a session with
// this protect list would keep the agent from changing, whether or not they exist:
// the list itself, the targets of links, and what git's settings name. It needs root.
func Protected(project *record.Project, owner people.User, protect []string) (paths []string, err error) {
	err = osthread.AsUser(owner, func() error {
		paths, err = ProtectedFromHere(project, owner, protect)
		return err
	})
	return paths, err
}

// ProtectedFromHere is Protected for a process that already runs as the owner.
func ProtectedFromHere(project *record.Project, owner people.User, protect []string) ([]string, error) {
	cfg := &Config{Project: project, Owner: owner, Protect: protect}
	v := newView(cfg, nil)
	defer v.close()
	paths := map[string]bool{}
	for _, rel := range protect {
		paths[rel] = true
	}
	p := makePlan(v, findRepos(v))
	for _, path := range p.readOnly() {
		paths[cfg.shown(path)] = true
	}
	for path := range p.protected {
		paths[cfg.shown(v.resolve(path).path)] = true
	}
	maps.DeleteFunc(paths, func(path string, _ bool) bool { return path[0] == '/' })
	return slices.Sorted(maps.Keys(paths)), v.err
}
