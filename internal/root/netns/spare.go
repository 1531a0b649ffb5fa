package netns

import (
	"sync"
	"time"
)

// refillDelay lets the login that took the spare get ahead of the work on the next one.
const refillDelay = 20 * time.Millisecond

// Spare keeps one unused namespace ready, which takes New off the path of a
// login. No namespace is ever used twice. The zero value is ready, and its
// methods may be called concurrently.
type Spare struct {
	mu      sync.Mutex
	ready   *Namespace
	filling bool
	closed  bool
}

// Take returns what New would, and has the next one made in the background.
func (s *Spare) Take() (*Namespace, error) {
	s.mu.Lock()
	n := s.ready
	s.ready = nil
	if !s.filling && !s.closed {
		s.filling = true
		time.AfterFunc(refillDelay, s.fill)
	}
	s.mu.Unlock()
	if n == nil {
		return New()
	}
	return n, nil
}

// Fill makes the first spare. Call it before the first Take.
func (s *Spare) Fill() { s.fill() }

func (s *Spare) fill() {
	n, err := New() // after a failure, Take tries for itself and reports it
	s.mu.Lock()
	defer s.mu.Unlock()
	s.filling = false
	if !s.closed {
		s.ready = n
	} else if err == nil {
		_ = n.Close()
	}
}

// Close lets go of the spare, and makes no more.
func (s *Spare) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ready != nil {
		_ = s.ready.Close()
	}
	s.ready, s.closed = nil, true
}
