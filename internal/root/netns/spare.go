package netns

import (
	"sync"

	"agentuser/internal/sys/child"
)

// Spare keeps one unused namespace ready, which takes New off the path of a
// login. No namespace is ever used twice. Its methods may be called concurrently.
type Spare struct {
	As child.Identity

	mu    sync.Mutex
	ready *Namespace
}

// Take returns what New would.
func (s *Spare) Take() (*Namespace, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.ready
	if s.ready = nil; n == nil {
		return New(s.As)
	}
	return n, nil
}

// Fill returns the namespace that Take will, having made it if need be. It lasts
// until the process ends. After a failure it is nil: Take then reports that.
func (s *Spare) Fill() *Namespace {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ready == nil {
		s.ready, _ = New(s.As)
	}
	return s.ready
}
