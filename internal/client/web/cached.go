package web

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// cached is one of the service's answers. Each costs the service a process or
// two, so all tabs share it for a moment. The zero value is ready.
type cached[T any] struct {
	expired atomic.Bool

	mu    sync.Mutex // held while the service is asked
	asked time.Time
	value T
	err   error
}

// get calls ask, unless its last answer is younger than maxAge and has not been expired.
func (c *cached[T]) get(ctx context.Context, maxAge time.Duration, ask func() (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.expired.Swap(false) || time.Since(c.asked) >= maxAge {
		c.asked = time.Now()
		if c.value, c.err = ask(); ctx.Err() != nil {
			c.expire() // that one tab has left is no answer for the others
		}
	}
	return c.value, c.err
}

// expire does not wait. An answer that is on its way counts as expired too.
func (c *cached[T]) expire() { c.expired.Store(true) }
