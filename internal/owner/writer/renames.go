package writer

import (
	"maps"
	"slices"

	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/tree"
	"agentuser/internal/sys/wire"
)

// A folder that a draft has renamed still shows the project's files, under their old
// names. Removing those would take them from the draft too. So an apply first gives
// the project the new names, as hard links, and has the draft look there instead.

// hasMoved reports whether s deletes a name of a file that has its new name already.
func (p *plan) hasMoved(s *step) bool {
	return s.New.Kind == tree.Absent && s.found.Kind == tree.File && slices.ContainsFunc(p.renamed, func(r change.Rename) bool {
		if !s.Path.Within(r.From) || r.From == r.Path {
			return false
		}
		there, err := p.project.Find(string(r.Path + s.Path[len(r.From):]))
		return err == nil && there.Kind == tree.File && there.Inode == s.found.Inode
	})
}

// untie says which of the draft's renamed folders must stop depending on their old
// names before the plan is carried out.
func (p *plan) untie(renames []change.Rename) (untied draftjob.Untie) {
	if len(renames) == 0 {
		return untied
	}
	changed, sourced, held, origins, aboveOrigins := change.Set{}, change.Set{}, change.Set{}, change.Set{}, change.Set{}
	note := func(set change.Set, path change.Path) {
		set[path] = true
		set.AddParents(path)
	}
	for _, s := range p.steps {
		switch {
		case s.skip && s.Old.Kind != tree.Absent:
			note(held, s.Path)
		case s.skip:
		case s.Source != "":
			note(sourced, s.Path)
			fallthrough
		default:
			note(changed, s.Path)
		}
	}
	var outermost change.Path
	endangered := change.Set{}
	for _, r := range renames {
		if outermost == "" || !r.Path.Within(outermost) {
			outermost = r.Path
		}
		if origins[r.From] = true; changed[r.From] || sourced[r.Path] {
			endangered[outermost] = true
		}
		aboveOrigins.AddParents(r.From)
	}
	var moved, copied []change.Path
	for _, path := range slices.Sorted(maps.Keys(endangered)) {
		chosen := len(p.choice.Paths) == 0 || path.Within(p.choice.Paths...)
		if chosen && !held[path] && !origins.Covers(path) && !aboveOrigins[path] {
			moved = append(moved, path)
		} else {
			copied = append(copied, path)
		}
	}
	if len(moved) > 0 { // that may free the others
		untied.Moved = wire.Strings[wire.Text](moved)
	} else {
		untied.Copied = wire.Strings[wire.Text](copied)
	}
	return untied
}

// narrow skips all steps but those within folders, and those that make the folders above.
func (p *plan) narrow(folders []change.Path) {
	within, above := change.Set{}, change.Set{}
	for _, path := range folders {
		within[path] = true
		above.AddParents(path)
	}
	for i := range p.steps {
		s := &p.steps[i]
		s.skip = s.skip || !within.Covers(s.Path) && !above[s.Path]
	}
}
