package monitor

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/record"
	"agentuser/internal/root/link"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
)

// watchBacklog is how many entries wait for a slow watcher before it misses some.
const watchBacklog = 1024

// watchers holds those who watch, and the questions put to them. The zero value is ready.
type watchers struct {
	mu        sync.Mutex
	list      []*watcher
	questions map[uint64]question
	logged    chan struct{} // if not nil, closed by the next entry
}

type watcher struct {
	control.Watching
	user    people.User
	entries chan journal.Entry
	stale   chan struct{} // the sessions or the questions have changed
}

type question struct {
	control.Question
	ask     link.Ask
	project *record.Project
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
	p, err := record.Load(e.Project) // today's members, not those at the session's start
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
			sessions, questions := s.listSessions(c, what.Project), s.listQuestions(c, w)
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
	all.list = slices.DeleteFunc(all.list, func(other *watcher) bool { return other == w })
	orphaned := map[string]bool{}
	for _, q := range all.questions {
		if !all.answerable(q.project) {
			orphaned[q.Project] = true
		}
	}
	all.mu.Unlock()
	for project := range orphaned {
		s.filter.Unwatched(project)
	}
}

func (all *watchers) answerable(p *record.Project) bool {
	return slices.ContainsFunc(all.list, func(w *watcher) bool { return w.answersFor(p) })
}

func (s *Server) listQuestions(c *call, w *watcher) []control.Question {
	all := &s.watchers
	all.mu.Lock()
	open := maps.Clone(all.questions)
	all.mu.Unlock()

	list, visible := []control.Question{}, visibleTo(c)
	for _, id := range slices.Sorted(maps.Keys(open)) {
		if q := open[id]; (w.Project == "" || w.Project == q.Project) && visible(q.Project) {
			q.Mine = q.project.ManagedBy(c.user)
			list = append(list, q.Question)
		}
	}
	return list
}

// asked puts a question to the watchers, and reports whether one can answer it.
func (s *Server) asked(ask link.Ask) bool {
	sp, _ := s.spaces.find(ask.Space)
	all := &s.watchers
	defer all.changed()
	all.mu.Lock()
	defer all.mu.Unlock()
	if sp == nil || !all.answerable(sp.project) {
		return false
	}
	if all.questions == nil {
		all.questions = map[uint64]question{}
	}
	all.questions[ask.ID] = question{
		Question: control.Question{ID: ask.ID, Project: sp.project.Name, Draft: sp.draft, Host: ask.Host, Port: ask.Port, Asked: ask.Asked},
		ask:      ask, project: sp.project,
	}
	return true
}

func (s *Server) askEnded(ask link.Ask) {
	all := &s.watchers
	defer all.changed()
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.questions, ask.ID)
}

func (all *watchers) question(id uint64) (q question, open bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	q, open = all.questions[id]
	return q, open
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
		rule, ok := q.ask.Rule()
		if !ok {
			return control.None{}, errors.New("no rule can name that destination")
		}
		args, _ := json.Marshal(map[string][]string{"hosts": {rule.String()}}) // only strings
		_, err = s.changeSettings(c, control.AllowOp, args, journal.Policy, layout.Policy(p.Name))
	case control.Once:
		err = s.filter.Answer(q.ask.ID, true)
	case control.No:
		verdict, err = journal.Refused, s.filter.Answer(q.ask.ID, false)
	default:
		err = errors.New("the answers are once, always and no")
	}
	if err == nil {
		s.log(p, journal.Entry{Kind: journal.Network, Action: "ask", Human: c.human, Draft: q.Draft, Verdict: verdict, Reason: string(a.Choice), Host: q.Host, Port: q.Port})
	}
	return control.None{}, err
}
