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

	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/tree"
)

// Query is a reader's input.
type Query struct {
	Task draftjob.ReaderTask
	// Project must be at its usual paths, which its git settings may name.
	Project, Draft draftjob.Trees
	Inventory      change.Inventory
	Rules          change.Rules

	Paths       []change.Path // for Diff and Export; none means all
	ShowIgnored bool          // for Diff: fold nothing
	NoPatches   bool          // for Diff: only count lines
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
	var args change.DiffQuery // an apply's paths have the same name
	input := json.NewDecoder(in)
	if err := errors.Join(input.Decode(&request), input.Decode(&q.Inventory), json.Unmarshal(request.Rules, &q.Rules), json.Unmarshal(request.Args, &args)); err != nil {
		return q, fmt.Errorf("read the query: %w", err)
	}
	q.Task, q.Project, q.Draft = request.Task, request.Project, request.Draft
	q.Paths, q.ShowIgnored, q.NoPatches = args.Paths, args.ShowIgnored, args.NoPatches
	return q, change.CheckPaths(q.Paths)
}

// Run answers q.
func Run(ctx context.Context, q Query, out io.Writer) error {
	c := &comparison{query: q, rules: q.Rules.Resolve(q.Project.Dir), stamps: change.Index(q.Inventory.Stamps)}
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

	if err := c.compare(); err != nil {
		return err
	}
	if q.Task == draftjob.ReadReconciliation {
		history.reconcile(ctx, &c.reconciliation)
		return json.NewEncoder(out).Encode(c.reconciliation)
	}
	if err := c.choose(q.Paths); err != nil {
		return err
	}
	if err := history.describe(ctx, &c.report); err != nil {
		return err
	}
	switch q.Task {
	case draftjob.ReadCount:
		return json.NewEncoder(out).Encode(c.count())
	case draftjob.ReadDiff:
		if err := c.present(); err != nil {
			return err
		}
		return json.NewEncoder(out).Encode(c.report)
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

func (c *comparison) count() api.DraftCount {
	count := api.DraftCount{Commits: c.report.Commits.Count}
	for _, found := range c.report.Changes {
		switch {
		case !isFile(found):
		case found.Ignored:
			count.Ignored++
		default:
			count.Changed++
		}
	}
	return count
}

// isFile reports whether either side is something other than a folder.
func isFile(c change.Change) bool {
	is := func(s change.Side) bool { return s.Kind != tree.Folder && s.Kind != tree.Absent }
	return is(c.Old) || is(c.New)
}

func (c *comparison) export(ctx context.Context, history *history, out io.Writer) error {
	for i := range c.report.Changes {
		if found := &c.report.Changes[i]; found.Runs && change.HasContent(*found) {
			var err error
			if found.New.SHA256, err = digest(c.draft, found.Path); err != nil {
				return err
			}
		}
	}
	e, err := change.NewExporter(out, c.report)
	if err != nil {
		return err
	}
	if c.report.Commits.Tip != "" {
		part, err := e.Next()
		if err == nil {
			err = history.pack(ctx, part)
		}
		if err != nil {
			return err
		}
	}
	for _, found := range c.report.Changes {
		if !change.HasContent(found) {
			continue
		}
		part, err := e.Next()
		if err == nil {
			err = c.send(part, found)
		}
		if err != nil {
			return err
		}
	}
	return e.Close()
}

// send copies a file of the draft, and fails if a session writes it meanwhile.
func (c *comparison) send(out io.Writer, found change.Change) error {
	busy := hint.Errorf("%q is changing in the draft", found.Path).Next("Wait until the draft is quiet, then apply it again.")
	f, err := c.draft.Read(string(found.Path))
	if err != nil {
		return busy
	}
	defer f.Close()
	before, err := tree.StatFile(f)
	if err != nil {
		return err
	}
	if _, err := io.Copy(out, io.LimitReader(f, found.New.Size)); err != nil {
		return err
	}
	if after, err := tree.StatFile(f); err != nil || after.Changed != before.Changed || after.Size != found.New.Size {
		return busy
	}
	return nil
}
