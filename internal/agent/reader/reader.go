// Package reader compares a draft with its project. It runs as the agent, in a
// sandbox without network where both are read-only, so that nothing planted in a
// draft meets more privilege than planted it.
//
// It visits only the paths that the draft has touched, so its time follows the
// change and not the tree. It follows no link, and runs git with the project's
// configuration, never the draft's, so a draft cannot forge its own diff.
package reader

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
	"agentuser/internal/sys/tree"
)

// Query is a reader's input.
type Query struct {
	Task draftjob.ReaderTask
	// Project must be at its usual paths, which its git settings may name.
	Project, Draft draftjob.Trees
	Inventory      change.Inventory
	Rules          change.Rules
	Since          change.SinceStart // in place of Draft, Inventory and Rules

	Paths       []change.Path // for Diff and Export; none means all
	ShowIgnored bool          // for Diff: fold nothing
	NoPatches   bool          // for Diff: only count lines
	Pin         bool          // for Count, Diff and Export: work out the digest
	DropsSpent  bool          // for a reconciliation: what is spent needs no agreement
	Complete    bool          // for a reconciliation: all is spent
}

// Main answers the request on in. It writes a failure to complaints, for the keeper.
func Main(in io.Reader, out, complaints io.Writer) (ok bool) {
	q, err := readQuery(in)
	if err == nil {
		err = Run(context.Background(), q, out)
	}
	if err != nil {
		_ = json.NewEncoder(complaints).Encode(hint.Pack(err))
	}
	return err == nil
}

func readQuery(in io.Reader) (q Query, err error) {
	var request draftjob.DraftRequest
	var args struct {
		change.DiffQuery        // an apply's paths have the same name
		Shown            string `json:"shown"`
	}
	input := json.NewDecoder(in)
	if err = input.Decode(&request); request.Task == draftjob.ReadProjectSession {
		err = input.Decode(&q.Since)
	} else {
		err = errors.Join(err, input.Decode(&q.Inventory), json.Unmarshal(request.Rules, &q.Rules), json.Unmarshal(request.Args, &args))
	}
	if err != nil {
		return q, fmt.Errorf("read the query: %w", err)
	}
	q.Task, q.Project, q.Draft = request.Task, request.Project, request.Draft
	q.DropsSpent, q.Complete = !request.InUse && !request.Shared, request.Complete
	q.Paths, q.ShowIgnored, q.NoPatches = args.Paths, args.ShowIgnored, args.NoPatches
	q.Pin = args.Pin || args.Shown != ""
	return q, change.CheckPaths(q.Paths)
}

// Run answers q.
func Run(ctx context.Context, q Query, out io.Writer) error {
	if q.Task == draftjob.ReadProjectSession {
		return json.NewEncoder(out).Encode(projectSession(ctx, q))
	}
	c := &comparison{query: q, rules: q.Rules.Resolve(q.Project.Dir), stamps: change.Index(q.Inventory.Stamps)}
	c.bases, c.renamed = change.IndexBases(q.Inventory.Bases), change.IndexRenames(q.Inventory.Renamed)
	var err error
	if c.project, err = tree.OpenPath(q.Project.Dir); err != nil {
		return err
	}
	defer c.project.Close()
	if c.draft, err = tree.OpenPath(q.Draft.Dir); err != nil {
		return err
	}
	defer c.draft.Close()
	history := c.openHistory(ctx)
	defer history.close()

	if q.Complete {
		for _, touch := range q.Inventory.Touched {
			c.reconciliation.Spent = append(c.reconciliation.Spent, touch.Path)
		}
	} else if err := c.compare(ctx); err != nil {
		return err
	}
	if q.Task == draftjob.ReadReconciliation {
		return c.reconcile(ctx, history, out)
	}
	if err := c.choose(q.Paths); err != nil {
		return err
	}
	if err := history.describe(ctx, &c.report); err != nil {
		return err
	}
	if q.Pin || q.Task == draftjob.ReadCount {
		c.report.Count = c.count(c.onlyHere(history))
	}
	if q.Pin {
		c.pin()
	}
	switch q.Task {
	case draftjob.ReadCount:
		return json.NewEncoder(out).Encode(c.report.Count)
	case draftjob.ReadDiff:
		if err := c.present(ctx); err != nil {
			return err
		}
		return json.NewEncoder(out).Encode(c.report)
	case draftjob.ReadSession:
		return json.NewEncoder(out).Encode(c.draftSession(ctx, history))
	case draftjob.ReadExport:
		return c.export(ctx, history, out)
	default:
		return fmt.Errorf("unknown task %q", q.Task)
	}
}

// choose narrows the report to paths, and refuses one that means nothing.
func (c *comparison) choose(paths []change.Path) error {
	c.report.Changes = change.Select(c.report.Changes, paths)
	known := change.Set{}
	for _, found := range c.report.Changes {
		known[found.Path] = true
		known.AddParents(found.Path)
	}
	for _, path := range paths {
		if _, stamped := c.stamps[path]; stamped || known[path] {
			continue
		}
		if info, _ := c.draft.Find(string(path)); info.Kind == tree.Absent || path.Within(c.rules.Hide...) {
			return hint.Errorf("the draft has nothing at %q", path).Next("Paths start at the project's top, or at the current folder if you are inside the project.")
		}
	}
	return nil
}

func (c *comparison) count(onlyHere []string) api.DraftCount {
	count := api.DraftCount{Commits: c.report.Commits.Count, OnlyHere: safetext.Clip(safetext.Line(strings.Join(onlyHere, ", ")), 1000)}
	for _, found := range c.report.Changes {
		switch {
		case !found.IsFile():
		case found.Ignored:
			count.Ignored++
		default:
			count.Changed++
		}
	}
	return count
}
