package reporter

import (
	"cmp"
	"os"
	"slices"
	"time"

	"agentuser/internal/model/change"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/run"
)

// session is one that has been found in the log.
type session struct {
	root    Root
	stream  journal.Stream
	start   journal.Entry
	lines   []journal.Entry
	present run.Present
}

func (s *session) ask(q run.Question, into any) (*os.File, error) {
	q.Stream, q.Session = s.stream, s.start.Session
	return s.root(q, into)
}

// open returns nil if the session has no file of that kind.
func (s *session) open(kind string) (*os.File, error) {
	return s.ask(run.Question{File: kind}, new(any))
}

// line returns the session's first line of that sort.
func (s *session) line(kind journal.Kind, action string) (e journal.Entry, found bool) {
	i := slices.IndexFunc(s.lines, func(e journal.Entry) bool { return e.Kind == kind && e.Action == action })
	if i < 0 {
		return e, false
	}
	return s.lines[i], true
}

func (s *session) report(l *log) (r run.Run, err error) {
	r = run.Run{
		ID: s.start.Session, Project: s.stream.Project, Draft: s.start.Draft, Human: s.start.Human, Command: s.start.Command,
		Started: s.start.Time, Checkpoint: s.present.Checkpoint,
	}
	last := s.addEnd(&r)
	if err := cmp.Or(s.addNetwork(&r, l, last), s.addChanges(&r), s.addOutput(&r)); err != nil {
		return r, err
	}
	s.addFindings(&r)
	r.Risky, r.Waiting, r.Output = orEmpty(r.Risky), orEmpty(r.Waiting), orEmpty(r.Output)
	r.Hosts, r.Refusals, r.Pushes = orEmpty(r.Hosts), orEmpty(r.Refusals), orEmpty(r.Pushes)
	return r, nil
}

// orEmpty keeps a list from being null in JSON.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

// addEnd returns the time up to which the session is known to have run.
func (s *session) addEnd(r *run.Run) (last time.Time) {
	if end, ended := s.line(journal.Session, "end"); ended {
		r.Status, r.Reason, r.Seconds = end.Status, end.Reason, end.Seconds
		if hit, found := s.line(journal.Limit, "memory"); found && r.Reason == "" && r.Status != nil && *r.Status != 0 {
			r.Reason = hit.Detail
		}
		if end.PeakMemory > 0 { // of a session that was killed as a whole, nobody has counted
			r.Usage = &run.Usage{CPUSeconds: end.CPUSeconds, PeakMemory: end.PeakMemory}
		}
		return end.Time
	}
	if r.Running, last = s.present.Running, time.Now(); r.Running {
		r.Usage = usageBeneath(s.present.PID)
	} else {
		r.Reason, last = "its end is not in the log: the machine or the whole service went down", r.Started
		if s.present.Orphaned {
			r.Reason = job.KeeperDied
		}
		if len(s.lines) > 0 {
			last = s.lines[len(s.lines)-1].Time
		}
	}
	r.Seconds = last.Sub(r.Started).Round(time.Millisecond).Seconds()
	return last
}

func (s *session) addNetwork(r *run.Run, l *log, last time.Time) error {
	file, err := s.open(job.TallyFile)
	if err != nil {
		return err
	}
	var tally run.Tally
	if file != nil {
		tally, err = run.ReadTally(file)
	}
	if r.Network, r.Beside = tally.Network, tally.Beside; file == nil || err != nil {
		r.Network, err = l.network(s.stream, s.start, last)
	}
	slices.SortStableFunc(r.Hosts, run.MostSentFirst)
	return err
}

func (s *session) addChanges(r *run.Run) error {
	file, err := s.open(job.ChangesFile)
	if err != nil {
		return err
	}
	if file != nil {
		// One that was made while the session ran says nothing of its end.
		if changes, final, err := run.ReadChanges(file); final || r.Running && s.present.Failure == "" {
			if r.Changes = changes; err != nil {
				r.NoChanges = err.Error()
			} else if _, made := s.line(journal.Draft, "create"); r.Draft != "" && !made {
				r.Changes.WholeDraft = true
			}
			return nil
		}
	}
	failed, unsaved := s.line(journal.Checkpoint, "failed")
	switch _, discarded := s.line(journal.Draft, "discard"); {
	case s.present.Failure != "":
		r.NoChanges = s.present.Failure
	case discarded:
		r.NoChanges = "its draft was discarded"
	case unsaved:
		r.NoChanges = "no checkpoint could be saved before it: " + failed.Detail
	case r.Draft != "" && r.Running:
		r.NoChanges = "they are not counted for this kind of session"
	case r.Draft != "", r.Checkpoint != "":
		r.NoChanges = "they were not counted at its end"
	default:
		r.NoChanges = "it has no checkpoint to compare with"
	}
	return nil
}

// addFindings keeps of the changes that the session has left waiting those that still do.
func (s *session) addFindings(r *run.Run) {
	var found run.Findings
	for _, e := range s.lines {
		if e.Kind == journal.Guard {
			found.Add(e)
		}
	}
	found.AddChanges(r.Changes)
	r.Risky, r.Waiting = found.Risky, found.Waiting

	// The guard names them only when it sees a session out.
	unnamed := r.Draft == "" && (r.Status == nil || r.Reason == job.KeeperDied)
	var now change.Waiting
	if len(found.Waiting) == 0 && !unnamed {
		return
	} else if _, err := s.ask(run.Question{Waiting: true}, &now); err != nil {
		return // they are then taken to wait still
	}
	r.Waiting = nil
	for _, c := range now.Changes {
		if unnamed || slices.Contains(found.Waiting, string(c.Path)) {
			r.Waiting = append(r.Waiting, string(c.Path))
		}
	}
}
