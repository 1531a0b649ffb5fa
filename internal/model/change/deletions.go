package change

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"agentuser/internal/sys/tree"
)

// namedInFolder is how many deletions are named singly before their folder stands for them.
const namedInFolder = 10

// DeletesIgnored reports whether c deletes a file of which git has no copy and
// shows nothing, and which no tool would make again.
func (b Bases) DeletesIgnored(c Change) bool {
	return c.Ignored && c.Status == Deleted && c.IsFile() && c.LeftOut == "" && !b[c.Path].Rebuildable
}

// NameDeletions names deleted files. Where a folder has many, it names the topmost
// folder that is deleted as a whole, or else the one that holds them.
func NameDeletions(files []Change, all []Change) (named []Fold) {
	gone := Set{}
	for _, c := range all {
		if c.Status == Deleted && c.Old.Kind == tree.Folder {
			gone[c.Path] = true
		}
	}
	groups := map[Path][]Fold{}
	for _, c := range files {
		top := c.Path.Parent()
		for gone[top] && gone[top.Parent()] {
			top = top.Parent()
		}
		groups[top] = append(groups[top], Fold{Path: c.Path, Files: 1, Size: c.Old.Size})
	}
	for _, top := range slices.Sorted(maps.Keys(groups)) {
		if top == "" || len(groups[top]) <= namedInFolder {
			named = append(named, groups[top]...)
			continue
		}
		sum := Fold{Path: top}
		for _, file := range groups[top] {
			sum.Files, sum.Size = sum.Files+1, sum.Size+file.Size
		}
		named = append(named, sum)
	}
	return named
}

// DeletionsToken stands for exactly these deletions in Choice.Confirmed.
func DeletionsToken(named []Fold) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%#v", named)))
}
