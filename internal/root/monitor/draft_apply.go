package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"agentuser/internal/agent/reader"
	"agentuser/internal/model/change"
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/owner/writer"
	"agentuser/internal/root/draft"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
)

// applyDraft joins a confined reader to a writer that runs as the owner. What
// passes between them, the monitor never sees.
func (s *Server) applyDraft(c *call, req control.DraftApply) (outcome change.Outcome, err error) {
	p := c.project
	if err := change.CheckPaths(req.Paths); err != nil {
		return outcome, err
	}
	end, err := s.drafts.BeginApply(p.Name)
	if err != nil {
		return outcome, err
	}
	defer end()
	r, err := s.beginReview(p)
	if err != nil {
		return outcome, err
	}
	if err := r.copyRenamed(req.Draft); err != nil {
		return outcome, err
	}
	v, err := r.view(req.Draft)
	if err != nil {
		return outcome, err
	}
	outcome, err = r.transfer(c.ctx, v, req)
	v.Close()
	if err == nil && !outcome.Done && outcome.Branch == "" {
		return outcome, nil // nothing has changed
	}
	entry := journal.Entry{Kind: journal.Draft, Action: "apply", Human: c.human, Draft: req.Draft, Detail: describeApply(outcome, err)}
	for _, path := range req.Paths {
		entry.Items = append(entry.Items, string(path))
	}
	s.log(p, entry)
	if err != nil || !outcome.Done {
		return outcome, err
	}

	if v.InUse {
		outcome.Notes = append(outcome.Notes, "The draft is in use: what was applied may be newer than a diff that you have read.")
	}
	if err := r.settleDraft(c.ctx, req.Draft); err != nil {
		return outcome, hint.Errorf("the draft was applied, but that could not be noted in it: %w", err).Next("Put that right, then run the same command again.")
	}
	return outcome, nil
}

func describeApply(o change.Outcome, err error) string {
	if err != nil {
		return "did not finish: " + err.Error()
	}
	return strings.TrimSpace(fmt.Sprintf("files: %d, conflicts: %d, commits: %d %s", o.Applied, o.Conflicts.Count, o.Commits, o.Branch))
}

func (r *review) copyRenamed(name string) error {
	lowers, err := openTrees(r.project, r.owner, r.idmap)
	if err != nil {
		return err
	}
	defer lowers.Close()
	return r.drafts.CopyRenamed(r.project.Name, name, lowers)
}

func (r *review) transfer(ctx context.Context, v *draft.View, req control.DraftApply) (change.Outcome, error) {
	// The stamps take a pipe of their own, as a job's input is limited.
	stamps, feed, err := os.Pipe()
	if err != nil {
		return change.Outcome{}, err
	}
	defer stamps.Close()
	go func() {
		_ = json.NewEncoder(feed).Encode(v.Ledger.Stamps) // the writer reports what it misses
		_ = feed.Close()
	}()

	ctx, stopReader := context.WithTimeout(ctx, applyLimit)
	defer stopReader()
	h, err := r.startReader(ctx, v, reader.Query{Task: reader.Export, Paths: req.Paths})
	if err != nil {
		return change.Outcome{}, err
	}
	p := r.project
	outcome, err := writer.Job.Run(ctx, child.As(r.owner),
		writer.Request{Draft: req.Draft, Dir: p.Dir, Common: p.GitCommonDir, Rules: r.rules, Choice: req.Choice},
		child.Options{Files: []*os.File{h.Stdout, stamps}})
	// The writer often needs only the start of an export. The reader's failure
	// counts only if that is what stopped the writer.
	cutShort := err != nil && (errors.Is(err, change.ErrCutShort) || errors.Is(ctx.Err(), context.DeadlineExceeded))
	if !cutShort {
		stopReader()
	}
	if failure := endReader(ctx, h); cutShort && failure != nil {
		err = failure
	}
	return outcome, err
}

// settleDraft compares again, and tells the draft what the project now has.
func (r *review) settleDraft(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, diffLimit)
	defer cancel()
	draft.AwaitTick()
	v, err := r.view(name)
	if err != nil {
		return err
	}
	defer v.Close()
	var settlement change.Settlement
	if err := r.ask(ctx, v, reader.Settle, change.MaxReport, &settlement); err != nil {
		return err
	}
	return v.Settle(settlement)
}
