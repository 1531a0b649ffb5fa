package monitor

import (
	"os"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/sys/hint"
	"agentuser/internal/worker/console"
)

func (s *Server) relay(sess *session) {
	if err := sess.console.Run(); err != nil {
		s.logSession(sess, journal.Entry{Kind: journal.Limit, Action: "recording", Detail: err.Error()})
	}
}

// view makes a new client the terminal's only one.
func (sess *session) view(uid uint32) (viewer *console.Viewer, evicted <-chan struct{}, err error) {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	if sess.viewer != nil {
		close(sess.evictions)
	}
	if sess.viewer, err = sess.console.Attach(); err != nil {
		return nil, nil, err
	}
	sess.viewerUID, sess.evictions = uid, make(chan struct{})
	if sess.state == control.Detached {
		sess.state = control.Running
	}
	return sess.viewer, sess.evictions, nil
}

// unview notes that a client has left.
func (s *Server) unview(sess *session, viewer *console.Viewer) {
	defer s.watchers.changed()
	sess.mu.Lock()
	defer sess.mu.Unlock()
	if sess.viewer != viewer {
		return
	}
	sess.viewer = nil
	select {
	case <-sess.ended: // the console closes the pipes, after the last output
	default:
		sess.detach(viewer)
	}
}

// detach is called with sess.mu held.
func (sess *session) detach(viewer *console.Viewer) {
	sess.console.Detach(viewer)
	if sess.Detachable && sess.state == control.Running {
		sess.state = control.Detached
	}
}

// evict sends the viewer away if it is an outsider's.
func (sess *session) evict(outsider func(uid uint32) bool) {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	if sess.viewer != nil && outsider(sess.viewerUID) {
		close(sess.evictions)
		sess.detach(sess.viewer)
		sess.viewer = nil
	}
}

func (s *Server) attach(c *call, a control.Attachment, send func(control.SessionEvent, ...*os.File) error) error {
	sess := s.sessions.find(a.ID)
	allowed := func() bool { return s.authorize(c) == nil }
	if sess == nil || !sess.begun() {
		return noSuchSession(a.ID)
	}
	if !sess.Detachable {
		return hint.Errorf("session %s belongs to its own terminal", sess.id).Next("Start one that can be attached with: agentuser run --detach -- COMMAND")
	}
	viewer, evictions, err := sess.view(c.user.UID)
	if err != nil {
		return err
	}
	defer s.unview(sess, viewer)
	if !allowed() { // taken away between the first check and the view
		_, _ = viewer.Stdin.Close(), viewer.Stdout.Close()
		sess.console.Detach(viewer)
		return noSuchSession(a.ID)
	}
	s.watchers.changed()
	s.log(sess.project, journal.Entry{Kind: journal.Session, Action: "attach", Human: c.human, Session: sess.id, Draft: sess.Draft})
	if a.Size.Rows > 0 && a.Size.Cols > 0 {
		go sess.console.Redraw(winsize(a.Size))
	}
	return s.attend(c, sess, evictions, send, control.SessionEvent{ID: sess.id, Replayed: viewer.Replayed}, viewer.Stdin, viewer.Stdout)
}

// begun reports whether the command has been started.
func (sess *session) begun() bool {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	return sess.evictions != nil || sess.state != "" && sess.Terminal == nil
}

func noSuchSession(id string) error {
	return hint.Errorf("none of your projects has a session %.40q", id).Next("See the sessions with: agentuser ps")
}
