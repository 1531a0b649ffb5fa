package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"agentuser/accounts"
	"agentuser/internal/admin/ranges"
	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/task"
)

// killJob ends every other process of the user that it runs as. The kernel does
// that in one step, so a process that forks cannot outrun it.
const killJob child.Job[control.None, control.None] = "kill"

func killAll(_ context.Context, call *task.Call, none control.None) (control.None, error) {
	if call.User.UID == 0 {
		return none, errors.New("refusing to end root's processes")
	}
	_ = syscall.Kill(-1, syscall.SIGKILL) // fails if there is none; the caller looks again
	return none, nil
}

// endProcesses stops a project's sessions, and then ends whatever else runs with its ids.
func (pr Provisioner) endProcesses(ctx context.Context, p *record.Project) error {
	ctx, cancel := context.WithTimeoutCause(ctx, endTime, fmt.Errorf("the processes of %s do not end", p.Account()))
	defer cancel()
	if _, err := api.Stop.Call(ctx, pr.service(), p.Name); err != nil && !errors.Is(err, control.ErrStopped) {
		return fmt.Errorf("stop the sessions: %w", err)
	}
	isOwn, err := ownUIDs(ctx, p)
	if err != nil {
		return err
	}
	for {
		running, err := runningUIDs(isOwn)
		if err != nil || len(running) == 0 {
			return err
		}
		for _, uid := range running {
			user := p.Agent()
			user.UID = uid
			if _, err := killJob.Run(ctx, child.As(user), control.None{}, child.Options{}); ctx.Err() != nil {
				return errors.Join(context.Cause(ctx), err)
			}
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// ownUIDs returns a test for the agent's uid and those of the project's range. It fails
// for any that somebody else has been given since, as the processes may be theirs.
func ownUIDs(ctx context.Context, p *record.Project) (func(uid uint32) bool, error) {
	ids, err := ranges.Of(p)
	if err != nil && hasSystems(p.Name) { // a damaged ledger need not hold up a project that never used a range
		return nil, fmt.Errorf("find the ids of its sudo and containers: %w", err)
	}
	var claims accounts.Claims
	if ids != 0 {
		if claims, err = accounts.AllClaims(ctx); err != nil {
			return nil, err
		}
	}
	return func(uid uint32) bool { return uid == p.UID || ids.Contains(uid) && !claims.Have(uid) }, nil
}

// runningUIDs lists the wanted uids that some process has.
func runningUIDs(wanted func(uid uint32) bool) (uids []uint32, err error) {
	processes, err := accounts.Processes()
	for _, process := range processes {
		for _, uid := range process.UIDs {
			if !slices.Contains(uids, uid) && wanted(uid) {
				uids = append(uids, uid)
			}
		}
	}
	return uids, err
}
