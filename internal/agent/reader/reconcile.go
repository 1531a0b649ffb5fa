package reader

import (
	"context"
	"encoding/json"
	"io"
	"slices"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

// reconcile says, after an apply, what the draft need not keep, and what its later changes start from.
func (c *comparison) reconcile(ctx context.Context, h *history, out io.Writer) error {
	r := &c.reconciliation
	if c.query.DropsSpent {
		spent := change.Set{}
		for _, path := range r.Spent {
			if c.whole[path] {
				spent[path] = true
			}
		}
		r.Equal = slices.DeleteFunc(r.Equal, func(a change.Agreement) bool { return spent.Covers(a.Path) })
	}
	for i := range r.Equal {
		if err := c.identify(&r.Equal[i]); err != nil {
			return err
		}
	}
	if h != nil && len(r.Spent) == len(c.query.Inventory.Touched) && h.followsProject(ctx) {
		h.findStrays(ctx)
		r.GitSpent = len(c.onlyHere(h)) == 0 && h.tip == h.head
	}
	return json.NewEncoder(out).Encode(r)
}

// maxIdentified is the size of the largest file whose content an agreement names.
const maxIdentified = 1 << 30

// identify adds the content, unless a session has changed that since it was compared.
func (c *comparison) identify(a *change.Agreement) error {
	if a.Copy.Kind != tree.File && a.Copy.Kind != tree.Link || a.Content.Size > maxIdentified {
		return nil
	}
	return c.draft.In(string(a.Path), func(dir *tree.Dir, name string) error {
		content := a.Content
		if content.Kind == tree.File {
			content.SHA256, _ = change.Digest(dir, change.Path(name))
		} else if dir != nil {
			target, _ := dir.Target(name)
			content.Target = change.Path(target)
		}
		if now, err := dir.Stat(name); err == nil && change.CopyOf(now) == a.Copy {
			a.Content = content
		}
		return nil
	})
}

// followsProject reports whether both sides stand at the same commit of the same
// branch. What the draft had staged is in its files too.
func (h *history) followsProject(ctx context.Context) bool {
	if h.tip != h.head || h.damaged {
		return false
	}
	branch, _ := h.project.Branch(ctx)
	ours, _ := h.draft.Branch(ctx)
	return branch != "" && ours == branch
}
