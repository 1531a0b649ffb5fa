package history

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"agentuser/internal/model/change"
	"agentuser/internal/model/ownerside"
	"agentuser/internal/model/review"
	"agentuser/internal/owner/snapshot"
)

// maxShown is how many changes a diff lists.
const maxShown = 100_000

func (s *store) diff(ctx context.Context, out io.Writer) error {
	c, _, err := s.compare(ctx)
	if err != nil {
		return err
	}
	report, _, err := c.report()
	if err == nil && c.query.Pin && c.Manages { // or a member could test guesses at a hidden file
		report.Digest, err = c.digest()
	}
	if err != nil {
		return err
	}
	s.unlock() // the client may be slow
	return json.NewEncoder(out).Encode(report)
}

// report also returns how many changes it does not list.
func (c *comparison) report() (_ change.Report, more int, err error) {
	secrets, err := c.hiddenSince()
	if err != nil {
		return change.Report{}, 0, err
	}
	r := change.Report{Changes: []change.Change{}, Checkpoint: &c.then.Checkpoint}
	rules, leftOut := c.rules(), map[change.Path]string{}
	w := c.steps()
	w.spared = func(s step, why string) {
		if c.opens(s) {
			r.Changes = append(r.Changes, c.changeOf(s, "it cannot be read"))
		} else if why != usedElsewhere && len(leftOut) < maxShown {
			leftOut[s.shown] = why
		}
	}
	w.after = func(s step, stays bool) error {
		found := c.changeOf(s, "")
		if c.isHidden(s.shown) || secrets[s.New.Object] {
			found = c.changeOf(s, change.IsHidden)
		}
		found.Runs = rules.Runs(s.shown, found.Old.Kind, found.New.Kind)
		switch dir, names := s.shown.GitDir(); {
		case stays || !c.shows(s.shown):
		case dir != "" && len(names) > 0 && (!found.IsFile() || !ownerside.Runs(string(s.shown))):
			if found.IsFile() && c.matters(s) {
				r.Git.Add(change.Change{Path: found.Path, Status: found.Status})
			}
		case len(r.Changes) < maxShown:
			r.Changes = append(r.Changes, found)
		default:
			more++
		}
		return nil
	}
	if err := w.run(c.sides(c.now, c.then)...); err != nil {
		return r, 0, err
	}
	if more > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("%d more changes are not shown. Name a folder to see its own.", more))
	}
	r.LeftOut = c.leftOut(leftOut)
	slices.SortFunc(r.Changes, func(a, b change.Change) int {
		return slices.Compare(strings.Split(string(a.Path), "/"), strings.Split(string(b.Path), "/"))
	})
	sides := review.Sides{Old: c.saved(c.then), New: c.live(), NoPatches: c.query.NoPatches}
	if c.query.Backwards {
		sides.Old, sides.New = sides.New, sides.Old
	}
	r.Changes = append([]change.Change{}, sides.Present(r.Changes)...)
	return r, more, nil
}

// changeOf shows a step in the direction that was asked for. With a reason, it shows no content.
func (c *comparison) changeOf(s step, noPatch string) change.Change {
	found := change.Change{Path: s.shown, Old: sideOf(s.New), New: sideOf(s.Old), NoPatch: noPatch}
	if c.query.Backwards {
		found.Old, found.New = found.New, found.Old
	}
	if noPatch == change.IsHidden {
		found.Old, found.New = change.Side{Kind: found.Old.Kind}, change.Side{Kind: found.New.Kind}
	}
	found.Status = change.StatusOf(found.Old.Kind, found.New.Kind)
	return found
}

// leftOut adds to what was spared all that either state has omitted.
func (c *comparison) leftOut(spared map[change.Path]string) (sample change.Sample) {
	for _, o := range slices.Concat(c.now.Omitted, c.then.Omitted) {
		comesBack := o.Why == snapshot.Unreadable && !slices.Contains(c.then.Omitted, o) // or else it has been spared
		if !comesBack && (len(c.query.Paths) == 0 || slices.ContainsFunc(c.query.Paths, func(p change.Path) bool { return o.Path.Within(p) || p.Within(o.Path) })) {
			spared[o.Path] = explainOmission(o.Why)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(spared)) {
		if c.shows(path) {
			sample.Add(change.Change{Path: path, LeftOut: spared[path]})
		}
	}
	if len(c.query.Paths) == 0 && c.Manages {
		sample.Count = max(sample.Count, c.then.LeftOut)
	}
	return sample
}
