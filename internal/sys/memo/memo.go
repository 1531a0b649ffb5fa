// Package memo remembers the results of work by its input.
package memo

import (
	"crypto/sha256"
	"encoding/json"
	"sync"
)

// maxRemembered bounds a Memo.
const maxRemembered = 256

// Memo is safe for concurrent use. The zero value is ready.
type Memo[In, Out any] struct {
	// Stale, if set, reports whether a remembered result must be made again.
	Stale func(Out) bool

	mu      sync.Mutex
	results map[[sha256.Size]byte]Out
}

// Get returns what work made of an equal input before, or else calls it. Failures are not remembered.
func (m *Memo[In, Out]) Get(in In, work func() (Out, error)) (Out, error) {
	encoded, _ := json.Marshal(in) // work has it cross as JSON, where a failure shows
	key := sha256.Sum256(encoded)
	m.mu.Lock()
	out, known := m.results[key]
	m.mu.Unlock()
	if known && (m.Stale == nil || !m.Stale(out)) {
		return out, nil
	}
	out, err := work()
	if err != nil {
		return out, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.results == nil || len(m.results) >= maxRemembered {
		m.results = map[[sha256.Size]byte]Out{}
	}
	m.results[key] = out
	return out, nil
}
