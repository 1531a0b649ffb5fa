package monitor

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

// handOver gives the caller's connection to the project's keeper, which answers.
// The request counts as the caller's until it ends, or the monitor does.
func (s *Server) handOver(c *call) (any, error) {
	h := keeperapi.Handover{Request: c.Request, Person: c.user.UID, Human: c.human}
	if c.door != nil {
		h.Door, _, _ = c.door.target()
	}
	name := c.project.Name
	unlock, err := s.keepers.gate(c.ctx, name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := cmp.Or(s.authorize(c), c.project.CheckReady()); err != nil {
		return nil, s.refuse(c, err)
	}
	h.Project = c.project
	if h.Plan, err = s.plan(c.project); err == nil {
		h.Owner, err = store.OwnerOf(s.background, &s.users, c.project)
	}
	h.NoPlan = hint.Pack(err)

	return nil, s.withKeeper(c.project, func(k *followed) error {
		k.people.Store(c.user.UID, c.user)
		ctx, cancel := context.WithCancelCause(s.background)
		defer cancel(nil)
		late := time.AfterFunc(keeperapi.Patience, func() { cancel(keeperapi.Silent(name)) })
		defer late.Stop()
		unwatch := late.Stop
		err := keeperapi.Serve.Each(ctx, keeperapi.Client(name, c.conn), h, func(control.None) error {
			late.Stop()
			unlock()
			c.handedOver, c.Args, h = true, nil, keeperapi.Handover{}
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

// refresh puts the project's plan in force in its running sessions.
func (s *Server) refresh(project string) error {
	unlock, err := s.keepers.gate(s.background, project)
	if err != nil {
		return err
	}
	defer unlock()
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
		_, err = keeperapi.Ask(s.background, project, keeperapi.Apply, plan)
	} else if status, _ := keeperapi.Ask(s.background, project, keeperapi.Look, control.None{}); len(status.People) == 0 {
		return nil // nothing is running that would miss it
	}
	return err
}

// listDrafts starts no keeper for a project that has none.
func (s *Server) listDrafts(c *call) (any, error) {
	if entries, err := os.ReadDir(layout.Drafts(c.project.Name)); len(entries) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		return []control.None{}, nil
	}
	return s.handOver(c)
}
