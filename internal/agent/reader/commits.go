package reader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/git"
	"agentuser/internal/sys/safetext"
)

// maxListed is how many commits a report names.
const maxListed = 100

var errDamaged = errors.New("the draft's repository is damaged: enter the draft and run git fsck")

// describe adds what git knows to a report.
func (h *history) describe(ctx context.Context, report *change.Report) error {
	if h == nil {
		return nil
	}
	h.findStrays(ctx)
	if err := h.listCommits(ctx, report); err != nil {
		report.Commits, h.tip = change.Commits{}, h.head
		report.Notes = append(report.Notes, "No commits arrive, because "+errDamaged.Error()+".")
	}
	if len(h.strays) > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("Only the commits that the draft has checked out arrive, not those of: %s.", strings.Join(h.strays, ", ")))
	}
	if len(h.tags) > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("Tags stay in the draft: %s.", strings.Join(h.tags, ", ")))
	}
	if moved := h.movedSubmodules(ctx, report.Commits); len(moved) > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("Commits made inside a submodule do not arrive. If %q has any, push them from the draft.", strings.Join(moved, ", ")))
	}
	if err := h.markIgnored(ctx, report.Changes); err != nil {
		return err
	}
	h.markTracked(ctx, report.Changes)
	return nil
}

// fresh is the arguments that select the commits which the project's HEAD lacks.
func (h *history) fresh() []string {
	if h.head == "" {
		return []string{h.tip, "--"}
	}
	return []string{h.tip, "^" + h.head, "--"}
}

func (h *history) listCommits(ctx context.Context, report *change.Report) error {
	if h.tip == h.head {
		return nil
	}
	out, err := h.draft.Output(ctx, nil, append([]string{"rev-list", "--count"}, h.fresh()...)...)
	count, _ := strconv.Atoi(out)
	if err != nil || count == 0 {
		return err
	}
	report.Commits = change.Commits{Tip: h.tip, Count: count}
	out, err = h.draft.Output(ctx, nil, append([]string{"rev-list", "--max-count=" + strconv.Itoa(maxListed), "--format=%x00%H%x00%<(60,trunc)%an%x00%<(200,trunc)%s%x00"}, h.fresh()...)...)
	for f := range slices.Chunk(git.Fields(out), 4) { // rev-list's own line comes first
		if len(f) == 4 {
			text := func(s string) string { return safetext.Line(strings.TrimSpace(s)) }
			report.Commits.Newest = append(report.Commits.Newest, change.Commit{ID: f[1], Author: text(f[2]), Subject: text(f[3])})
		}
	}
	return err
}

// movedSubmodules lists the submodules that the newest commits point elsewhere.
func (h *history) movedSubmodules(ctx context.Context, commits change.Commits) (paths []string) {
	if commits.Count == 0 {
		return nil
	}
	var ids strings.Builder
	for _, c := range commits.Newest {
		fmt.Fprintln(&ids, c.ID)
	}
	out, _ := h.draft.Output(ctx, strings.NewReader(ids.String()), "diff-tree", "--stdin", "--no-commit-id", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none")
	for entry := range slices.Chunk(git.Fields(out), 2) {
		if f := strings.Fields(entry[0]); len(entry) == 2 && len(f) > 1 && f[1] == "160000" && len(paths) < 10 && !slices.Contains(paths, entry[1]) {
			paths = append(paths, entry[1])
		}
	}
	return paths
}

// pack writes the objects that the project lacks.
func (h *history) pack(ctx context.Context, out io.Writer) error {
	known, err := h.project.Output(ctx, nil, "for-each-ref", "--format=^%(objectname)", "refs/heads", "refs/remotes")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, git.TimeLimit)
	defer cancel()
	revs := h.fresh()
	cmd := h.draft.Command(ctx, "pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset")
	cmd.Stdin = strings.NewReader(strings.Join(append(revs[:len(revs)-1], strings.Fields(known)...), "\n") + "\n")
	cmd.Stdout = out
	if cmd.Run() != nil {
		return errDamaged
	}
	return nil
}
