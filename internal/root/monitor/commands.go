package monitor

import (
	"context"
	"os"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/model/monitorapi"
	"agentuser/internal/sys/child"
)

// Most requests are answered by a child that lasts for that one command, so that
// nothing they do can stay in the monitor or bring it down.

// counted makes a handler's request count as one of the caller's of that kind.
func (s *Server) counted(kind childKind, handle func(*call) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		done, err := c.ticket.beginChild(c.ctx, kind)
		if err != nil {
			return nil, err
		}
		defer done()
		if c.project != nil { // it may have waited for as long as the caller liked
			if err := s.authorize(c); err != nil {
				return nil, err
			}
		}
		return handle(c)
	}
}

// runIn returns a handler that gives the caller to a child.
func runIn(service child.Service[job.CommandRequest]) func(*call) (any, error) {
	return func(c *call) (any, error) {
		client, err := c.conn.File()
		if err != nil {
			return nil, err
		}
		request := job.CommandRequest{Request: c.Request, Caller: c.user, Human: c.human, Project: c.project}
		p, err := service.Start(child.Root(), request, child.Options{Files: []*os.File{client}})
		if _ = client.Close(); err != nil {
			return nil, err
		}
		c.handedOver = true
		defer p.Release()
		defer context.AfterFunc(c.service, p.CloseWrite)()
		p.AwaitHangup()
		return nil, nil
	}
}

func (s *Server) logFor(_ *call, l monitorapi.Logging) (control.None, error) {
	s.logTo(l.Stream, l.Entry)
	return control.None{}, nil
}

func (s *Server) refreshFor(_ *call, project string) (control.None, error) {
	return control.None{}, s.refresh(project)
}

func (s *Server) await(c *call, project string) (control.None, error) {
	unlock, err := s.keepers.gate(c.ctx, project)
	if err != nil {
		return control.None{}, err
	}
	defer unlock()
	k := s.keepers.find(project)
	if conn, _, err := keeperapi.Dial(c.ctx, project); err == nil {
		return control.None{}, conn.Close()
	} else if k != nil {
		select {
		case <-k.gone:
		case <-c.ctx.Done():
		}
	}
	return control.None{}, nil
}
