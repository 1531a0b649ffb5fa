package learn

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/netrule"
)

const (
	// maxRefusals is how many different destinations are remembered.
	maxRefusals = 1000
	// logDelay bounds the wait for the entry that follows a session's refusals.
	logDelay = 5 * time.Second
)

// watcher collects a project's refused connections as they happen. The log
// would not do, as it folds a refusal into an earlier one like it.
type watcher struct {
	changed chan struct{}

	mu       sync.Mutex
	refusals map[netrule.Dest]netreason.Reason
	dropped  bool
	ended    map[string]bool // by session
}

// watch returns once nothing more can be missed. Watching ends with ctx.
func watch(ctx context.Context, client control.Client, project string) (*watcher, error) {
	w := &watcher{changed: make(chan struct{}, 1), refusals: map[netrule.Dest]netreason.Reason{}, ended: map[string]bool{}}
	failed := make(chan error, 1)
	go func() { failed <- api.Watch.Each(ctx, client, control.Watching{Project: project}, w.note) }()
	select {
	case <-w.changed: // every watch begins with the list of sessions
		return w, nil
	case err := <-failed:
		return nil, fmt.Errorf("watch the network: %w", err)
	}
}

func (w *watcher) note(event api.Event) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch e := event.Entry; {
	case e == nil:
	case e.Kind == journal.Session && e.Action == "end":
		w.ended[e.Session] = true
	case e.Kind != journal.Network || e.Verdict != journal.Refused || e.Draft != "" || e.Host == "":
	case len(w.refusals) < maxRefusals:
		w.refusals[netrule.Dest{Host: e.Host, Port: e.Port}] = netreason.Reason(e.Reason)
	default:
		w.dropped = true
	}
	select {
	case w.changed <- struct{}{}:
	default:
	}
	return nil
}

// after returns the refusals up to the end of a session, and whether that is all of them.
func (w *watcher) after(session string) (refusals map[netrule.Dest]netreason.Reason, complete bool) {
	deadline := time.After(logDelay)
	for late := false; ; {
		w.mu.Lock()
		ended, dropped := w.ended[session], w.dropped
		refusals = maps.Clone(w.refusals)
		w.mu.Unlock()
		if ended || late {
			return refusals, ended && !dropped
		}
		select {
		case <-w.changed:
		case <-deadline:
			late = true
		}
	}
}
