package egress

import (
	"context"
	"time"

	"agentuser/internal/model/netrule"
	"agentuser/internal/root/link"
)

// askTimeout is how long a question stays open while somebody watches.
const askTimeout = 2 * time.Minute

// question is one destination that the owner is asked about. All the
// connections to it share the answer.
type question struct {
	deadline time.Time
	waiting  int
	settled  chan struct{}
	answer   netrule.Reason
}

// await returns Approved, or why not. The caller holds s.mu, which is let go during the wait.
func (s *space) await(ctx context.Context, dest netrule.Dest) netrule.Reason {
	q := s.questions[dest]
	if q == nil {
		if len(s.questions) == link.MaxAsks {
			return netrule.OverLimit
		}
		q = &question{deadline: time.Now().Add(askTimeout), settled: make(chan struct{})}
		s.questions[dest] = q
		s.report(link.Report{Ask: &link.Ask{Space: s.id, Dest: dest}})
	}
	ctx, cancel := context.WithDeadline(ctx, q.deadline)
	defer cancel()

	q.waiting++
	s.mu.Unlock()
	select {
	case <-q.settled:
	case <-ctx.Done():
	}
	s.mu.Lock()
	q.waiting--

	if s.questions[dest] != q {
		return q.answer
	}
	if q.waiting == 0 {
		s.settle(dest, netrule.Unanswered)
	}
	return netrule.Unanswered
}

func (s *space) answer(dest netrule.Dest, reason netrule.Reason) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settle(dest, reason)
}

// settle ends a question, if it is open. The caller holds s.mu.
func (s *space) settle(dest netrule.Dest, answer netrule.Reason) {
	if q := s.questions[dest]; q != nil {
		delete(s.questions, dest)
		q.answer = answer
		close(q.settled)
		s.report(link.Report{AskEnded: &link.Ask{Space: s.id, Dest: dest}})
	}
}
