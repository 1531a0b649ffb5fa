package review

import (
	"cmp"
	"slices"
	"strings"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

// maxHashed is the size up to which a file is recognised under a new name.
const maxHashed = 256 << 20

// renames pairs deletions with additions.
type renames struct {
	changes        []change.Change
	deleted, added map[change.Path]int // those not yet paired, as indexes
	gone           map[int]bool
}

// findRenames shows a file that has moved unchanged as a rename. If files have
// moved so from a deleted folder to a new one, that is the folder's rename.
func (sides Sides) findRenames(changes []change.Change) []change.Change {
	r := renames{changes: changes, deleted: map[change.Path]int{}, added: map[change.Path]int{}, gone: map[int]bool{}}
	oldSizes, newSizes := map[int64]bool{}, map[int64]bool{}
	for i, found := range changes {
		if found.LeftOut != "" || found.Conflict != "" || found.NoPatch != "" {
			continue
		}
		switch found.Status {
		case change.Deleted:
			r.deleted[found.Path], oldSizes[found.Old.Size] = i, true
		case change.Added:
			r.added[found.Path], newSizes[found.New.Size] = i, true
		}
	}
	// A file that cannot be hashed is merely not recognised.
	for path, i := range r.deleted {
		if s := &changes[i].Old; s.Kind == tree.File && s.SHA256 == "" && s.Size <= maxHashed && newSizes[s.Size] {
			s.SHA256, _ = change.Digest(sides.Old, path)
		}
	}
	for path, i := range r.added {
		if s := &changes[i].New; s.Kind == tree.File && s.SHA256 == "" && s.Size <= maxHashed && oldSizes[s.Size] {
			s.SHA256, _ = change.Digest(sides.New, path)
		}
	}
	for _, move := range r.exactMoves() {
		r.pairFolder(changes[move[0]].Path, changes[move[1]].Path)
	}
	for _, move := range r.exactMoves() {
		if changes[move[1]].New.Size > 0 { // empty files are all alike
			r.pair(move[0], move[1])
		}
	}
	var kept []change.Change
	for i, found := range changes {
		if !r.gone[i] {
			kept = append(kept, found)
		}
	}
	return kept
}

// exactMoves matches deleted files with added ones of the same content, those of
// the same name first, and then the larger first.
func (r *renames) exactMoves() (moves [][2]int) {
	used := map[int]bool{}
	for _, byName := range []bool{true, false} {
		key := func(path change.Path, s change.Side) string {
			if byName {
				return s.SHA256 + path.Name()
			}
			return s.SHA256
		}
		sources, start := map[string][]int{}, len(moves)
		for i, c := range r.changes {
			if _, open := r.deleted[c.Path]; open && !used[i] && c.Old.SHA256 != "" {
				sources[key(c.Path, c.Old)] = append(sources[key(c.Path, c.Old)], i)
			}
		}
		for i, c := range r.changes {
			k := key(c.Path, c.New)
			if _, open := r.added[c.Path]; open && !used[i] && c.New.SHA256 != "" && len(sources[k]) > 0 {
				moves = append(moves, [2]int{sources[k][0], i})
				used[sources[k][0]], used[i], sources[k] = true, true, sources[k][1:]
			}
		}
		slices.SortStableFunc(moves[start:], func(a, b [2]int) int { return cmp.Compare(r.changes[b[1]].New.Size, r.changes[a[1]].New.Size) })
	}
	return moves
}

func (r *renames) pair(from, to int) {
	old, c := r.changes[from], &r.changes[to]
	c.Status, c.From, c.Old, c.Runs = change.Renamed, old.Path, old.Old, c.Runs || old.Runs
	r.gone[from] = true
	delete(r.deleted, old.Path)
	delete(r.added, c.Path)
}

// pairFolder pairs the topmost folders whose rename explains a file's move, and
// what they hold under the same names.
func (r *renames) pairFolder(from, to change.Path) {
	source, target := -1, -1
	for from.Name() == to.Name() {
		from, to = from.Parent(), to.Parent()
		i, wasDeleted := r.deleted[from]
		j, wasAdded := r.added[to]
		if !wasDeleted || !wasAdded {
			break
		}
		source, target = i, j
	}
	if source < 0 {
		return
	}
	from, to = r.changes[source].Path, r.changes[target].Path
	r.pair(source, target)
	for j := target + 1; j < len(r.changes) && r.changes[j].Path.Within(to); j++ {
		c := &r.changes[j]
		i, wasDeleted := r.deleted[from+change.Path(strings.TrimPrefix(string(c.Path), string(to)))]
		if _, open := r.added[c.Path]; !open || !wasDeleted || r.changes[i].Old.Kind != c.New.Kind {
			continue
		}
		r.pair(i, j)
		if c.Old == c.New && !c.Runs && (c.New.Kind != tree.File || c.New.SHA256 != "") {
			r.gone[j] = true
			if c.IsFile() {
				r.changes[target].Files++
			}
		}
	}
}
