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

// strayRefs names up to ten of the draft's branches, its stash and its notes, with commits
// that neither the project nor the tip has.
func (h *history) strayRefs(ctx context.Context) (strays []string) {
	list := []string{"for-each-ref", "--format=%(objectname) %(refname)"} // which reads no object
	theirs, theirsErr := h.project.Output(ctx, nil, list...)
	ours, oursErr := h.draft.Output(ctx, nil, list...)
	if theirsErr != nil || oursErr != nil {
		return []string{"refs that cannot be listed"}
	}
	for line := range strings.Lines(ours) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if id == h.tip || strings.Contains(theirs, id) || len(strays) == 10 || change.Path(name).Within("refs/tags", "refs/remotes") {
			continue
		}
		exists, _ := h.draft.Commit(ctx, id)
		arrives, _ := h.draft.Contains(ctx, h.tip, id)
		if known, _ := h.project.Commit(ctx, id); exists != "" && !arrives && known == "" {
			strays = append(strays, strings.TrimPrefix(strings.TrimPrefix(name, "refs/"), "heads/"))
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

func (h *history) findStrays(ctx context.Context) {
	if h.draft.Common != h.project.Common {
		h.strays, h.tags = h.strayRefs(ctx), h.strayTags(ctx)
	}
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
		names = slices.Clone(h.strays)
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
