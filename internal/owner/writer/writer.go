// Package writer applies a draft's export to its project. It runs as the owner,
// and takes nothing in the export on trust: it checks every path, and judges
// conflicts and protected files by itself.
//
// It reaches files by handle from the project's folder, so it never writes
// through a link, a hard link or a mount. It keeps no journal. Each file is
// replaced in one step, and what an interrupted run has finished is simply no
// change the next time.
package writer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/git"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/task"
)

// Handler must be given to child.Main.
func Handler() child.Handler {
	return task.Handler(draftjob.ApplyDraft, func(ctx context.Context, call *task.Call, in draftjob.DraftRequest) (applied draftjob.Applied, err error) {
		var inventory change.Inventory
		var args change.DraftApply
		req := Request{Dir: in.Project.Dir, Common: in.Project.Common}
		if err := errors.Join(json.NewDecoder(call.Files[1]).Decode(&inventory), json.Unmarshal(in.Rules, &req.Rules), json.Unmarshal(in.Args, &args)); err != nil {
			return applied, fmt.Errorf("read what is to be applied: %w", err)
		}
		if err := change.CheckPaths(args.Paths); err != nil {
			return applied, err
		}
		req.Draft, req.Choice = args.Draft, args.Choice
		o, err := Apply(ctx, req, change.Index(inventory.Stamps), call.Files[0])
		if err != nil {
			return applied, err
		}
		if applied.Done = o.Done; o.Done && in.InUse {
			o.Notes = append(o.Notes, "The draft is in use: what was applied may be newer than a diff that you have read.")
		}
		if o.Done || o.Branch != "" {
			applied.Summary = strings.TrimSpace(fmt.Sprintf("files: %d, conflicts: %d, commits: %d %s", o.Applied, o.Conflicts.Count, o.Commits, o.Branch))
		}
		applied.Outcome, err = json.Marshal(o)
		return applied, err
	})
}

// Request is what root knows about an apply.
type Request struct {
	Draft       string
	Dir, Common string // the project's folder, and a linked worktree's common directory
	Rules       change.Rules
	Choice      change.Choice
}

// Apply applies an export. Conflicts and protected files that req.Choice does not
// deal with are no error: the outcome names them, and no file has changed.
func Apply(ctx context.Context, req Request, stamps change.Stamps, export io.Reader) (change.Outcome, error) {
	parts, report, err := change.NewImporter(export)
	if err != nil {
		return change.Outcome{}, err
	}
	project, err := openExact(req.Dir)
	if err != nil {
		return change.Outcome{}, err
	}
	defer project.Close()

	p := &plan{project: project, stamps: stamps, rules: req.Rules.Resolve(req.Dir), choice: req.Choice}
	p.outcome.Notes = report.Notes
	if err := p.make(report.Changes); err != nil {
		return change.Outcome{}, err
	}
	if len(p.outcome.Unconfirmed) > 0 && !p.blocked() {
		return p.outcome, nil
	}

	var arrival *commits
	if report.Commits.Tip != "" {
		repo, err := git.Open(ctx, req.Dir, req.Common)
		if repo == nil {
			return change.Outcome{}, errors.Join(errors.New("the draft has commits, and the project no usable repository"), err)
		}
		arrival = &commits{repo: *repo, tip: report.Commits.Tip, project: project, rules: p.rules}
		if p.outcome.Branch, err = arrival.receive(ctx, parts, req.Draft); err != nil {
			return change.Outcome{}, hint.Errorf("the draft's commits were refused: %w", err).Next("No file was changed. Put that right, then apply again.")
		}
		p.outcome.Commits = report.Commits.Count
	}
	if p.blocked() {
		return p.outcome, nil
	}
	if err := p.carryOut(parts); err != nil {
		return change.Outcome{}, unfinished(err)
	}
	p.outcome.Done = true
	if arrival != nil {
		if p.outcome.Forwarded, p.outcome.NotForwarded, err = arrival.forward(ctx, p.partial); err != nil {
			return change.Outcome{}, unfinished(fmt.Errorf("move the current branch: %w", err))
		}
	}
	return p.outcome, nil
}

func unfinished(err error) error {
	return hint.Errorf("the apply did not finish: %w", err).Next("Nothing is lost. Put that right, then run the same command again to finish.")
}
