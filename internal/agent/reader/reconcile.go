package reader

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"

	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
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
		r.GitSpent = len(c.onlyHere(h)) == 0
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
// branch, with nothing under way in the draft.
func (h *history) followsProject(ctx context.Context) bool {
	if h.tip != h.head || h.damaged || h.busy {
		return false
	}
	branch, _ := h.project.Branch(ctx)
	ours, _ := h.draft.Branch(ctx)
	return branch != "" && ours == branch
}

// isBusy reports whether the draft has something staged, or a merge under way. Its files need not show that.
func (h *history) isBusy(ctx context.Context) bool {
	if h.query.Task != draftjob.ReadReconciliation || len(h.query.Inventory.Git) == 0 {
		return false
	}
	for _, name := range []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-apply", "sequencer"} {
		if _, err := os.Lstat(filepath.Join(h.draftCommon(), h.ownDir(), name)); err == nil {
			return true
		}
	}
	_, err := h.draft.Output(ctx, nil, "diff-index", "--cached", "--quiet", cmp.Or(h.tip, "HEAD"), "--")
	return err != nil
}
