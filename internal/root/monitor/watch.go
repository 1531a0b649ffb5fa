package monitor

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"sync"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/record"
	"agentuser/internal/root/filter"
	"agentuser/internal/root/keeper"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
)

// watchBacklog is how many entries wait for a slow watcher before it misses some.
const watchBacklog = 1024

// watchers holds those who watch, and the questions put to them.
type watchers struct {
	mu        sync.Mutex
	list      []*watcher
	questions map[string][]filter.Question // by project
	logged    chan struct{}                // if not nil, closed by the next entry
}

type watcher struct {
	control.Watching
	user    people.User
	entries chan journal.Entry
	stale   chan struct{} // the sessions or the questions have changed
}

type question struct {
	filter.Question
	project string
}

func (w *watcher) answersFor(p *record.Project) bool {
	return w.Answering && (w.Project == "" || w.Project == p.Name) && p.ManagedBy(w.user)
}

func (all *watchers) add(w *watcher) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	own := 0
	for _, other := range all.list {
		if other.user.UID == w.user.UID {
			own++
		}
	}
	if own >= maxWatchers {
		return hint.Errorf("you are watching %d times, which is the limit", own).Next("Close a dashboard page or an agentuser watch.")
	}
	all.list = append(all.list, w)
	return nil
}

// nextEntry returns a channel that is closed when the next entry is logged.
func (all *watchers) nextEntry() <-chan struct{} {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.logged == nil {
		all.logged = make(chan struct{})
	}
	return all.logged
}

func (all *watchers) publish(e journal.Entry) {
	all.mu.Lock()
	if all.logged != nil {
		close(all.logged)
		all.logged = nil
	}
	list := slices.Clone(all.list)
	all.mu.Unlock()
	if len(list) == 0 {
		return
	}
	p, err := store.Load(e.Project) // today's members, not those at the session's start
	if err != nil {
		return
	}
	for _, w := range list {
		if (w.Project == "" || w.Project == p.Name) && belongs(w.user, p) {
			select {
			case w.entries <- e:
			default:
			}
		}
	}
}

// changed makes every watcher get the sessions and the questions again.
func (all *watchers) changed() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, w := range all.list {
		select {
		case w.stale <- struct{}{}:
		default:
		}
	}
}

func (s *Server) watch(c *call, what control.Watching, send func(control.Event, ...*os.File) error) error {
	w := &watcher{Watching: what, user: c.user, entries: make(chan journal.Entry, watchBacklog), stale: make(chan struct{}, 1)}
	w.stale <- struct{}{}
	if err := s.watchers.add(w); err != nil {
		return err
	}
	defer s.stopWatching(w)

	for err := error(nil); err == nil; {
		select {
		case <-c.ctx.Done():
			return errors.New("the service has stopped")
		case <-w.stale:
			sessions, questions := s.listSessions(c, what.Project), s.listQuestions(w)
			err = errors.Join(send(control.Event{Sessions: &sessions}), send(control.Event{Questions: &questions}))
		case e := <-w.entries:
			err = send(control.Event{Entry: &e})
		}
	}
	return nil
}

// stopWatching also refuses the questions that nobody is left to answer.
func (s *Server) stopWatching(w *watcher) {
	all := &s.watchers
	all.mu.Lock()
	defer all.mu.Unlock()
	all.list = slices.DeleteFunc(all.list, func(other *watcher) bool { return other == w })
	for project, open := range all.questions {
		s.keepQuestions(project, open)
	}
}

// asked takes a keeper's word that its sessions or its questions have changed.
func (s *Server) asked(project string, open []filter.Question) {
	defer s.watchers.changed()
	s.watchers.mu.Lock()
	defer s.watchers.mu.Unlock()
	s.keepQuestions(project, open)
}

// keepQuestions lists a project's questions if somebody can answer them, and
// otherwise has them refused. The caller holds watchers.mu.
func (s *Server) keepQuestions(project string, open []filter.Question) {
	all := &s.watchers
	if delete(all.questions, project); len(open) == 0 {
		return
	}
	if p, err := store.Load(project); err == nil && slices.ContainsFunc(all.list, func(w *watcher) bool { return w.answersFor(p) }) {
		all.questions[project] = open
		return
	}
	go func() {
		for _, q := range open {
			_, _ = ask(s, project, keeper.Answer, keeper.Answering{ID: q.ID, Reason: netreason.Unwatched}) // or it times out
		}
	}()
}

func (all *watchers) open() (list []question) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for project, open := range all.questions {
		for _, q := range open {
			list = append(list, question{q, project})
		}
	}
	slices.SortFunc(list, func(a, b question) int { return a.Asked.Compare(b.Asked) })
	return list
}

func (all *watchers) question(id uint64) (q question, open bool) {
	list := all.open()
	if i := slices.IndexFunc(list, func(q question) bool { return q.ID == id }); i >= 0 {
		return list[i], true
	}
	return q, false
}

func (s *Server) listQuestions(w *watcher) []control.Question {
	list := []control.Question{}
	for _, q := range s.watchers.open() {
		if p, err := store.Load(q.project); err == nil && (w.Project == "" || w.Project == p.Name) && belongs(w.user, p) {
			list = append(list, control.Question{
				ID: q.ID, Project: p.Name, Draft: keeper.DraftOf(q.Network), Host: q.Host, Port: q.Port, Asked: q.Asked, Mine: p.ManagedBy(w.user),
			})
		}
	}
	return list
}

func errNotWaiting() error {
	return hint.Errorf("that connection is no longer waiting").Next("It asks again when the program retries.")
}

func (s *Server) answerQuestion(c *call, a control.Answering) (none control.None, err error) {
	p := c.project
	q, open := s.watchers.question(a.ID)
	if !open {
		return none, errNotWaiting()
	}
	verdict := journal.Allowed
	switch a.Choice {
	case control.Always:
		if q.Grant == "" {
			return none, errors.New("no rule can name that destination")
		}
		args, _ := json.Marshal(map[string][]string{"hosts": {q.Grant}}) // only strings
		_, err = s.changeSettings(c, control.AllowOp, args, journal.Policy, layout.Policy(p.Name))
	case control.Once, control.No:
		answering := keeper.Answering{ID: q.ID, Reason: netreason.Approved}
		if a.Choice == control.No {
			verdict, answering.Reason = journal.Refused, netreason.Declined
		}
		if open, err = ask(s, p.Name, keeper.Answer, answering); err == nil && !open {
			err = errNotWaiting()
		}
	default:
		err = errors.New("the answers are once, always and no")
	}
	if err == nil {
		s.log(p, journal.Entry{Kind: journal.Network, Action: "ask", Human: c.human, Draft: keeper.DraftOf(q.Network), Verdict: verdict, Reason: string(a.Choice), Host: q.Host, Port: q.Port})
	}
	return control.None{}, err
}
