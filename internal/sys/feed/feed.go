// Package feed passes news to one reader, without ever waiting for it.
package feed

// Feed holds items, of which a slow reader misses some, and the fact that
// something has changed, which it never misses.
type Feed[T any] struct {
	items chan T
	stale chan struct{}
}

// New returns a feed that keeps up to backlog items. It starts out changed.
func New[T any](backlog int) *Feed[T] {
	f := &Feed[T]{make(chan T, backlog), make(chan struct{}, 1)}
	f.Changed()
	return f
}

// Publish adds an item, if there is room.
func (f *Feed[T]) Publish(item T) {
	select {
	case f.items <- item:
	default:
	}
}

// Changed makes the reader look again.
func (f *Feed[T]) Changed() {
	select {
	case f.stale <- struct{}{}:
	default:
	}
}

// Serve is the reader's loop. It returns when done is closed.
func (f *Feed[T]) Serve(done <-chan struct{}, item func(T), changed func()) {
	for {
		select {
		case <-done:
			return
		case next := <-f.items:
			item(next)
		case <-f.stale:
			changed()
		}
	}
}
