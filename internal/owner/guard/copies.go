package guard

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/preset"
	"agentuser/internal/owner/copies"
	"agentuser/internal/sys/pathinfo"
	"agentuser/internal/sys/safepath"
)

// A plan first makes every protected path read-only. This file then replaces those
// covers, where it can, with the agent's own copies. So whatever fails here leaves
// the owner's file covered.

// isAgentSetting reports whether an entry of protect is there by default, for one of the agents.
func isAgentSetting(rel string) bool {
	return slices.ContainsFunc(preset.Agents(), func(agent preset.Preset) bool { return slices.Contains(agent.Protect, rel) })
}

func overlaps(path string, others []string) bool {
	return slices.ContainsFunc(others, func(other string) bool {
		return other != "" && (safepath.Within(path, other) || safepath.Within(other, path))
	})
}

// offer lets the agent have a copy of what has just been protected.
func (p *plan) offer(at place) {
	switch {
	case p.planted || p.offered[at.path] != 0 || !p.cfg.below(at.path):
	case at.item.is(unix.S_IFREG):
		p.offered[at.path] = copies.File
	case at.item.is(unix.S_IFDIR):
		p.offered[at.path] = copies.Folder
	}
}

// offerConfig is offer for a file that `git config` writes.
func (p *plan) offerConfig(path string) {
	if at := p.resolve(path); p.cfg.protects(gitConfig) && at.path == path && at.item.is(unix.S_IFREG) {
		p.offered[path] = copies.Config
	}
}

// setting protects one of the agents' settings. Its folder is copied as a whole,
// unless that is the project's top, or a link is on the way.
func (p *plan) setting(path string) {
	at, unit := p.resolve(path), path
	exists := at.item != nil
	if folder := filepath.Dir(path); at.path == path && p.cfg.below(folder) {
		unit = folder
		p.settings[folder] = append(p.settings[folder], filepath.Base(path))
		item, _ := p.item(folder, copies.Settings)
		exists = exists || p.cfg.Copies != nil && p.found[folder].is(unix.S_IFDIR) && p.cfg.Copies.Has(item)
	}
	if exists && p.cfg.postponed != nil && p.cfg.postponed(unit) {
		p.protected[path] = true
		return
	}
	if p.protect(path); unit == path {
		p.offer(at)
	} else if exists && p.offered[unit] == 0 {
		p.offered[unit] = copies.Settings
	}
}

// item describes the copy of a path, if that lies in the project's own folders.
func (p *plan) item(path string, kind copies.Kind) (item copies.Item, found bool) {
	project := p.cfg.Project
	item = copies.Item{Kind: kind, Top: project.Dir}
	if item.Path, found = strings.CutPrefix(path, project.Dir+"/"); found {
		item.Name = item.Path
	} else if common := project.GitCommonDir; common != "" {
		item.Path, found = strings.CutPrefix(path, common+"/")
		item.Top, item.Name = common, ".git/"+item.Path
	}
	for _, r := range p.git.repos {
		if r.workTree == project.Dir && !inGitDir(item.Name) {
			item.Index = r.gitDir + "/index"
		}
		if kind == copies.Config && path == r.gitDir+"/config" {
			item.OneWorktree = len(p.entries(p.resolve(r.gitDir+"/worktrees"))) == 0
		}
	}
	return item, found
}

// withheldSet looks up the paths that other projects have named, which the plan has not.
func (p *plan) withheldSet() placeSet {
	for _, path := range p.cfg.Withheld {
		p.resolve(path)
	}
	return p.placeSet(p.withheld)
}

// forgetWithheld goes by the copies that there are, as the plan may not offer those any more.
func (p *plan) forgetWithheld() error {
	if len(p.withheld) == 0 {
		return nil
	}
	withheld := p.withheldSet()
	return p.cfg.Copies.Forget(func(name string) bool {
		path := p.cfg.Project.Dir + "/" + name
		if rest, found := strings.CutPrefix(name, ".git/"); found && p.cfg.Project.GitCommonDir != "" {
			path = p.cfg.Project.GitCommonDir + "/" + rest
		}
		p.resolve(path)
		return withheld.holds(path)
	})
}

// items returns what is to be copied, outer ones first.
//
// These stay read-only instead: what lies outside the project's own folders or in a read-only
// folder, what is withheld, and a folder of hooks that holds a withheld path or a repository.
func (p *plan) items() (items []copies.Item) {
	withheld, covered := p.withheldSet(), p.placeSet(p.readOnly())
	whole := map[string]bool{} // the paths that are copied with all that they hold
	for _, path := range slices.Sorted(maps.Keys(p.offered)) {
		item, found := p.item(path, p.offered[path])
		holdsRepo := func(r repo) bool { return safepath.Within(r.gitDir, path) }
		switch {
		case !found, pathinfo.WithinSet(path, whole), withheld.holds(path):
			continue
		// What goes back by itself would pass through the cover of a folder.
		case covered.holds(filepath.Dir(path)), item.Kind == copies.Settings && covered.holds(path):
			continue
		case item.Kind != copies.Settings && (withheld.beneath(path) || slices.ContainsFunc(p.git.repos, holdsRepo)):
			continue
		case item.Kind == copies.Settings:
			item.Protected, item.Fixed = p.sortEntries(path)
		}
		for _, part := range copiedParts(item) {
			whole[part] = true
		}
		items = append(items, item)
	}
	return items
}

// copiedParts returns the paths at and beneath which an item's copy replaces all covers.
func copiedParts(item copies.Item) (paths []string) {
	if item.Kind != copies.Settings {
		return []string{filepath.Join(item.Top, item.Path)}
	}
	for _, name := range item.Protected {
		paths = append(paths, filepath.Join(item.Top, item.Path, name))
	}
	return paths
}

// sortEntries returns the Protected and the Fixed entries of a folder of settings.
func (p *plan) sortEntries(folder string) (protected, fixed []string) {
	protected = slices.DeleteFunc(slices.Clone(p.settings[folder]), func(name string) bool { return overlaps(folder+"/"+name, p.withheld) })
	paths := slices.AppendSeq(slices.Clone(p.withheld), maps.Keys(p.covers))
	for path := range p.protected {
		paths = append(paths, p.resolve(path).path)
	}
	for _, path := range paths {
		rel, inside := strings.CutPrefix(path, folder+"/")
		if name, _, _ := strings.Cut(rel, "/"); inside && !slices.Contains(protected, name) {
			fixed = append(fixed, name)
		}
	}
	slices.Sort(fixed)
	return protected, slices.Compact(fixed)
}
