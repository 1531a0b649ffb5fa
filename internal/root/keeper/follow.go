package keeper

import (
	"errors"
	"sync/atomic"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/model/netreason"
	"agentuser/internal/sys/feed"
	"agentuser/internal/sys/wire"
)

// eventBacklog is how many entries wait for a slow monitor before it misses some.
const eventBacklog = 1024

// follower is the monitor that follows the keeper, if any. The zero value has none.
type follower struct {
	current atomic.Pointer[feed.Feed[journal.Entry]]
}

func (m *follower) publish(e journal.Entry) {
	if f := m.current.Load(); f != nil {
		f.Publish(e)
	}
}

// changed says that the sessions or the questions have, and reports whether a monitor will hear of it.
func (m *follower) changed() bool {
	f := m.current.Load()
	if f != nil {
		f.Changed()
	}
	return f != nil
}

// follow sends events until the monitor hangs up. The questions that it leaves open are refused.
func (k *keeper) follow(conn *wire.Conn, req control.Request) {
	var retire bool
	if done := k.use(); done != nil {
		if req.Decode(&retire) == nil && retire {
			k.retire()
		}
		done()
	}
	f := feed.New[journal.Entry](eventBacklog)
	k.monitor.current.Store(f)
	defer func() {
		if k.monitor.current.CompareAndSwap(f, nil) {
			k.networks.filter.Answer(0, netreason.Unwatched)
		}
	}()
	gone := make(chan struct{})
	go func() {
		conn.AwaitHangup()
		close(gone)
	}()

	doors := k.heldDoors()
	_ = control.SendItem(conn, keeperapi.Event{Hello: &keeperapi.Hello{Protocol: keeperapi.Protocol, UID: k.Project.UID, Doors: len(doors)}})
	for _, d := range doors {
		file, err := d.conn.File()
		if err != nil { // it has just closed
			_ = control.SendItem(conn, keeperapi.Event{})
			continue
		}
		_ = errors.Join(control.SendItem(conn, keeperapi.Event{Door: &d.Door}, file), file.Close())
	}
	f.Serve(gone, func(e journal.Entry) { _ = control.SendItem(conn, keeperapi.Event{Entry: &e}) }, func() {
		_ = control.SendItem(conn, keeperapi.Event{Questions: new(append([]job.Question{}, k.networks.filter.Questions()...))})
	})
}
