package commands

import (
	"context"
	"errors"
	"slices"
	"time"

	"agentuser/internal/admin/cgroups"
	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/model/monitorapi"
	"agentuser/internal/model/record"
	"agentuser/internal/root/keeper"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// lookTime bounds the wait for a keeper's figures.
const lookTime = 2 * time.Second

func (c *command) hasSessions() bool { return len(store.Running.List(c.Project.Name)) > 0 }

func (c *command) ps(control.None) ([]control.SessionInfo, error) { return c.listSessions(""), nil }

// keeperState is what `ps` says of a project as a whole.
type keeperState struct {
	gone, outdated bool
	usage          *control.Usage
}

func (c *command) look(project string) keeperState {
	ctx, cancel := context.WithTimeout(c.ctx, lookTime)
	defer cancel()
	conn, pid, err := keeperapi.Dial(ctx, project)
	if err != nil {
		return keeperState{gone: keeperapi.Gone(err)}
	}
	status, err := keeperapi.Look.Call(ctx, control.Client{Connect: func(context.Context) (*wire.Conn, error) { return conn, nil }}, control.None{})
	state := keeperState{gone: keeperapi.Gone(err), outdated: keeperapi.Outdated(pid)}
	if err == nil {
		state.usage = cgroups.Usage(c.cgroups(), project, status.IdleCPU)
	}
	return state
}

// listSessions returns those of one of the caller's projects, or of all if it is empty.
func (c *command) listSessions(project string) []control.SessionInfo {
	list, visible, keepers := []control.SessionInfo{}, c.visible(), map[string]keeperState{}
	for _, sess := range store.Running.List(project) {
		if !visible(sess.Project) {
			continue
		}
		state, known := keepers[sess.Project]
		if !known {
			state = c.look(sess.Project)
			keepers[sess.Project] = state
		}
		if sess.Usage, sess.Outdated = state.usage, state.outdated; !state.gone {
			list = append(list, sess.SessionInfo)
		}
	}
	return list
}

func (c *command) outdated(control.None) ([]string, error) {
	visible := c.visible()
	return slices.DeleteFunc(keeperapi.Projects(), func(project string) bool { return !visible(project) || !c.look(project).outdated }), nil
}

// await is monitorapi.Await. It reports whether there is a monitor.
func (c *command) await() (monitored bool, err error) {
	ctx, cancel := context.WithTimeoutCause(c.lasting, keeperapi.Patience, keeperapi.Silent(c.Project.Name))
	defer cancel()
	if _, err = monitorapi.Await.Call(ctx, api.Dial(), c.Project.Name); errors.Is(err, control.ErrStopped) {
		return false, nil
	}
	return true, err
}

func (c *command) stop(target string) ([]string, error) {
	p, stopping := c.Project, keeperapi.Stopping{Why: "stopped by " + c.Human, Human: c.Human}
	if target != p.Name {
		stopping.Session = target
	}
	_, _ = c.await() // a keeper that holds up the gate is found silent below
	ids, err := keeperapi.Ask(c.lasting, p.Name, keeperapi.Stop, stopping)
	removing := p.State == record.Deprovisioning || p.State == record.Transferring
	if stopping.Session == "" && (removing || errors.Is(err, keeperapi.ErrSilent)) {
		err = c.quitKeeper()
	}
	if removing {
		for _, ended := range store.Ended.List(p.Name) {
			store.Ended.Remove(ended)
		}
	}
	return append([]string{}, ids...), err
}

func (c *command) quitKeeper() error {
	if err := keeper.Quit(c.lasting, c.Project.Name); err != nil {
		return err
	}
	monitored, err := c.await()
	if !monitored {
		keeper.Bury(c.Project.Name, c.cgroups(), writeLog)
	}
	return err
}

// identify returns the uids that a person has or has had, and the sessions that they have started as root.
func (c *command) identify(who api.Person) (uids []uint32, viaSudo []store.Session, err error) {
	for _, s := range store.Running.List(who.Project) {
		if s.Human == who.User && s.Person == 0 {
			viaSudo = append(viaSudo, s)
		} else if s.Human == who.User {
			uids = append(uids, s.Person)
		}
	}
	if who.UID != nil {
		return []uint32{*who.UID}, viaSudo, nil
	}
	user, err := c.users.ByName(c.ctx, who.User)
	if err == nil {
		uids = append(uids, user.UID)
	} else if uids == nil && viaSudo == nil {
		return nil, nil, hint.Errorf("%w", err).Next("See who has sessions with: agentuser ps")
	}
	return uids, viaSudo, nil
}

func (c *command) stopUser(who api.Person) ([]string, error) {
	uids, viaSudo, err := c.identify(who)
	if err != nil {
		return nil, err
	}
	ids := []string{}
	stop := func(project string, stopping keeperapi.Stopping) {
		stopping.Why, stopping.Human = "stopped by "+c.Human, c.Human
		ended, failure := keeperapi.Ask(c.lasting, project, keeperapi.Stop, stopping)
		ids, err = append(ids, ended...), errors.Join(err, failure)
	}
	for _, project := range c.inUse() {
		if uids != nil && (who.Project == "" || who.Project == project) {
			stop(project, keeperapi.Stopping{People: uids})
		}
		for _, s := range viaSudo {
			if s.Project == project {
				stop(project, keeperapi.Stopping{Session: s.ID})
			}
		}
	}
	return ids, err
}
