package writer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

// plan decides about every change before any is made.
type plan struct {
	project *tree.Dir
	bases   change.Bases
	// renamed has the draft's renames, and those that an earlier round has carried over.
	renamed []change.Rename
	rules   change.Rules
	choice  change.Choice

	steps []step // one for each change of the export, in its order
	// partial says that something stays in the draft which its commits may hold.
	partial bool
	outcome change.Outcome
}

type step struct {
	change.Change
	found    tree.Info // in the project, when it was judged
	moving   tree.Info // the Source, if this apply removes it
	moves    bool      // its file lives on under another name
	exported bool      // the export has content for it
	skip     bool
}

func (p *plan) blocked() bool { return p.outcome.Conflicts.Count > 0 && !p.choice.SkipConflicts }

func (p *plan) make(ctx context.Context, changes []change.Change) error {
	p.partial = len(p.choice.Paths) > 0 || p.choice.OnlyCommits
	if p.choice.OnlyCommits {
		return nil
	}
	chosen, confirmed, seen := change.Set{}, map[string]bool{}, change.Set{}
	for _, c := range change.Select(changes, p.choice.Paths) {
		chosen[c.Path] = true
	}
	for _, token := range p.choice.Confirmed {
		confirmed[token] = true
	}
	project := &tree.Cursor{Top: p.project}
	defer project.Close()
	p.steps = make([]step, 0, len(changes))
	for _, c := range changes {
		s := step{Change: c, exported: change.HasContent(c)}
		if c.LeftOut == "" {
			if !c.Path.Valid() || seen[c.Path] || !chosen[c.Path] || !slices.Contains([]tree.Kind{tree.Absent, tree.File, tree.Link, tree.Folder, tree.Special}, c.New.Kind) {
				return fmt.Errorf("the draft's reader sent an impossible change to %q", c.Path)
			}
			seen[c.Path] = true
			s.LeftOut = p.rules.LeavesOut(c.Path, c.New.Kind)
		}
		if err := p.judge(ctx, project, &s, confirmed); err != nil {
			return err
		}
		p.steps = append(p.steps, s)
	}
	p.weighDeletions(confirmed)
	p.skipDependents()
	return nil
}

func (p *plan) judge(ctx context.Context, project *tree.Cursor, s *step, confirmed map[string]bool) error {
	s.skip = true
	if s.LeftOut != "" {
		p.outcome.LeftOut.Add(s.Change)
		return nil
	} else if s.Ignored && p.choice.SkipIgnored {
		return nil
	}
	verdict, err := p.bases.Judge(ctx, project, s.Change)
	if err != nil {
		return fmt.Errorf("look at %q: %w", s.Path, err)
	}
	if s.Conflict, s.found = verdict.Conflict, verdict.Found; s.Conflict != "" && p.hasMoved(s) {
		s.Conflict = ""
	}
	if verdict.Merged && s.New.SHA256 != "" && s.New.SHA256 != fmt.Sprintf("%x", sha256.Sum256(s.Text)) {
		return fmt.Errorf("%q changed in the draft during the apply", s.Path)
	}
	s.Merged, s.Text = verdict.Merged, verdict.Text
	s.Runs = s.Runs || p.rules.Runs(s.Path, s.found.Kind, s.New.Kind, p.project)
	if s.Runs && s.New.Kind == tree.File && s.New.SHA256 == "" {
		return fmt.Errorf("the draft's reader sent no checksum for the protected file %q", s.Path)
	}
	switch {
	case s.Runs && p.choice.SkipProtected:
	case s.Conflict != "":
		p.outcome.Conflicts.Add(s.Change)
	case s.Runs && !p.choice.ConfirmAll && !confirmed[s.Token()]:
		p.outcome.Unconfirmed = append(p.outcome.Unconfirmed, s.Change)
	default:
		s.skip = false
	}
	p.partial = p.partial || (s.skip && !s.Ignored)
	return nil
}

// weighDeletions pairs moves with the deletions that complete them, and names the
// git-ignored files that go for good.
func (p *plan) weighDeletions(confirmed map[string]bool) {
	deleted := map[change.Path]*step{}
	var folders, ignored []change.Change
	for i := range p.steps {
		if s := &p.steps[i]; !s.skip && s.New.Kind == tree.Absent {
			deleted[s.Path] = s
		}
	}
	for i := range p.steps {
		s := &p.steps[i]
		if from := deleted[s.Source]; from != nil && !s.skip && s.New.Kind == tree.File && s.New.Size == from.found.Size && s.New.Mode == change.Mode(from.found.Perm()) {
			s.moving, from.moves = from.found, true
			delete(deleted, s.Source)
		}
	}
	for i := range p.steps {
		switch s := &p.steps[i]; {
		case deleted[s.Path] == nil:
		case !s.isFile():
			folders = append(folders, s.Change)
		case !p.bases.DeletesIgnored(s.Change) || p.hasMoved(s):
		case p.choice.KeepIgnored:
			s.skip = true
		default:
			ignored = append(ignored, s.Change)
		}
	}
	named := change.NameDeletions(ignored, folders)
	p.outcome.IgnoredDeletions = named
	p.outcome.AskDeletions = len(named) > 0 && !p.choice.ConfirmAll && !confirmed[change.DeletionsToken(named)]
}

// doomed lists the files whose content the apply destroys, and no tool would make again.
func (p *plan) doomed() (paths []change.Path) {
	for _, s := range p.steps {
		if !s.skip && s.found.Kind == tree.File && !s.moves && !p.bases[s.Path].Rebuildable && !p.hasMoved(&s) {
			paths = append(paths, s.Path)
		}
	}
	return paths
}

func (p *plan) changesFiles() bool {
	return slices.ContainsFunc(p.steps, func(s step) bool { return !s.skip })
}

// skipDependents skips what cannot be done without a skipped step: filling a
// folder that is not made, and removing one that is not emptied.
func (p *plan) skipDependents() {
	notMade, notEmptied, filled := change.Set{}, change.Set{}, change.Set{}
	for _, s := range p.steps {
		if !s.skip {
			filled.AddParents(s.Path)
		}
	}
	for i := range p.steps {
		s := &p.steps[i]
		if s.skip && s.Ignored && filled[s.Path] && s.Old.Kind == tree.Absent && s.New.Kind == tree.Folder && s.LeftOut == "" && s.Conflict == "" {
			s.skip = false // an ignored folder can hold a file that is not
		}
		if s.skip = s.skip || notMade.Covers(s.Path); !s.skip {
			continue
		}
		if s.New.Kind == tree.Folder && s.Old.Kind != tree.Folder {
			notMade[s.Path] = true
		} else if s.New.Kind == tree.Absent {
			notEmptied.AddParents(s.Path)
		}
	}
	for i := range p.steps {
		s := &p.steps[i]
		s.skip = s.skip || (notEmptied[s.Path] && s.New.Kind != tree.Folder)
		if s.skip && s.LeftOut == "" && s.isFile() {
			p.outcome.Skipped++
		}
	}
}

func (s *step) isFile() bool {
	return s.New.Kind != tree.Folder && (s.New.Kind != tree.Absent || s.Old.Kind != tree.Folder)
}
