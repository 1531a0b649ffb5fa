package history

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"agentuser/internal/model/change"
	"agentuser/internal/model/ownerside"
	"agentuser/internal/model/review"
	"agentuser/internal/owner/snapshot"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/tree"
)

// maxShown is how many changes a diff lists.
const maxShown = 100_000

// comparison is the project beside one checkpoint.
type comparison struct {
	*store
	query     change.CheckpointQuery
	now, then *state
	others    *others
}

var errFound = errors.New("found")

// compare chooses the checkpoint that the client means. differs says that an undo would have work.
func (s *store) compare(ctx context.Context) (c *comparison, differs bool, err error) {
	q, err := s.query()
	if err != nil {
		return nil, false, err
	}
	candidates := s.index.checkpoints()
	if id := cmp.Or(q.ID, s.Unfinished); id != "" {
		if named, err := s.find(id); err == nil {
			candidates = []*state{named}
		} else if q.ID != "" {
			return nil, false, err
		}
	}
	if len(candidates) == 0 {
		return nil, false, hint.Errorf("%s has no checkpoint yet", s.Project.Name).
			Next("One is saved before each session that has a terminal or starts an agent. Save one now with: agentuser checkpoint save %s", s.Project.Name)
	}
	var first *comparison
	others := s.findOthers()
	for _, then := range slices.Backward(candidates) {
		now, err := s.scan(ctx, snapshot.Scan{Purpose: snapshot.Look}, then)
		if err != nil {
			return nil, false, err
		}
		c = &comparison{store: s, query: q, now: &now.state, then: then, others: others}
		if differs, err = c.differs(); err != nil || differs {
			return c, differs, err
		}
		first = cmp.Or(first, c)
	}
	return first, false, first.checkPaths()
}

func (c *comparison) steps() steps {
	return steps{objects: c.objects, paths: c.query.Paths, others: c.others}
}

func (c *comparison) differs() (locked bool, err error) {
	w := c.steps()
	w.spared = func(s step, _ string) { locked = locked || s.isLocked() }
	w.after = func(s step, stays bool) error {
		if !stays && c.shows(s.shown) && s.matters(c.live(), c.saved(c.then)) {
			return errFound
		}
		return nil
	}
	if err = w.run(c.sides(c.now, c.then)...); errors.Is(err, errFound) {
		return true, nil
	}
	return locked, err
}

// checkPaths refuses a path that means nothing.
func (c *comparison) checkPaths() error {
	for _, path := range c.query.Paths {
		now, nowErr := c.saved(c.now).find(path)
		then, thenErr := c.saved(c.then).find(path)
		if err := errors.Join(nowErr, thenErr); err != nil {
			return err
		}
		omitted := slices.ContainsFunc(slices.Concat(c.now.Omitted, c.then.Omitted), func(o snapshot.Omitted) bool { return path.Within(o.Path) })
		if now.Kind == tree.Absent && then.Kind == tree.Absent && !omitted || !c.shows(path) {
			return hint.Errorf("neither the project nor its checkpoint has anything at %q", path).
				Next("Paths start at the project's top, or at the current folder if you are inside the project.")
		}
	}
	return nil
}

func (c *comparison) isHidden(path change.Path) bool {
	return path.Within(c.now.Hide...) || path.Within(c.then.Hide...)
}

// shows reports whether the caller may know of a path.
func (c *comparison) shows(path change.Path) bool { return c.Manages || !c.isHidden(path) }

func (s *store) diff(ctx context.Context, out io.Writer) error {
	c, differs, err := s.compare(ctx)
	if err == nil && differs {
		err = c.checkPaths()
	}
	if err != nil {
		return err
	}
	report, err := c.report()
	if err != nil {
		return err
	}
	s.unlock() // the client may be slow
	return json.NewEncoder(out).Encode(report)
}

func (c *comparison) report() (change.Report, error) {
	secrets, err := c.hiddenContent()
	if err != nil {
		return change.Report{}, err
	}
	r := change.Report{Changes: []change.Change{}, Checkpoint: &c.then.Checkpoint}
	rules, more, leftOut := c.rules(), 0, map[change.Path]string{}
	w := c.steps()
	w.spared = func(s step, why string) {
		if s.isLocked() {
			r.Changes = append(r.Changes, c.changeOf(s, "it cannot be read"))
		} else if why != usedElsewhere && len(leftOut) < maxShown {
			leftOut[s.shown] = why
		}
	}
	w.after = func(s step, stays bool) error {
		found := c.changeOf(s, "")
		if c.isHidden(s.shown) || secrets[s.Old.Object] || secrets[s.New.Object] {
			found = c.changeOf(s, change.IsHidden)
		}
		found.Runs = rules.Runs(s.shown, found.Old.Kind, found.New.Kind)
		switch dir, names := s.shown.GitDir(); {
		case stays || !c.shows(s.shown):
		case dir != "" && len(names) > 0 && !(found.IsFile() && ownerside.Runs(string(s.shown))):
			if found.IsFile() && s.matters(c.live(), c.saved(c.then)) {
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
		return r, err
	}
	r.Changes = slices.DeleteFunc(r.Changes, func(found change.Change) bool { return !c.shows(found.Path) })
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
	return r, nil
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
		comesBack := o.Why == snapshot.Unreadable && !slices.Contains(c.then.Omitted, o)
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

// hiddenContent returns the objects of the hidden files, so that one which had
// another name before it was hidden does not show under that.
func (c *comparison) hiddenContent() (map[snapshot.Digest]bool, error) {
	secrets := map[snapshot.Digest]bool{}
	var add func(e snapshot.Entry) error
	add = func(e snapshot.Entry) error {
		if e.Kind == tree.File && e.Size > 0 && e.Holds() {
			secrets[e.Object] = true
		}
		listing, err := c.objects.Listing(e.Listing())
		for _, inside := range listing {
			err = errors.Join(err, add(inside))
		}
		return err
	}
	for _, st := range append(c.index.checkpoints(), c.now) {
		for _, path := range slices.Concat(st.Hide, c.now.Hide) {
			e, err := c.saved(st).find(path)
			if err := errors.Join(err, add(e)); err != nil {
				return nil, err
			}
		}
	}
	return secrets, nil
}
