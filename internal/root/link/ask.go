package link

import (
	"slices"
	"time"

	"agentuser/internal/model/netrule"
	"agentuser/internal/sys/hint"
)

// Asks returns the destinations that wait for an answer, oldest first.
func (l *Link) Asks() []Ask {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.asks)
}

// Answer lets the connections that wait on an Ask through, or refuses them.
// Later ones ask again. To allow them always, Update the rules instead.
func (l *Link) Answer(id uint64, allow bool) error {
	reason := netrule.Declined
	if allow {
		reason = netrule.Approved
	}
	if !l.answer(func(a Ask) bool { return a.ID == id }, reason) {
		return hint.Errorf("that connection no longer waits").Next("It was answered, or gave up. Have the agent try again.")
	}
	return nil
}

// Unwatched refuses a project's waiting connections. Call it when the last
// person who could answer has stopped watching.
func (l *Link) Unwatched(project string) {
	l.answer(func(a Ask) bool { return a.Project == project }, netrule.Unwatched)
}

func (l *Link) answer(match func(Ask) bool, reason netrule.Reason) (found bool) {
	f := l.current()
	for _, ask := range l.Asks() {
		if f != nil && match(ask) {
			found = f.call(ask.answer(reason)) == nil || found
		}
	}
	return found
}

func (a Ask) answer(reason netrule.Reason) Request {
	return Request{Op: OpAnswer, Space: a.Space, Dest: a.Dest, Reason: reason}
}

func (a Ask) same(other Ask) bool { return a.Space == other.Space && a.Dest == other.Dest }

func (l *Link) beginAsk(f *filter, ask Ask) {
	s := l.find(ask.Space)
	if s == nil {
		return
	}
	l.mu.Lock()
	l.lastAsk++
	ask.ID, ask.Asked, ask.Project = l.lastAsk, time.Now(), s.project
	waiting := 0
	for _, other := range l.asks {
		if other.Space == ask.Space {
			waiting++
		}
	}
	fits := waiting < MaxAsks && !slices.ContainsFunc(l.asks, ask.same)
	if fits {
		l.asks = append(l.asks, ask) // first, as a watcher may answer at once
	}
	l.mu.Unlock()

	switch {
	case !fits:
		f.send(ask.answer(netrule.OverLimit))
	case l.events.Ask == nil || !l.events.Ask(ask):
		l.takeAsks(ask.same)
		f.send(ask.answer(netrule.Unwatched))
	}
}

func (l *Link) endAsks(match func(Ask) bool) {
	for _, ask := range l.takeAsks(match) {
		if l.events.AskEnded != nil {
			l.events.AskEnded(ask)
		}
	}
}

func (l *Link) takeAsks(match func(Ask) bool) (taken []Ask) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.asks = slices.DeleteFunc(l.asks, func(ask Ask) bool {
		if match(ask) {
			taken = append(taken, ask)
		}
		return match(ask)
	})
	return taken
}
