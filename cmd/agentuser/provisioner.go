package main

import (
	"context"
	"fmt"
	"os"

	"agentuser/internal/admin/provision"
	"agentuser/internal/model/control"
)

// provisioner is root's own provision.Provisioner, or the service acting for a
// member of the self-service group.
type provisioner interface {
	Provision(context.Context, provision.Provisioning) (*provision.Provisioned, error)
	Deprovision(context.Context, provision.Deprovisioning) (*provision.Deprovisioned, error)
}

func (a *app) asProvisioner(ctx context.Context, verb string, work func(context.Context, provisioner) error) error {
	progress := &walkProgress{app: a, verb: verb}
	if os.Geteuid() != 0 {
		// Without an answer from the service, sudo is the way in any case.
		if may, _ := control.MayProvision.Call(ctx, a.client, control.None{}); may {
			return work(ctx, tidy{selfService{a.client, progress.update}, progress})
		}
	}
	return a.asRoot(ctx, func(ctx context.Context, pr provision.Provisioner) error {
		pr.Progress = progress.update
		return work(ctx, tidy{pr, progress})
	})
}

// tidy clears the line of progress before anything else is printed.
type tidy struct {
	inner    provisioner
	progress *walkProgress
}

func (t tidy) Provision(ctx context.Context, req provision.Provisioning) (*provision.Provisioned, error) {
	defer t.progress.clear()
	return t.inner.Provision(ctx, req)
}

func (t tidy) Deprovision(ctx context.Context, req provision.Deprovisioning) (*provision.Deprovisioned, error) {
	defer t.progress.clear()
	return t.inner.Deprovision(ctx, req)
}

type selfService struct {
	client   control.Client
	progress func(visited int64)
}

func (s selfService) Provision(ctx context.Context, req provision.Provisioning) (*provision.Provisioned, error) {
	return follow(ctx, s, provision.Provision, req)
}

func (s selfService) Deprovision(ctx context.Context, req provision.Deprovisioning) (*provision.Deprovisioned, error) {
	return follow(ctx, s, provision.Deprovision, req)
}

func follow[Args, Result any](ctx context.Context, s selfService, stream control.Stream[Args, provision.Step[Result]], args Args) (result *Result, err error) {
	err = stream.Each(ctx, s.client, args, func(step provision.Step[Result]) error {
		s.progress(step.Visited)
		result = step.Result
		return nil
	})
	if err == nil && result == nil {
		err = fmt.Errorf("the service ended %s without a result", stream)
	}
	return result, err
}
