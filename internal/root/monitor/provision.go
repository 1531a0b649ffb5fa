package monitor

import (
	"context"
	"fmt"
	"os"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
)

func (s *Server) mayProvision(c *call, _ control.None) (bool, error) {
	defer c.ticket.beginHelper()()
	config, err := s.config()
	if err != nil {
		return false, err
	}
	return people.InGroup(c.ctx, c.user, config.SelfServiceGroup)
}

// provision hands the caller to a child, which checks that the folder or the
// project is the caller's own, and answers.
func (s *Server) provision(c *call) (any, error) {
	client, err := c.conn.File()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	p, err := job.SelfService.Start(child.Root(), job.SelfServiceRequest{Request: c.Request, Caller: c.user}, child.Options{Files: []*os.File{client}})
	if err != nil {
		return nil, err
	}
	defer p.Release()
	defer context.AfterFunc(c.ctx, func() { _ = p.Close() })()
	var failure *hint.Failure
	if err := p.Receive(&failure); err != nil {
		return nil, fmt.Errorf("provisioning did not finish: %w", err)
	}
	return nil, failure.Err()
}
