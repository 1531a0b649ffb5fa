package web

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
)

// grace is how long the viewer still counts as watching after a page has last
// asked. It lets a question outlast a reload.
const grace = 20 * time.Second

// watcher keeps one watch open for all tabs, for as long as any of them asks.
// A browser opens only six connections to a host, so no tab may hold one.
type watcher struct {
	mu      sync.Mutex
	current *watch
}

// watch is what the dashboard has learnt in one unbroken connection to the service.
type watch struct {
	client control.Client
	ctx    context.Context // its cause says why the watch has ended
	end    context.CancelCauseFunc
	idle   *time.Timer
	ready  chan struct{} // closed once the service has sent its questions

	projects cached[[]api.Project]
	sessions cached[[]control.SessionInfo]

	mu        sync.Mutex
	questions []api.Question
	histories map[string]*history // by project
}

// join returns a watch that the service has taken up. It starts one if need be.
func (all *watcher) join(ctx context.Context, client control.Client) (*watch, error) {
	all.mu.Lock()
	if all.current == nil || all.current.ctx.Err() != nil || !all.current.idle.Reset(grace) {
		all.current = startWatch(context.WithoutCancel(ctx), client)
	}
	w := all.current
	all.mu.Unlock()
	select {
	case <-w.ready:
		return w, nil
	case <-w.ctx.Done():
		return nil, context.Cause(w.ctx)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// with calls f with the present watch, if there is one.
func (all *watcher) with(f func(*watch)) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.current != nil {
		f(all.current)
	}
}

func startWatch(ctx context.Context, client control.Client) *watch {
	w := &watch{client: client, ready: make(chan struct{}), histories: map[string]*history{}}
	w.ctx, w.end = context.WithCancelCause(ctx)
	w.idle = time.AfterFunc(grace, w.stop)
	ready := sync.OnceFunc(func() { close(w.ready) })
	go func() {
		err := api.Watch.Each(w.ctx, client, control.Watching{Answering: true}, func(event api.Event) error {
			if w.take(event); event.Questions != nil {
				ready()
			}
			return nil
		})
		w.end(cmp.Or(err, control.ErrStopped))
	}()
	return w
}

func (w *watch) stop() { w.end(errors.New("the dashboard has stopped watching")) }

// take notes what has happened, and which answers that has made old.
func (w *watch) take(event api.Event) {
	switch {
	case event.Sessions != nil: // these also come when a project is shared or unshared
		w.sessions.expire()
		w.projects.expire()
	case event.Questions != nil:
		w.mu.Lock()
		w.questions = *event.Questions
		w.mu.Unlock()
	case event.Entry != nil:
		h := w.historyOf(event.Entry.Project)
		if h.add(*event.Entry); event.Entry.Kind == journal.Policy || event.Entry.Kind == journal.Secret {
			h.rules.expire()
		}
	}
}

// expire makes the next page that asks get new answers about sessions and rules.
func (w *watch) expire() {
	w.sessions.expire()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, h := range w.histories {
		h.rules.expire()
	}
}

func (w *watch) historyOf(project string) *history {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.histories[project] == nil {
		w.histories[project] = newHistory(project)
	}
	return w.histories[project]
}

// keepOnly forgets the projects that the viewer has lost, and those that a namesake has replaced.
func (w *watch) keepOnly(projects []api.Project) {
	uids := map[string]uint32{}
	for _, p := range projects {
		uids[p.Name] = p.UID
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, h := range w.histories {
		uid, listed := uids[name]
		if h.uid = cmp.Or(h.uid, uid); !listed || h.uid != uid {
			delete(w.histories, name)
		}
	}
}
