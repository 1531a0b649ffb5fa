package reader

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/safetext"
	"agentuser/internal/sys/tree"
)

// Limits on the text of a diff.
const (
	maxText    = 2 << 20  // of one side of a file
	maxPatches = 64 << 20 // of all patches together
)

// present turns the list of differences into what a person reviews.
func (c *comparison) present() error {
	changes := c.report.Changes
	for i := range changes {
		if found := &changes[i]; found.LeftOut == "" {
			var err error
			if found.Conflict, _, err = c.stamps.Conflict(c.project, *found); err != nil {
				return err
			}
		}
	}
	if !c.query.ShowIgnored {
		changes, c.report.Ignored = fold(changes)
	}
	changes = withoutImpliedFolders(c.findRenames(changes))
	slices.SortStableFunc(changes, func(a, b change.Change) int {
		rank := map[bool]int{true: 0, false: 1}
		return cmp.Compare(rank[a.Runs], rank[b.Runs])
	})
	budget := maxPatches
	for i := range changes {
		c.patch(&changes[i], &budget)
	}
	c.report.Changes = append(c.gitSettings(), changes...)
	return nil
}

// fold takes out the ignored changes, and counts them by their topmost ignored path.
// A folder's new mode is no file to count, so it stays, as does one that all may write.
func fold(changes []change.Change) (kept []change.Change, folds []change.Fold) {
	index := map[change.Path]int{}
	ignored := change.Set{}
	for _, c := range changes {
		newMode := !isFile(c) && (c.Status == change.Modified || c.New.Mode&0o002 != 0)
		if ignored[c.Path] = c.Ignored; !c.Ignored || c.Conflict != "" || newMode {
			kept = append(kept, c)
			continue
		} else if !isFile(c) {
			continue
		}
		top := c.Path
		for ignored[top.Parent()] {
			top = top.Parent()
		}
		if top == c.Path && top.Parent() != "" {
			top = top.Parent() // scattered files are counted by their folder
		}
		if _, ok := index[top]; !ok {
			index[top], folds = len(folds), append(folds, change.Fold{Path: top})
		}
		folds[index[top]].Files++
		folds[index[top]].Size += c.New.Size
	}
	return kept, folds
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
		return plain && !isFile(c) && holds[c.Path]
	})
}

// patch describes how the content of a change differs.
func (c *comparison) patch(found *change.Change, budget *int) {
	if found.LeftOut == change.IsHidden || found.LeftOut == unreadable || found.LeftOut == tooLong || found.LeftOut == change.IsGit {
		return
	}
	describe(found, c.project, c.draft, cmp.Or(found.From, found.Path), found.Path)
	if *budget -= len(found.Patch); c.query.NoPatches {
		found.Patch = ""
	} else if *budget < 0 && found.Patch != "" {
		found.Patch, found.NoPatch = "", "the diff is too long; ask for this path alone"
	}
}

func describe(found *change.Change, oldTop, newTop *tree.Dir, oldPath, newPath change.Path) {
	if found.Old.SHA256 != "" && found.Old.SHA256 == found.New.SHA256 {
		return
	}
	before, oldErr := content(oldTop, oldPath, found.Old)
	after, newErr := content(newTop, newPath, found.New)
	switch {
	case errors.Join(oldErr, newErr) != nil:
		found.NoPatch = "it changed while it was read"
	case len(before) <= maxText && bytes.Equal(before, after):
	case bytes.IndexByte(before, 0) >= 0 || bytes.IndexByte(after, 0) >= 0:
		found.Binary = true
	case len(before) > maxText || len(after) > maxText:
		found.NoPatch = "it is larger than 2 MiB"
	default:
		// Go's own anchored diff: n log n for any input, and short for any number of edits.
		_, hunks, _ := strings.Cut(string(diff.Diff("a", before, "b", after)), "+++ b\n")
		for line := range strings.Lines(hunks) {
			switch line[0] {
			case '+':
				found.Insertions++
			case '-':
				found.Deletions++
			}
		}
		if found.Patch = hunks; !utf8.ValidString(hunks) {
			found.Patch = safetext.Block(hunks)
		}
	}
}

// content is a file's first maxText+1 bytes, or a link's target.
func content(top *tree.Dir, path change.Path, s change.Side) ([]byte, error) {
	if s.Kind != tree.File {
		return []byte(s.Target), nil
	}
	return readSmall(top, path, maxText+1)
}

func readSmall(top *tree.Dir, path change.Path, limit int64) ([]byte, error) {
	f, err := top.Read(string(path))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit))
}

// gitSettings lists the hooks and configuration in which the draft's repository
// differs. They never arrive, but a reviewer wants to know that they were written.
func (c *comparison) gitSettings() []change.Change {
	g := &comparison{query: c.query}
	if len(c.query.Paths) > 0 {
		return []change.Change{}
	}
	if c.query.Project.Common != "" {
		g.project, _ = tree.OpenPath(c.query.Project.Common)
		g.draft, _ = tree.OpenPath(c.query.Draft.Common)
	} else {
		g.project, _ = c.project.Enter(".git")
		g.draft, _ = c.draft.Enter(".git")
	}
	defer g.project.Close()
	defer g.draft.Close()
	if g.project == nil || g.draft == nil {
		return []change.Change{}
	}
	for _, hidden := range c.rules.Hide {
		if rel, err := filepath.Rel(".git", string(hidden)); err == nil && rel == "." {
			return []change.Change{}
		} else if err == nil {
			g.rules.Hide = append(g.rules.Hide, change.Path(rel))
		}
	}
	g.query.Inventory = change.Inventory{Touched: []change.Touch{{Path: "config", Whole: true}, {Path: "hooks", Whole: true}}}
	_ = g.compare() // what it found up to an error is still worth showing
	budget := maxText
	found := slices.DeleteFunc(g.report.Changes, func(c change.Change) bool { return !isFile(c) || c.LeftOut == change.IsHidden })
	for i := range found {
		g.patch(&found[i], &budget)
		found[i].Path, found[i].Runs, found[i].LeftOut = ".git/"+found[i].Path, true, change.IsGit
	}
	return found
}
