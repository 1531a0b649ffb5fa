// Package writer changes a project's files as its owner: it applies a draft's export,
// and lends its Files to an undo. It takes nothing in an export on trust: it checks
// every path, and judges conflicts and protected files by itself.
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
	"os"
	"slices"
	"strings"

	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/git"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/task"
	"agentuser/internal/sys/tree"
	"agentuser/internal/sys/wire"
)

// Handler must be given to child.Main.
func Handler() child.Handler {
	return task.Handler(draftjob.ApplyDraft, func(ctx context.Context, call *task.Call, in draftjob.DraftRequest) (draftjob.Applied, error) {
		return Run(ctx, in, call.Files[0], call.Files[1], func(doomed *os.File) (id string, err error) {
			_, err = call.Ask(nil, &id, doomed)
			return id, err
		})
	})
}

// Save takes a checkpoint that holds the files which doomed lists, and returns its id.
type Save func(doomed *os.File) (string, error)

// progress is what one round of an apply tells the next.
type progress struct {
	Outcome change.Outcome
	Renamed []change.Rename
}

// Run does one round of an apply. Conflicts, and changes that lack a confirmation,
// are no error: the outcome names them, and no file has changed.
func Run(ctx context.Context, in draftjob.DraftRequest, export, inventoryFile io.Reader, save Save) (applied draftjob.Applied, err error) {
	var inventory change.Inventory
	var args change.DraftApply
	var rules change.Rules
	var earlier *progress
	if err := errors.Join(json.NewDecoder(inventoryFile).Decode(&inventory), json.Unmarshal(in.Rules, &rules), json.Unmarshal(in.Args, &args), json.Unmarshal(in.Progress, &earlier)); err != nil {
		return applied, fmt.Errorf("read what is to be applied: %w", err)
	}
	if err := change.CheckPaths(args.Paths); err != nil {
		return applied, err
	}
	r := &round{DraftRequest: in, name: args.DraftName, save: save, renames: inventory.Renamed}
	r.plan = plan{bases: change.IndexBases(inventory.Bases), renamed: inventory.Renamed, rules: rules.Resolve(in.Project.Dir), choice: args.Choice}
	if earlier != nil {
		was := earlier.Outcome
		r.renamed = slices.Concat(r.renamed, earlier.Renamed)
		r.outcome = change.Outcome{Applied: was.Applied, Ignored: was.Ignored, Folders: was.Folders, Merged: was.Merged, Checkpoint: was.Checkpoint}
		r.continues = true
	}
	if r.project, err = tree.OpenExact(in.Project.Dir); err != nil {
		return applied, err
	}
	defer r.project.Close()
	if applied.Untie, err = r.apply(ctx, export); err != nil {
		return applied, err
	} else if applied.Untie.Any() {
		applied.Progress, err = json.Marshal(progress{r.outcome, r.renamed})
		return applied, err
	}
	o := r.outcome
	if applied.Done = o.Done; o.Done && in.InUse && args.Shown == "" {
		o.Notes = append(o.Notes, "The draft is in use: what was applied may be newer than a diff that you have read.")
	}
	applied.Complete = o.Done && !r.partial && !slices.ContainsFunc(r.steps, func(s step) bool { return s.skip })
	if o.Done || o.Branch != "" {
		applied.Summary = strings.TrimSpace(fmt.Sprintf("files: %d, conflicts: %d, commits: %d %s", o.Applied, o.Conflicts.Count, o.Commits, o.Branch))
	}
	applied.Outcome, err = json.Marshal(o)
	return applied, err
}

// round is one pass over an export. An apply has several if the draft has renamed folders.
type round struct {
	draftjob.DraftRequest
	plan
	name      api.DraftName
	renames   []change.Rename
	continues bool
	save      Save
}

func (r *round) apply(ctx context.Context, export io.Reader) (untied draftjob.Untie, err error) {
	parts, report, err := change.NewImporter(export)
	if err != nil {
		return untied, err
	}
	r.outcome.Notes = report.Notes
	if err := r.make(ctx, report.Changes); err != nil {
		return untied, err
	}
	if err := r.checkShown(report); err != nil {
		return untied, err
	}
	// The first round has asked, and its checkpoint has the files.
	r.outcome.AskDeletions = r.outcome.AskDeletions && !r.continues
	if !r.blocked() && (len(r.outcome.Unconfirmed) > 0 || r.outcome.AskDeletions) {
		return untied, nil
	}
	if !r.blocked() && r.outcome.Checkpoint == "" && (r.changesFiles() || report.Commits.Tip != "" && !r.choice.OnlyCommits) {
		if r.outcome.Checkpoint, err = r.checkpoint(); err != nil {
			return untied, hint.Errorf("nothing was applied, as the project could not be saved first: %w", err).Next("%s", hint.Of(err))
		}
	}
	arrival, err := r.receiveCommits(ctx, parts, report.Commits)
	if err != nil || r.blocked() {
		return untied, err
	}
	if untied = r.untie(r.renames); untied.Any() {
		r.narrow(wire.Strings[change.Path](untied.Moved))
	} else if slices.ContainsFunc(r.steps, func(s step) bool { return !s.skip && s.Source != "" }) {
		return untied, errors.New("the draft's reader sent a move outside the renamed folders")
	}
	if err := r.carryOut(parts); err != nil {
		return untied, unfinished(err)
	}
	if r.outcome.Done = !untied.Any(); r.outcome.Done && arrival != nil {
		if r.outcome.Forwarded, r.outcome.NotForwarded, err = arrival.forward(ctx, r.partial); err != nil {
			return untied, unfinished(fmt.Errorf("move the current branch: %w", err))
		}
	}
	return untied, nil
}

// checkShown refuses an export that is not the one which the owner has read. Later
// rounds have other exports, so for those no session may have been in the draft meanwhile.
func (r *round) checkShown(report change.Report) error {
	switch {
	case r.choice.Shown == "" || r.continues:
	case r.choice.Shown != report.DigestOfDraft():
		return change.DraftChanged(r.name.Project, r.name.Draft, "applied")
	case r.InUse && !r.blocked() && r.untie(r.renames).Any():
		return hint.Errorf("nothing was applied: the draft has renamed a folder and is in use, so more might arrive than was shown").
			Next("End its sessions first. See them with: agentuser ps")
	}
	return nil
}

func (r *round) checkpoint() (string, error) {
	doomed, err := wire.Buffer()
	if err != nil {
		return "", err
	}
	defer doomed.Close()
	if err := json.NewEncoder(doomed).Encode(r.doomed()); err != nil {
		return "", err
	}
	if _, err := doomed.Seek(0, io.SeekStart); err != nil {
		return "", err
	}
	return r.save(doomed)
}

func (r *round) receiveCommits(ctx context.Context, parts *change.Importer, sent change.Commits) (*commits, error) {
	if sent.Tip == "" {
		return nil, nil
	}
	repo, err := git.Open(ctx, r.Project.Dir, r.Project.Common)
	if repo == nil {
		return nil, errors.Join(errors.New("the draft has commits, and the project no usable repository"), err)
	}
	arrival := &commits{repo: *repo, tip: sent.Tip, project: r.project, rules: r.rules}
	if r.outcome.Branch, err = arrival.receive(ctx, parts, r.name.Draft); err != nil {
		return nil, hint.Errorf("the draft's commits were refused: %w", err).Next("No file was changed. Put that right, then apply again.")
	}
	r.outcome.Commits = sent.Count
	return arrival, nil
}

func unfinished(err error) error {
	return hint.Errorf("the apply did not finish: %w", err).Next("Nothing is lost. Put that right, then run the same command again to finish.")
}
