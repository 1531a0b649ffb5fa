package provision

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"

	"agentuser/internal/admin/commands"
	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/logchain"
	"agentuser/internal/root/eventlog"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/task"
	"agentuser/internal/sys/wire"
)

// serveSelf is job.SelfService.
func serveSelf(call *child.Call, req job.CommandRequest) error {
	return commands.Serve(call, func(ctx context.Context, client *wire.Conn) (any, []*os.File, error) {
		log := logchain.Open(eventlog.Machine().Access)
		defer log.Close()
		pr := Provisioner{Caller: Caller{User: req.Caller}, Journal: log}
		switch {
		case pr.Caller.isRoot(): // that includes setup, which the service cannot do to itself
			return nil, nil, errors.New("root provisions directly, not through the service")
		case req.Op == control.ProvisionOp:
			return nil, nil, answer(ctx, client, pr, req.Args, Provisioner.Provision)
		}
		return nil, nil, answer(ctx, client, pr, req.Args, Provisioner.Deprovision)
	})
}

// answer does work and sends its progress, then its result. Work holds locks, so
// it never waits for a client that does not read.
func answer[Args, Result any](ctx context.Context, client *wire.Conn, pr Provisioner, encoded json.RawMessage, work func(Provisioner, context.Context, Args) (*Result, error)) error {
	var args Args
	if err := json.Unmarshal(encoded, &args); err != nil {
		return fmt.Errorf("malformed request: %w", err)
	}
	progress := make(chan int64, 1)
	var sender sync.WaitGroup
	sender.Go(func() {
		for visited := range progress {
			_ = control.SendItem(client, Step[Result]{Visited: visited}) // a client that is gone ends ctx
		}
	})
	pr.Progress = func(visited int64) {
		select {
		case progress <- visited:
		default:
		}
	}
	result, err := work(pr, ctx, args)
	close(progress)
	sender.Wait()
	if err != nil {
		return err
	}
	return control.SendItem(client, Step[Result]{Result: result})
}

// ServiceHandlers returns the children in which the service has this package's work done.
func ServiceHandlers() []child.Handler {
	return []child.Handler{job.SelfService.Handler(serveSelf), task.Handler(job.Upkeep, upkeep)}
}
