package keeper

import (
	"context"
	"slices"
	"sync"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/root/cgroup"
	"agentuser/internal/root/engine"
	"agentuser/internal/root/launch"
	"agentuser/internal/root/store"
	"agentuser/internal/root/terminal"
)

const (
	// grace is how long a command has between SIGHUP and SIGKILL.
	grace = 2 * time.Second
	// maxSessions is how many one person may have, in all projects together.
	maxSessions = 1000
)

// SFTPRole is the first argument that makes the binary an SFTP server.
const SFTPRole = "sftp-server"

// session is one command in one sandbox.
type session struct {
	keeper *keeper
	control.Launch
	lingers bool
	abort   context.CancelCauseFunc // stops a launch
	disk    diskWatch

	// These are set while it is launched. Others use them only once it has a state.
	network  *member
	hits     func() []cgroup.Hit
	terminal *terminal.Terminal // nil without one
	engine   *engine.Hold       // nil without containers
	view     launch.View

	exited chan struct{} // the command has ended
	ended  chan struct{} // and listing.End is set
	dead   chan struct{} // so has every other process

	comparing sync.Mutex // held while its changes are worked out
	compared  bool       // that has been done for its end; guarded by comparing

	mu sync.Mutex
	// listing's State is empty before the command starts and after all has ended.
	listing  store.Session
	starting bool // it has a state, but init cannot take signals yet
	notices  []string
	stopped  string  // why, if somebody stopped it
	abrupt   bool    // they gave it no time
	viewer   *viewer // of the terminal
}

// Tell implements launch.Session.
func (sess *session) Tell(lines ...string) {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	sess.notices = append(sess.notices, lines...)
}

// Log implements launch.Session.
func (sess *session) Log(e journal.Entry) {
	e.Human, e.Session, e.Draft = sess.listing.Human, sess.listing.ID, sess.Draft
	sess.keeper.log(e)
}

// Abort implements launch.Session.
func (sess *session) Abort(why string, others bool) {
	for _, doomed := range sess.keeper.findSessions(func(s *session) bool { return (s != sess) == others }) {
		doomed.stop(why, 0)
	}
}

// event takes the lines that wait for the person.
func (sess *session) event() control.SessionEvent {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	event := control.SessionEvent{ID: sess.listing.ID, Notices: sess.notices}
	sess.notices = nil
	return event
}

// setState is called with sess.mu held.
func (sess *session) setState(state control.SessionState) (err error) {
	if sess.listing.State = state; state == "" {
		store.Running.Remove(sess.listing)
	} else {
		err = store.Running.Save(sess.listing)
	}
	sess.keeper.monitor.changed()
	return err
}

func (sess *session) state() control.SessionState {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	return sess.listing.State
}

// findSessions returns those that still hold anything and, unless match is nil, match.
func (k *keeper) findSessions(match func(*session) bool) []*session {
	k.mu.Lock()
	all := slices.Clone(k.sessions)
	k.mu.Unlock()
	return slices.DeleteFunc(all, func(sess *session) bool { return match != nil && !match(sess) })
}
