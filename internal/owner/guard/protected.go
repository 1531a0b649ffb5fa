package guard

import (
	"path/filepath"
	"slices"

	"agentuser/internal/model/record"
	"agentuser/internal/sys/people"
)

// Protected returns the paths in a project, relative and sorted, that a session with
// this protect list would keep the agent from changing, whether or not they exist:
// the list itself, the targets of links, and what git's settings name.
func Protected(project *record.Project, owner people.User, protect []string) ([]string, error) {
	cfg := &Config{Project: project, Owner: owner, Protect: protect}
	paths := slices.Clone(protect)
	v := newView(cfg, nil)
	defer v.close()
	p := makePlan(v, findRepos(v))
	for _, path := range p.readOnly() {
		paths = append(paths, cfg.shown(path))
	}
	for path := range p.protected {
		paths = append(paths, cfg.shown(v.resolve(path).path))
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), filepath.IsAbs), v.err
}
