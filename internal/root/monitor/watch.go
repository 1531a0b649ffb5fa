package monitor

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/model/monitorapi"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/feed"
)

// watchBacklog is how many entries wait for a slow subscriber before it misses some.
const watchBacklog = 1024

// watchers holds the subscribers, and the questions put to them.
type watchers struct {
	mu        sync.Mutex
	list      []*watcher
	questions map[string][]job.Question
}

type watcher struct {
	monitorapi.Subscription
	*feed.Feed[journal.Entry]
}

func (s *Server) subscribe(c *call, sub monitorapi.Subscription) (*control.None, error) {
	all, w := &s.watchers, &watcher{sub, feed.New[journal.Entry](watchBacklog)}
	all.mu.Lock()
	all.list = append(all.list, w)
	all.mu.Unlock()
	defer func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.list = slices.DeleteFunc(all.list, func(other *watcher) bool { return other == w })
		for project, open := range all.questions {
			s.keepQuestions(project, open)
		}
	}()
	w.Serve(c.ctx.Done(), func(e journal.Entry) { _ = control.SendItem(c.conn, monitorapi.News{Entry: &e}) }, func() {
		all.mu.Lock()
		questions := maps.Clone(all.questions)
		all.mu.Unlock()
		_ = control.SendItem(c.conn, monitorapi.News{Questions: questions}) // a subscriber that has left ends c.ctx
	})
	return nil, errors.New("the service has stopped")
}

// publish shows a line of the log to those who may be members of its project. A
// subscriber looks up groups itself, as that can be slow.
func (all *watchers) publish(e journal.Entry) {
	all.mu.Lock()
	list := slices.Clone(all.list)
	all.mu.Unlock()
	load := sync.OnceValues(func() (*record.Project, error) { return store.Load(e.Project) })
	for _, w := range list {
		if w.Project != "" && w.Project != e.Project {
			continue
		}
		if p, err := load(); err == nil && (p.Names(w.Person) || len(p.Groups) > 0) {
			w.Publish(e)
		}
		if e.Kind == journal.Share { // it changes who sees which sessions
			w.Changed()
		}
	}
}

// asked takes a keeper's word that its sessions or its questions have changed.
func (s *Server) asked(project string, open []job.Question) {
	s.watchers.mu.Lock()
	defer s.watchers.mu.Unlock()
	s.keepQuestions(project, open)
	for _, w := range s.watchers.list {
		w.Changed()
	}
}

// keepQuestions lists a project's questions if somebody can answer them, and
// otherwise has them refused. The caller holds watchers.mu.
func (s *Server) keepQuestions(project string, open []job.Question) {
	all := &s.watchers
	if delete(all.questions, project); len(open) == 0 {
		return
	}
	p, err := store.Load(project)
	answers := func(w *watcher) bool {
		return w.Answering && (w.Project == "" || w.Project == project) && p.ManagedBy(w.Person)
	}
	if err == nil && slices.ContainsFunc(all.list, answers) {
		all.questions[project] = open
		return
	}
	go func() {
		for _, q := range open {
			_, _ = keeperapi.Ask(s.background, project, keeperapi.Answer, keeperapi.Answering{ID: q.ID, Reason: netreason.Unwatched}) // or it times out
		}
	}()
}

// projectOf returns whose question has the id, or "".
func (all *watchers) projectOf(id uint64) string {
	all.mu.Lock()
	defer all.mu.Unlock()
	for project, open := range all.questions {
		if slices.ContainsFunc(open, func(q job.Question) bool { return q.ID == id }) {
			return project
		}
	}
	return ""
}
