package monitor

import (
	"errors"
	"os"
	"sync"

	"agentuser/internal/admin/provision"
	"agentuser/internal/model/control"
	"agentuser/internal/model/policy"
	"agentuser/internal/sys/layout"
)

// These handlers serve the admin's self-service group. Package provision checks
// the membership, and that the folder or the project is the caller's own.

func (s *Server) mayProvision(c *call, _ control.None) (bool, error) {
	config, err := policy.LoadConfig(layout.Config)
	if err != nil {
		return false, err
	}
	return provision.MayServeSelf(c.ctx, c.user, config)
}

func (s *Server) provision(c *call, req control.Provisioning, send func(control.Step[control.ProvisionResult], ...*os.File) error) error {
	return provisionFor(s, c, send, func(pr provision.Provisioner) (*control.ProvisionResult, error) {
		return pr.Provision(c.ctx, req)
	})
}

func (s *Server) deprovision(c *call, req control.Deprovisioning, send func(control.Step[control.DeprovisionResult], ...*os.File) error) error {
	return provisionFor(s, c, send, func(pr provision.Provisioner) (*control.DeprovisionResult, error) {
		return pr.Deprovision(c.ctx, req)
	})
}

// provisionFor does work in the caller's name and sends its progress, then its
// result. Work holds locks, so it never waits for a caller that does not read.
func provisionFor[Result any](s *Server, c *call, send func(control.Step[Result], ...*os.File) error, work func(provision.Provisioner) (*Result, error)) error {
	if c.user.UID == 0 {
		// Root's provisioning includes setup, which the service cannot do to itself.
		return errors.New("root provisions directly, not through the service")
	}
	progress := make(chan int64, 1)
	var sender sync.WaitGroup
	sender.Go(func() {
		for visited := range progress {
			_ = send(control.Step[Result]{Visited: visited}) // a caller that is gone ends c.ctx
		}
	})
	result, err := work(provision.Provisioner{Caller: provision.Caller{User: c.user}, Journal: s.journal, Progress: func(visited int64) {
		select {
		case progress <- visited:
		default:
		}
	}})
	close(progress)
	sender.Wait()
	if err != nil {
		return err
	}
	return send(control.Step[Result]{Result: result})
}
