// Package review turns a list of differences into what a person reads: renames,
// patches, and first what can run on the owner's side. Drafts and checkpoints share it.
package review

import (
	"cmp"
	"slices"

	"agentuser/internal/model/change"
)

// maxPatches bounds the text of all patches together.
const maxPatches = 64 << 20

// Sides are what was compared.
type Sides struct {
	Old, New change.Files
	// NoPatches only counts lines.
	NoPatches bool
}

// Present takes changes in which each folder is followed by its content. One that
// has a NoPatch already is not read.
func (s Sides) Present(changes []change.Change) []change.Change {
	changes = withoutImpliedFolders(s.findRenames(changes))
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(changes, func(a, b change.Change) int { return cmp.Compare(rank[a.Runs], rank[b.Runs]) })
	budget := maxPatches
	for i := range changes {
		found := &changes[i]
		if found.NoPatch == "" {
			describe(found, s.Old, s.New, cmp.Or(found.From, found.Path), found.Path)
		}
		found.Text, found.HasText, found.Source = nil, false, ""
		if budget -= len(found.Patch); s.NoPatches {
			found.Patch = ""
		} else if budget < 0 && found.Patch != "" {
			found.Patch, found.NoPatch = "", "the diff is too long; ask for this path alone"
		}
	}
	return changes
}

// withoutImpliedFolders drops the added and deleted folders that other changes
// show already.
func withoutImpliedFolders(changes []change.Change) []change.Change {
	holds := change.Set{}
	for _, c := range changes {
		holds.AddParents(c.Path)
		holds.AddParents(c.From)
	}
	return slices.DeleteFunc(changes, func(c change.Change) bool {
		plain := (c.Status == change.Added || c.Status == change.Deleted) && c.Conflict == "" && c.New.Mode&0o002 == 0
		return plain && !c.IsFile() && holds[c.Path]
	})
}
