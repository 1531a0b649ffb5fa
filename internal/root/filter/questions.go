package filter

import (
	"math/rand/v2"
	"slices"
	"time"

	"agentuser/internal/model/job"
	"agentuser/internal/model/netreason"
)

// Questions returns those that are open, oldest first.
func (l *Link) Questions() []job.Question {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.questions)
}

// Answer ends the wait of one question's connections, or with the id 0 of all,
// and reports whether there were any. Later connections ask again. To allow
// them always, Configure the rules instead.
func (l *Link) Answer(id uint64, reason netreason.Reason) (found bool) {
	f := l.current()
	for _, q := range l.Questions() {
		if f != nil && (id == 0 || id == q.ID) {
			found = f.call(answer(q, reason)) == nil || found
		}
	}
	return found
}

func answer(q job.Question, reason netreason.Reason) job.FilterOrder {
	return job.FilterOrder{Op: job.FilterAnswer, Destination: q.Destination, Reason: reason}
}

func (l *Link) beginQuestion(f *process, d job.Decision) {
	s := l.find(d.Network)
	if s == nil {
		return
	}
	q := job.Question{Decision: d, Draft: s.draft, ID: 1 + rand.Uint64N(1<<52), Asked: time.Now()}
	l.mu.Lock()
	waiting := 0
	for _, other := range l.questions {
		if other.Network == q.Network {
			waiting++
		}
	}
	fits := waiting < job.MaxQuestions
	if fits {
		l.questions = append(l.questions, q)
	}
	l.mu.Unlock()

	if !fits {
		f.send(answer(q, netreason.OverLimit))
	} else if !l.asked() {
		f.send(answer(q, netreason.Unwatched))
	}
}

func (l *Link) endQuestions(match func(job.Question) bool) {
	l.mu.Lock()
	l.questions = slices.DeleteFunc(l.questions, match)
	l.mu.Unlock()
	l.asked()
}
