package reader

import (
	"context"
	"path/filepath"
	"slices"

	"agentuser/internal/model/change"
	"agentuser/internal/model/review"
	"agentuser/internal/sys/tree"
)

// present turns the list of differences into what a person reviews.
func (c *comparison) present(ctx context.Context) error {
	project := tree.Cursor{Top: c.project}
	defer project.Close()
	changes := c.report.Changes
	var deletions []change.Change
	for i := range changes {
		found := &changes[i]
		if slices.Contains([]string{change.IsHidden, change.IsGit, unreadable, tooLong}, found.LeftOut) {
			found.NoPatch = found.LeftOut
		} else if found.LeftOut == "" {
			verdict, err := c.bases.Judge(ctx, &project, *found)
			if err != nil {
				return err
			}
			found.Conflict, found.Merged, found.Text = verdict.Conflict, verdict.Merged, verdict.Text
		}
		if found.Conflict == "" && c.bases.DeletesIgnored(*found) {
			deletions = append(deletions, *found)
		}
	}
	c.report.IgnoredDeletions = change.NameDeletions(deletions, changes)
	if !c.query.ShowIgnored {
		changes, c.report.Ignored = fold(changes)
	}
	c.report.Changes = append(c.gitSettings(ctx), c.sides().Present(changes)...)
	return nil
}

func (c *comparison) sides() review.Sides {
	return review.Sides{Old: c.project, New: c.draft, NoPatches: c.query.NoPatches}
}

// fold takes out the ignored changes, and counts them by their topmost ignored path.
// A folder's new mode is no file to count, so it stays, as does one that all may write.
func fold(changes []change.Change) (kept []change.Change, folds []change.Fold) {
	index := map[change.Path]int{}
	ignored := change.Set{}
	for _, c := range changes {
		newMode := !c.IsFile() && (c.Status == change.Modified || c.New.Mode&0o002 != 0)
		if ignored[c.Path] = c.Ignored; !c.Ignored || c.Conflict != "" || newMode {
			kept = append(kept, c)
			continue
		} else if !c.IsFile() {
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

// gitSettings lists the hooks and configuration in which the draft's repository
// differs. They never arrive, but a reviewer wants to know that they were written.
func (c *comparison) gitSettings(ctx context.Context) []change.Change {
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
	g.query.Inventory = change.Inventory{}
	for _, touch := range c.query.Inventory.Git {
		if touch.Path == ".git" && touch.Whole {
			g.query.Inventory.Touched = []change.Touch{{Path: "config", Whole: true}, {Path: "hooks", Whole: true}}
		} else if touch.Path.Within(".git/config", ".git/hooks") {
			g.query.Inventory.Touched = append(g.query.Inventory.Touched, change.Touch{Path: touch.Path[len(".git/"):], Whole: touch.Whole})
		}
	}
	_ = g.compare(ctx) // what it found up to an error is still worth showing
	found := g.sides().Present(slices.DeleteFunc(g.report.Changes, func(c change.Change) bool { return !c.IsFile() || c.LeftOut != "" }))
	for i := range found {
		if found[i].From != "" {
			found[i].From = ".git/" + found[i].From
		}
		found[i].Path, found[i].Runs, found[i].LeftOut = ".git/"+found[i].Path, true, change.IsGit
	}
	return found
}
