package monitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/bwrap"
	"agentuser/internal/console"
	"agentuser/internal/control"
	"agentuser/internal/draft"
	"agentuser/internal/guard"
	"agentuser/internal/hint"
	"agentuser/internal/journal"
	"agentuser/internal/mounts"
	"agentuser/internal/people"
	"agentuser/internal/record"
	"agentuser/internal/safetext"
	"agentuser/internal/wire"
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
	find := func() (*record.Project, error) { return s.enterable(c, l.Project) }
	if c.door != nil {
		find = func() (p *record.Project, err error) {
			p, l.Draft, err = s.entered(c)
			return p, err
		}
	}
	p, err := find()
	if err != nil {
		s.logLogin(c, journal.Entry{Kind: journal.Login, Action: "run", Project: l.Project}, err)
		return nil, err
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
	if again, err := find(); err != nil || again.UID != p.UID {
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

// hangUp does what closing a terminal does, and unless the project lingers kills what ignores it.
func (sess *session) hangUp() {
	if sess.console != nil {
		sess.console.Hangup()
	}
	_ = sess.process.Signal(syscall.SIGHUP)
	_ = sess.process.Signal(syscall.SIGCONT)
	if !sess.lingers {
		go sess.killAfter(grace)
	}
}

func (sess *session) killAfter(wait time.Duration) {
	select {
	case <-sess.dead:
	case <-time.After(wait):
		sess.process.Kill()
	}
}

// stop ends the session and all that lingers, without waiting. The command has
// the given time to end by itself.
func (sess *session) stop(why string, wait time.Duration) {
	sess.abort(errors.New(why))
	sess.mu.Lock()
	state := sess.state
	sess.stopped = why
	sess.mu.Unlock()
	switch {
	case state == "":
	case state == control.Lingering || wait == 0:
		sess.process.Kill()
	default:
		go sess.killAfter(wait)
		go func() { // an init that does not read would block these
			for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGCONT} {
				_ = sess.process.Signal(signal)
			}
		}()
	}
}

func (sess *session) whyStopped() string {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	return sess.stopped
}

// see follows a session from its command's start to the release of its last resource.
func (s *Server) see(sess *session) {
	exit := sess.process.Wait()
	if sess.console != nil {
		sess.console.Finish()
	}
	sess.mu.Lock()
	stopped := sess.stopped
	if exit.Lingering && stopped == "" {
		sess.state = control.Lingering
	}
	sess.mu.Unlock()

	if exit.Lingering && stopped == "" {
		s.watchers.changed()
		s.conclude(sess, exit)
		close(sess.ended)
		sess.process.WaitEmpty()
		s.settle(sess)
	} else {
		if exit.Lingering {
			sess.process.Kill()
			sess.process.WaitEmpty()
		}
		s.settle(sess)
		s.conclude(sess, exit)
		close(sess.ended)
	}
	s.release(sess)
}

// conclude logs the command's end, and queues what the person should know of it.
func (s *Server) conclude(sess *session, exit bwrap.Exit) {
	_ = s.filter.Sync() // without a filter, there are no more decisions to wait for
	if sess.Terminal != nil {
		sess.notify(sess.visit.refusals.summary(sess.project.Name)...)
	}
	for _, hit := range sess.lease.Hits() {
		sess.notify(hit.String())
		s.logSession(sess, journal.Entry{Kind: journal.Limit, Action: string(hit.Limit), Detail: hit.String()})
	}
	stopped := sess.whyStopped()
	sess.notify(stopped)
	sess.status = int(exit.Status)
	s.logSession(sess, journal.Entry{
		Kind: journal.Session, Action: "end", Command: sess.command, Status: &sess.status,
		Seconds: time.Since(sess.started).Round(time.Millisecond).Seconds(), Reason: stopped,
	})
}

// settle leaves the files as the owner should find them. No process of the
// session is running, and the client has no status yet.
func (s *Server) settle(sess *session) {
	p := sess.project
	if sess.guard != nil {
		s.freeze(sess)
		wait := guard.WaitBriefly
		if sess.Terminal != nil {
			wait = guard.WaitForTerminal
		}
		summary := guard.Summary(p.Name, sess.guard.End(wait))
		sess.mu.Lock()
		for line := range strings.Lines(summary) {
			sess.notices = append(sess.notices, strings.TrimSuffix(line, "\n"))
		}
		sess.mu.Unlock()
	}
	if sess.draft != nil {
		s.closeDraft(sess)
	}
	if last := s.sessions.remove(sess); last {
		s.keeper.HandBack(context.WithoutCancel(s.ctx), p)
	}
	s.setState(sess, "")
}

// freeze makes sure that nothing is written through the mounts of a session
// that has ended. Whoever can have its descriptors, and holds out, is killed.
func (s *Server) freeze(sess *session) {
	const pause, patience = 20 * time.Millisecond, 50
	for try := 0; ; try++ {
		err := sess.namespace.Freeze()
		switch {
		case !errors.Is(err, mounts.ErrStillWritten):
			return // any other failure means that the owner has removed the folder
		case try == patience: // by now it is not just the kernel, closing files late
			for _, other := range s.sessions.of(sess.project.Name) {
				if other != sess {
					other.stop("a process kept writing through the files of a session that had ended", 0)
				}
			}
		case try == 5*patience:
			s.logSession(sess, journal.Entry{Kind: journal.Guard, Action: "failed", Detail: "another project's process holds one of this session's files open"})
			sess.notify("another project's process holds one of this session's files open, and may get past the protection")
			return
		}
		time.Sleep(pause)
	}
}

func (s *Server) closeDraft(sess *session) {
	err := sess.draft.Close()
	if sess.Discard && sess.draft.Created {
		if err = s.drafts.Discard(sess.project.Name, sess.Draft); err == nil {
			s.logSession(sess, journal.Entry{Kind: journal.Draft, Action: "discard"})
		}
	}
	if err != nil {
		sess.notify(strings.TrimSpace(fmt.Sprintf("%v. %s", err, hint.Of(err))))
	}
}

// release frees what is slow to free. The client does not wait for it.
func (s *Server) release(sess *session) {
	if sess.visit != nil {
		s.leaveSpace(sess.visit)
	}
	if sess.process != nil {
		sess.process.Close()
	}
	if sess.namespace != nil {
		if err := sess.namespace.Close(); err != nil {
			slog.Warn("a sandbox's mounts were not taken down whole", "session", sess.id, "error", err)
		}
	}
	if sess.leaveDisk != nil {
		sess.leaveDisk()
	}
	if sess.lease != nil {
		sess.lease.Leave()
	}
	s.sessions.released(sess)
	close(sess.dead)
}
