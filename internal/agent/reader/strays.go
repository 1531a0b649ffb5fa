package reader

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

// This file finds the commits that stay in a draft, whatever is applied.

type ref struct {
	name, commit string
	isBranch     bool
}

// strayRefs returns up to ten of the draft's branches, its stash and its notes, with commits
// that neither the project nor the tip has.
func (h *history) strayRefs(ctx context.Context) (strays []ref) {
	list := []string{"for-each-ref", "--format=%(objectname) %(objecttype) %(refname)", "refs"}
	theirs, err := h.project.Output(ctx, nil, list...)
	if err != nil {
		return nil
	}
	ours, _ := h.draft.Output(ctx, nil, list...)
	for line := range strings.Lines(ours) {
		f := strings.Fields(line)
		if len(f) != 3 || f[1] != "commit" || f[0] == h.tip || strings.Contains(theirs, f[0]) || len(strays) == 10 || change.Path(f[2]).Within("refs/tags", "refs/remotes") {
			continue
		}
		arrives, _ := h.draft.Contains(ctx, h.tip, f[0])
		if known, _ := h.project.Commit(ctx, f[0]); !arrives && known == "" {
			strays = append(strays, ref{strings.TrimPrefix(strings.TrimPrefix(f[2], "refs/"), "heads/"), f[0], strings.HasPrefix(f[2], "refs/heads/")})
		}
	}
	return strays
}

// strayTags returns up to ten tags that the project lacks, or has elsewhere.
func (h *history) strayTags(ctx context.Context) (names []string) {
	list := []string{"for-each-ref", "--format=%(objectname):%(refname:lstrip=2)", "refs/tags"}
	theirs, err := h.project.Output(ctx, nil, list...)
	if err != nil {
		return nil
	}
	known := map[string]bool{}
	for tag := range strings.SplitSeq(theirs, "\n") {
		known[tag] = true
	}
	ours, _ := h.draft.Output(ctx, nil, list...)
	for tag := range strings.SplitSeq(ours, "\n") {
		if _, name, ok := strings.Cut(tag, ":"); ok && !known[tag] && len(names) < 10 {
			names = append(names, name)
		}
	}
	return names
}

// findStrays may change the tip: a draft that has never switched branches, and has
// no copy of git's state, follows the owner's switch away from the branch that it has committed to.
func (h *history) findStrays(ctx context.Context) {
	if h.draft.Common == h.project.Common {
		return
	}
	h.strays, h.tags = h.strayRefs(ctx), h.strayTags(ctx)
	switched := slices.ContainsFunc(h.query.Inventory.Git, func(t change.Touch) bool {
		return t.Whole && t.Path.Name() == "HEAD" && t.Path.Parent().Name() != "logs"
	})
	if branches := slices.DeleteFunc(slices.Clone(h.strays), func(r ref) bool { return !r.isBranch }); !switched && h.tip == h.head && len(branches) == 1 {
		h.tip = branches[0].commit
	}
}

func (h *history) strayNames() (names []string) {
	for _, stray := range h.strays {
		if stray.commit != h.tip {
			names = append(names, stray.name)
		}
	}
	return names
}

// otherRepository names the submodule or worktree whose part of .git holds path, if any.
func (h *history) otherRepository(path change.Path) string {
	_, names := path.GitDir()
	switch {
	case len(names) == 0 || names[0] != "modules" && names[0] != "worktrees":
		return ""
	case h != nil && h.ownDir() != "." && path.Within(change.Path(".git/"+h.ownDir())):
		return ""
	case len(names) == 1:
		return "new " + names[0]
	case names[0] == "worktrees":
		return "the worktree " + names[1]
	}
	end := slices.IndexFunc(names, func(name string) bool {
		return slices.Contains([]string{"HEAD", "refs", "logs", "packed-refs", "reftable"}, name)
	})
	if end < 0 {
		end = len(names)
	}
	return "the submodule " + strings.Join(names[1:max(end, 2)], "/")
}

// onlyHere names what may hold commits that are nowhere else. Other repositories
// than the project's are not read: it is enough that the draft has moved a ref there.
func (c *comparison) onlyHere(h *history) (names []string) {
	if h != nil {
		names = h.strayNames()
		for _, tag := range h.tags {
			names = append(names, "the tag "+tag)
		}
	}
	for _, touch := range c.query.Inventory.Git {
		if touch.MayHoldCommits() && (h == nil || h.damaged) {
			names = append(names, cmp.Or(h.otherRepository(touch.Path), "the repository"))
		} else if touch.MayHoldCommits() {
			names = append(names, h.otherRepository(touch.Path))
		}
	}
	for _, touch := range c.query.Inventory.Touched {
		if dir, _ := touch.Path.GitDir(); touch.MayHoldCommits() {
			names = append(names, "the repository "+string(dir.Parent()))
		}
	}
	for _, found := range c.report.Changes {
		if found.LeftOut == change.IsGit && found.New.Kind == tree.Folder && found.Old.Kind != tree.Folder {
			names = append(names, "the repository "+string(found.Path.Parent()))
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}
