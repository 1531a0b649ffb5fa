package keeper

import (
	"context"
	"errors"
	"os"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// viewer is the one client that has a session's terminal.
type viewer struct {
	person  uint32
	evicted chan struct{} // closed to send it away
}

// watch makes a new client the terminal's only one.
func (sess *session) watch(person uint32) (v *viewer, pipes []*os.File, replayed int, err error) {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	if pipes, replayed, err = sess.terminal.Attach(); err != nil {
		return nil, nil, 0, err
	}
	if sess.viewer != nil {
		close(sess.viewer.evicted)
	}
	sess.viewer = &viewer{person, make(chan struct{})}
	if sess.listing.State == control.Detached {
		_ = sess.setState(control.Running) // it stays listed as it was
	}
	return sess.viewer, pipes, replayed, nil
}

// unwatch sends a viewer away, if it still has the terminal.
func (sess *session) unwatch(v *viewer) {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	if sess.viewer != v {
		return
	}
	close(v.evicted)
	if sess.viewer = nil; sess.listing.End != nil {
		return // the console closes the pipes, after the last output
	}
	sess.terminal.Order(job.ConsoleDetach, control.Size{})
	if sess.Detachable && sess.listing.State == control.Running {
		_ = sess.setState(control.Detached)
	}
}

func (sess *session) currentViewer() *viewer {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	return sess.viewer
}

// people returns who started the session, and who has its terminal.
func (sess *session) people() []uint32 {
	if v := sess.currentViewer(); v != nil {
		return []uint32{sess.listing.Person, v.person}
	}
	return []uint32{sess.listing.Person}
}

func (k *keeper) attach(c *call, a control.Attachment) error {
	found := k.findSessions(func(sess *session) bool { return sess.listing.ID == a.ID && sess.begun() })
	if len(found) == 0 {
		ended, ok := store.Ended.Find(a.ID)
		if !ok || ended.ProjectUID != k.Project.UID {
			return keeperapi.NoSuchSession(a.ID)
		}
		return k.showEnded(c, ended)
	}
	sess := found[0]
	if !sess.Detachable {
		return hint.Errorf("session %s belongs to its own terminal", a.ID).Next("Start one that can be attached with: agentuser run --detach -- COMMAND")
	}
	watching, pipes, replayed, err := sess.watch(c.Person)
	if ended := sess.ending(); err != nil && ended.End != nil {
		return k.showEnded(c, ended)
	} else if err != nil {
		return err
	}
	c.listed()
	k.log(journal.Entry{Kind: journal.Session, Action: "attach", Human: c.Human, Session: a.ID, Draft: sess.Draft})
	if a.Size.Rows > 0 && a.Size.Cols > 0 {
		sess.terminal.Order(job.ConsoleRedraw, a.Size)
	}
	return sess.attend(c, watching, control.SessionEvent{ID: a.ID, Replayed: replayed}, pipes)
}

// begun reports whether a client has had the session, as one must have to know its id.
func (sess *session) begun() bool {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	return sess.viewer != nil || sess.listing.End != nil || sess.listing.State == control.Detached || sess.listing.State != "" && sess.Terminal == nil
}

// showEnded gives a client the last output and the status of a session that is over.
func (k *keeper) showEnded(c *call, ended store.Session) error {
	c.listed()
	output, screen, outErr := os.Pipe()
	keys, input, inErr := os.Pipe()
	defer wire.CloseAll([]*os.File{screen, keys})
	err := errors.Join(outErr, inErr)
	if err == nil {
		k.log(journal.Entry{Kind: journal.Session, Action: "attach", Human: c.Human, Session: ended.ID, Draft: ended.Draft})
		err = control.SendItem(c.conn, control.SessionEvent{ID: ended.ID, Replayed: len(ended.Output)}, input, output)
	}
	wire.CloseAll([]*os.File{input, output})
	if err != nil {
		return err
	}
	defer context.AfterFunc(c.ctx, func() { _ = screen.Close() })()
	if _, err := screen.Write(ended.Output); err != nil {
		return err
	}
	return tellEnd(c, ended)
}

// tellEnd gives a client a session's status, which then need not be kept.
func tellEnd(c *call, ended store.Session) error {
	err := control.SendItem(c.conn, ended.End)
	if err == nil && ended.Detachable {
		store.Ended.Remove(ended)
	}
	return err
}

// attend gives a client the session's pipes, and serves it until either ends.
// watching is nil unless the session has a terminal.
func (sess *session) attend(c *call, watching *viewer, first control.SessionEvent, pipes []*os.File) error {
	_ = control.SendItem(c.conn, first, pipes...) // a client that has left ends c.ctx
	wire.CloseAll(pipes)
	var evicted, exited <-chan struct{}
	if watching != nil {
		evicted = watching.evicted
		defer sess.unwatch(watching)
	} else if sess.TellExit {
		exited = sess.exited
	}
	for gone := c.ctx.Done(); ; {
		select {
		case action := <-c.actions:
			if action.Resize != nil && sess.terminal != nil {
				sess.terminal.Order(job.ConsoleResize, *action.Resize)
			}
			if action.Signal > 0 {
				_ = sess.view.Signal(action.Signal) // fails once the command has ended
			}
		case <-evicted:
			return control.SendItem(c.conn, control.SessionEvent{ID: first.ID, Detached: true})
		case <-exited:
			exited = nil
			_ = control.SendItem(c.conn, control.SessionEvent{ID: first.ID, Exited: true})
		case <-sess.ended:
			return tellEnd(c, sess.ending())
		case <-gone:
			if sess.keeper.ctx.Err() != nil { // the service is stopping, and the client will hear so
				gone = nil
				continue
			}
			if !sess.Detachable {
				sess.hangUp()
			}
			return nil
		}
	}
}
