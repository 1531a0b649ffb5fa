package guard

import (
	"context"
	"time"

	"golang.org/x/time/rate"
)

// A listener has wake called whenever one of the names that it watches changes.
type listener struct {
	watcher *Watcher
	wake    func()
	watched map[int]map[string]bool // by watch descriptor
}

// follow makes the names that look watches the only ones.
func (l *listener) follow(look func(watch func(dir int, name string) error) error) error {
	watched := map[int]map[string]bool{}
	err := look(func(dir int, name string) error {
		wd, err := l.watcher.watch(l, dir, name)
		if err == nil {
			if watched[wd] == nil {
				watched[wd] = map[string]bool{}
			}
			watched[wd][name] = true
		}
		return err
	})
	if err != nil { // what could not be seen now must still be heard of
		for wd, names := range l.watched {
			if watched[wd] == nil {
				watched[wd] = names
			}
		}
	}
	l.watcher.rewatch(l, l.watched, watched)
	l.watched = watched
	return err
}

func (l *listener) release() { l.watcher.rewatch(l, l.watched, nil) }

// A coalescer does its work once more whenever it has been asked to, however often that was.
type coalescer struct{ asked, stopped chan struct{} }

func newCoalescer() coalescer { return coalescer{make(chan struct{}, 1), make(chan struct{})} }

func (c coalescer) ask() {
	select {
	case c.asked <- struct{}{}:
	default:
	}
}

func (c coalescer) run(ctx context.Context, do func()) {
	defer close(c.stopped)
	// The agent can cause events at will, and must not keep the keeper busy with them.
	pace := rate.NewLimiter(50, 50)
	for {
		select {
		case <-c.asked:
		case <-ctx.Done():
			return
		}
		if pace.Wait(ctx) != nil {
			return
		}
		start := time.Now()
		do()
		pace.ReserveN(time.Now(), min(int(time.Since(start)/(10*time.Millisecond)), pace.Burst()))
	}
}
