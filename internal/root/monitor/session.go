package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/record"
	"agentuser/internal/root/draft"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safetext"
	"agentuser/internal/sys/wire"
	"agentuser/internal/worker/console"
)

const (
	// grace is how long a command has between SIGHUP and SIGKILL.
	grace = 2 * time.Second
	// maxCommand is how many characters of a command are logged and listed.
	maxCommand = 1000
)

// session is one command in one sandbox. Its own goroutine, first in start and
// then in see, owns the holdings. Others use them only while state is set.
type session struct {
	control.Launch
	id      string
	project *record.Project
	user    people.User
	human   string
	command string
	started time.Time
	lingers bool
	holdings

	abort  context.CancelCauseFunc // stops a launch
	ended  chan struct{}           // the command has ended, and status is set
	dead   chan struct{}           // so has every other process
	status int

	mu        sync.Mutex
	state     control.SessionState // empty before the command starts and after all has ended
	notices   []string
	stopped   string // why, if somebody stopped it
	viewer    *console.Viewer
	viewerUID uint32
	evictions chan struct{} // closed to send the viewer away
}

// notify queues lines for the person. Empty ones are left out.
func (sess *session) notify(texts ...string) {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	for _, text := range texts {
		if text != "" {
			sess.notices = append(sess.notices, "agentuser: "+safetext.Line(text))
		}
	}
}

func (sess *session) event() control.SessionEvent {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	event := control.SessionEvent{ID: sess.id, Notices: sess.notices}
	sess.notices = nil
	return event
}

func (s *Server) setState(sess *session, state control.SessionState) {
	sess.mu.Lock()
	sess.state = state
	sess.mu.Unlock()
	s.watchers.changed()
}

func (s *Server) logSession(sess *session, e journal.Entry) {
	e.Human, e.Session, e.Draft = sess.human, sess.id, sess.Draft
	s.log(sess.project, e)
}

func checkLaunch(l control.Launch) error {
	switch {
	case l.Dir != "" && !filepath.IsLocal(l.Dir):
		return fmt.Errorf("%.200q is not a folder inside the project", l.Dir)
	case l.Detachable && l.Terminal == nil:
		return errors.New("only a session with a terminal can be detached")
	case l.Discard && l.Draft == "":
		return errors.New("there is no draft to discard")
	case l.Draft != "":
		return draft.CheckName(l.Draft)
	}
	return nil
}

func describeCommand(l control.Launch) string {
	words := make([]string, len(l.Argv))
	for i, word := range l.Argv {
		words[i] = string(word)
	}
	switch {
	case l.SFTP:
		return "(sftp)"
	case len(words) > 0:
		return safetext.Clip(safetext.Shell(words...), maxCommand)
	case len(l.Line) > 0:
		return safetext.Clip(string(l.Line), maxCommand)
	}
	return "(shell)"
}

// admitSession lists a new session, and only then checks access for the last
// time: whoever takes access away after that check will find the session.
func (s *Server) admitSession(c *call, l control.Launch, abort context.CancelCauseFunc) (*session, error) {
	p := c.project
	if err := checkReady(p); err != nil {
		s.logLogin(c, err)
		return nil, err
	}
	if c.door != nil {
		_, l.Draft, _ = c.door.target()
	}
	if err := checkLaunch(l); err != nil {
		return nil, err
	}
	sess := &session{
		Launch: l, project: p, user: c.user, human: c.human, command: describeCommand(l), started: time.Now(),
		abort: abort, ended: make(chan struct{}), dead: make(chan struct{}),
	}
	if err := s.sessions.add(sess); err != nil {
		return nil, err
	}
	if err := cmp.Or(s.authorize(c), checkReady(c.project)); err != nil || c.project.UID != p.UID {
		s.sessions.remove(sess)
		s.release(sess)
		return nil, errors.Join(errors.New("the project has just changed"), err)
	}
	return sess, nil
}

func (s *Server) start(c *call, l control.Launch, send func(control.SessionEvent, ...*os.File) error) error {
	ctx, abort := context.WithCancelCause(c.ctx)
	defer abort(nil)
	sess, err := s.admitSession(c, l, abort)
	if err != nil {
		return err
	}
	stdio, err := s.launch(ctx, sess)
	if err != nil {
		s.logSession(sess, journal.Entry{Kind: journal.Session, Action: "start", Command: sess.command, Verdict: journal.Refused, Reason: err.Error()})
		if sess.process != nil {
			sess.process.Kill()
		}
		s.settle(sess)
		s.release(sess)
		return err
	}
	sess.Line, sess.Argv, sess.Env = nil, nil, nil // up to 1 MiB
	s.logSession(sess, journal.Entry{Kind: journal.Session, Action: "start", Command: sess.command})
	s.setState(sess, control.Running)
	if sess.whyStopped() != "" { // in the moment before it had a state, when stop kills nothing
		sess.process.Kill()
	}

	event := sess.event()
	if sess.console == nil {
		go s.see(sess)
		return s.attend(c, sess, nil, send, event, stdio.Stdin, stdio.Stdout, stdio.Stderr)
	}
	viewer, evictions, err := sess.view(c.user.UID)
	go s.relay(sess)
	go s.see(sess)
	if err != nil {
		sess.hangUp()
		return err
	}
	defer s.unview(sess, viewer)
	return s.attend(c, sess, evictions, send, event, viewer.Stdin, viewer.Stdout)
}

// attend gives a client the session's pipes, and serves it until either ends.
func (s *Server) attend(c *call, sess *session, evicted <-chan struct{}, send func(control.SessionEvent, ...*os.File) error, first control.SessionEvent, pipes ...*os.File) error {
	_ = send(first, pipes...) // a client that has left ends c.ctx
	wire.CloseAll(pipes)
	gone := c.ctx.Done()
	for {
		select {
		case action := <-c.actions:
			if action.Resize != nil && sess.console != nil {
				sess.console.Resize(winsize(*action.Resize))
			}
			if action.Signal > 0 {
				_ = sess.process.Signal(action.Signal) // fails once the command has ended
			}
		case <-evicted:
			return send(control.SessionEvent{ID: sess.id, Detached: true})
		case <-sess.ended:
			last := sess.event()
			last.Status = sess.status
			s.sessions.forget(sess)
			return send(last)
		case <-gone:
			if s.ctx.Err() != nil { // the service is stopping, and the client will hear so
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

func winsize(size control.Size) unix.Winsize {
	return unix.Winsize{Row: size.Rows, Col: size.Cols, Xpixel: size.Width, Ypixel: size.Height}
}
