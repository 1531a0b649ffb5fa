package history

import (
	"errors"
	"slices"
	"time"

	"agentuser/internal/owner/snapshot"
	"agentuser/internal/sys/tree"
)

const (
	// A checkpoint from which work went on for runTime is that of a run. Others are brief.
	runTime = 10 * time.Minute
	// recent is how many of the newest checkpoints are never pruned for their number.
	recent = 5
	// sweepAfter is how many states go before their objects are looked for.
	sweepAfter = 20
	// lostCounted bounds the counting of a state's lost files.
	lostCounted = 1000
)

func (s *store) isOpen(st *state) bool {
	return slices.ContainsFunc(st.Sessions, func(id string) bool { return slices.Contains(s.Open, id) })
}

func (st *state) isRun() bool { return st.Lasted >= runTime || st.Wanted }

// lost counts the files of one state that the next has changed or removed, but for git's own.
func (s *store) lost(before, after snapshot.Digest) (count int) {
	pairs, _ := s.objects.Pairs(before, after) // the count only ranks it
	for _, p := range pairs {
		switch {
		case count >= lostCounted:
			return count
		case !p.Old.Holds() || p.Name == ".git" && p.New.Holds():
		case p.Old.Kind == tree.Folder:
			count += s.lost(p.Old.Object, p.New.Listing())
		case p.New.Kind == tree.Absent:
			count += 2 // an edit leaves most of a file
		default:
			count++
		}
	}
	return count
}

func (s *store) drop(doomed func(*state) bool) {
	before := len(s.index.States)
	s.index.States = slices.DeleteFunc(s.index.States, doomed)
	s.index.Dropped += before - len(s.index.States)
}

// prunable returns the checkpoints that may go, oldest first: not the newest few,
// nor one of an open session, nor those of an undo that has not finished.
func (s *store) prunable(few int, spared *state) []*state {
	all := s.index.checkpoints()
	return slices.DeleteFunc(all[:max(len(all)-few, 0)], func(st *state) bool {
		return st == spared || st.ID == s.Unfinished || st.ID == s.BeforeUnfinished || s.isOpen(st)
	})
}

// leastMissed picks what to prune. Brief checkpoints make room for each other, so that
// a crowd of them pushes out no run's. Of those, one that is over a day old goes
// first, and otherwise the latest of those after which least was lost.
func leastMissed(states []*state, briefAtMost int) *state {
	brief := slices.DeleteFunc(slices.Clone(states), (*state).isRun)
	switch {
	case len(brief) <= briefAtMost && len(brief) < len(states):
		return states[slices.IndexFunc(states, (*state).isRun)]
	case time.Since(brief[0].Used) > 24*time.Hour:
		return brief[0]
	}
	slices.Reverse(brief)
	return slices.MinFunc(brief, func(a, b *state) int { return a.Lost - b.Lost })
}

func (s *store) pruneByAgeAndNumber(spared *state) {
	limits := s.Checkpoints
	old := s.prunable(1, spared)
	s.drop(func(st *state) bool {
		if st.Draft != "" {
			return !slices.Contains(s.Drafts, st.Draft) && st.Time.Before(s.Listed)
		}
		return time.Since(st.Used) > time.Duration(limits.Days)*24*time.Hour && slices.Contains(old, st)
	})
	for len(s.index.checkpoints()) > limits.Keep {
		states := s.prunable(min(recent, (limits.Keep+1)/2), spared)
		if len(states) == 0 {
			return
		}
		victim := leastMissed(states, limits.Keep/4)
		s.drop(func(st *state) bool { return st == victim })
	}
}

// pruneBySpace keeps the checkpoints that would be missed most, as far as they fit. The
// recent ones go last, and of them the one after which most was lost stays in any case.
//
// A store can therefore exceed its space, by that checkpoint, the newest, those of open sessions
// and the states that drafts began with.
func (s *store) pruneBySpace(spared *state) error {
	if s.index.Used <= s.Checkpoints.Space && s.index.Dropped < sweepAfter {
		return nil
	}
	var order []*state
	earlier := s.prunable(recent, spared)
	latest := slices.DeleteFunc(s.prunable(1, spared), func(st *state) bool { return slices.Contains(earlier, st) })
	for len(earlier) > 1 {
		victim := leastMissed(earlier, 1)
		order, earlier = append(order, victim), slices.DeleteFunc(earlier, func(st *state) bool { return st == victim })
	}
	order = append(order, slices.SortedStableFunc(slices.Values(append(earlier, latest...)), func(a, b *state) int { return a.Lost - b.Lost })...)
	if len(order) > 0 {
		order = order[:len(order)-1]
	}
	marks := new(snapshot.Marks)
	for _, st := range s.index.States {
		if !slices.Contains(order, st) {
			if err := s.mark(marks, st); err != nil {
				return err
			}
		}
	}
	for i, st := range slices.Backward(order) {
		if err := s.mark(marks, st); err != nil {
			return err
		} else if marks.Bytes > s.Checkpoints.Space {
			s.drop(func(st *state) bool { return slices.Contains(order[:i+1], st) })
			return errors.Join(s.write(), s.sweep())
		}
	}
	return s.sweepMarked(marks)
}

func (s *store) mark(marks *snapshot.Marks, st *state) error {
	return errors.Join(s.objects.Mark(marks, st.Tree), s.objects.Mark(marks, st.Common))
}

// sweep removes the objects that no state in the written index needs.
func (s *store) sweep() error {
	marks, written := new(snapshot.Marks), &store{Task: s.Task, objects: s.objects}
	if err := written.load(); err != nil {
		return err
	}
	for _, st := range written.index.States {
		if err := s.mark(marks, st); err != nil {
			return err
		}
	}
	return s.sweepMarked(marks)
}

func (s *store) sweepMarked(marks *snapshot.Marks) error {
	if err := s.objects.Sweep(marks); err != nil {
		return err
	}
	s.index.Used, s.index.Dropped = marks.Bytes, 0
	return s.write()
}
