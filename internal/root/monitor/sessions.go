package monitor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/record"
	"agentuser/internal/root/draft"
	"agentuser/internal/root/keeper"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
)

// lookTime bounds the wait for a keeper's figures.
const lookTime = 2 * time.Second

// handOver gives the caller's connection to the project's keeper, which answers.
// The request counts as the caller's until it ends, or the monitor does.
func (s *Server) handOver(c *call) (any, error) {
	h := keeper.Handover{Request: c.Request, Person: c.user.UID, Human: c.human}
	if c.door != nil {
		h.Door, _, _ = c.door.target()
	}
	name := c.project.Name
	unlock := s.keepers.gate(name)
	defer unlock()
	if err := cmp.Or(s.authorize(c), checkReady(c.project)); err != nil {
		return nil, s.refuse(c, err)
	}
	var err error
	h.Project = c.project
	if h.Plan, err = s.plan(c.project); err == nil {
		h.Owner, err = s.ownerOf(c.project)
	}
	h.NoPlan = hint.Pack(err)

	return nil, s.withKeeper(c.project, func(*followed) error {
		ctx, cancel := context.WithCancelCause(s.background)
		defer cancel(nil)
		late := time.AfterFunc(keeperTime, func() { cancel(errSilent(name)) })
		defer late.Stop()
		unwatch := late.Stop
		err := keeper.Serve.Each(ctx, keeper.Client(name, c.conn), h, func(control.None) error {
			late.Stop()
			unlock()
			c.handedOver, c.Args, h = true, nil, keeper.Handover{}
			_ = c.conn.Close()
			unwatch = context.AfterFunc(s.ctx, func() { cancel(nil) })
			return nil
		})
		unwatch()
		if c.handedOver {
			return nil
		}
		return err
	})
}

func errSilent(project string) error {
	return hint.Errorf("the keeper of %s does not answer", project).Next("End it, and its sessions, with: agentuser stop %s", project)
}

// ask makes a request of a project's keeper. Without a keeper, the result is zero.
func ask[Args, Result any](s *Server, project string, op control.Op[Args, Result], args Args) (Result, error) {
	ctx, cancel := context.WithTimeoutCause(s.background, keeperTime, errSilent(project))
	defer cancel()
	result, err := op.Call(ctx, keeper.Client(project), args)
	if keeper.Gone(err) {
		err = nil
	}
	return result, err
}

// refresh puts the project's plan in force in its running sessions.
func (s *Server) refresh(project string) error {
	if s.isDirect && hasSessions(project) {
		return hint.Errorf("%w", control.ErrStopped).Next("They will once you start it with: sudo agentuser setup")
	}
	defer s.keepers.gate(project)()
	k := s.keepers.find(project)
	if k == nil {
		return nil
	}
	k.refreshing.Store(false)
	p, err := store.Load(project)
	if err != nil || p.UID != k.uid.Load() {
		return err
	}
	plan, err := s.plan(p)
	if err == nil {
		_, err = ask(s, project, keeper.Apply, plan)
	} else if status, _ := ask(s, project, keeper.Look, control.None{}); len(status.People) == 0 {
		return nil // nothing is running that would miss it
	}
	return err
}

func hasSessions(project string) bool { return len(store.Running.List(project)) > 0 }

func (s *Server) ps(c *call, _ control.None) ([]control.SessionInfo, error) {
	return s.listSessions(c, ""), nil
}

func (s *Server) listSessions(c *call, project string) []control.SessionInfo {
	type look struct {
		keeper.Status
		err error
	}
	list, visible, looks := []control.SessionInfo{}, visibleTo(c), map[string]look{}
	for _, sess := range store.Running.List(project) {
		if !visible(sess.Project) {
			continue
		}
		seen, known := looks[sess.Project]
		if !known {
			ctx, cancel := context.WithTimeout(c.ctx, lookTime)
			seen.Status, seen.err = keeper.Look.Call(ctx, keeper.Client(sess.Project), control.None{})
			cancel()
			looks[sess.Project] = seen
		}
		if k := s.keepers.find(sess.Project); !keeper.Gone(seen.err) {
			sess.Usage, sess.Outdated = seen.Usage, k != nil && k.outdated
			list = append(list, sess.SessionInfo)
		}
	}
	return list
}

func (s *Server) stop(c *call, target string) ([]string, error) {
	p, stopping := c.project, keeper.Stopping{Why: "stopped by " + c.human, Human: c.human}
	if target != p.Name {
		stopping.Session = target
	}
	s.keepers.gate(p.Name)()
	ctx, cancel := context.WithTimeoutCause(s.background, keeperTime, errSilent(p.Name))
	defer cancel()
	ids, err := keeper.Stop.Call(ctx, keeper.Client(p.Name), stopping)
	if keeper.Gone(err) {
		err = nil
	}
	if stopping.Session == "" && (ctx.Err() != nil || p.State == record.Deprovisioning) {
		err = s.quitKeeper(p.Name)
	}
	if p.State == record.Deprovisioning {
		for _, ended := range store.Ended.List(p.Name) {
			store.Ended.Remove(ended)
		}
	}
	return append([]string{}, ids...), err
}

// expel ends the sessions and connections of those who are no longer members,
// and returns the number of sessions. With doubt, so go those of people whom a
// directory server cannot be asked about just now.
func (s *Server) expel(p *record.Project, doubt bool) (int, error) {
	s.keepers.gate(p.Name)()
	defer s.watchers.changed()
	status, err := ask(s, p.Name, keeper.Look, control.None{})
	outsiders := slices.DeleteFunc(status.People, func(uid uint32) bool {
		user, err := s.users.ByUID(s.background, uid)
		if err != nil {
			return !doubt && !errors.Is(err, people.ErrUnknown)
		}
		return belongs(user, p)
	})
	if len(outsiders) == 0 {
		return 0, err
	}
	ids, err := ask(s, p.Name, keeper.Stop, keeper.Stopping{People: outsiders, Why: "the project is no longer shared with you"})
	return len(ids), err
}

func draftNames(c *call, _ string) ([]string, error) { return draft.Names(c.project.Name) }

// listDrafts starts no keeper for a project that has none.
func (s *Server) listDrafts(c *call) (any, error) {
	if names, err := draft.Names(c.project.Name); len(names) == 0 {
		return []control.Draft{}, err
	}
	return s.handOver(c)
}
