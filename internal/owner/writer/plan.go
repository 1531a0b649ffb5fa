package writer

import (
	"fmt"
	"slices"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

// plan decides about every change before any is made.
type plan struct {
	project *tree.Dir
	stamps  change.Stamps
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
	exported bool      // the export has content for it
	skip     bool
}

func (p *plan) blocked() bool { return p.outcome.Conflicts.Count > 0 && !p.choice.SkipConflicts }

func (p *plan) make(changes []change.Change) error {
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
	for _, c := range changes {
		s := step{Change: c, exported: change.HasContent(c)}
		if c.LeftOut == "" {
			if !c.Path.Valid() || seen[c.Path] || !chosen[c.Path] || !slices.Contains([]tree.Kind{tree.Absent, tree.File, tree.Link, tree.Folder, tree.Special}, c.New.Kind) {
				return fmt.Errorf("the draft's reader sent an impossible change to %q", c.Path)
			}
			seen[c.Path] = true
			s.LeftOut = p.rules.LeavesOut(c.Path, c.New.Kind)
		}
		if err := p.judge(&s, confirmed); err != nil {
			return err
		}
		p.steps = append(p.steps, s)
	}
	p.skipDependents()
	return nil
}

func (p *plan) judge(s *step, confirmed map[string]bool) (err error) {
	s.skip = true
	if s.LeftOut != "" {
		p.outcome.LeftOut.Add(s.Change)
		return nil
	} else if s.Ignored && p.choice.SkipIgnored {
		return nil
	}
	if s.Conflict, s.found, err = p.stamps.Conflict(p.project, s.Change); err != nil {
		return fmt.Errorf("look at %q: %w", s.Path, err)
	}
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
