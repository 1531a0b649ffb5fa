package monitor

// The ways in which a session ends, and what follows, in order: settle the
// files, tell the client, release the rest.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"syscall"
	"time"

	"agentuser/bwrap"
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/owner/guard"
	"agentuser/internal/root/mounts"
	"agentuser/internal/sys/hint"
)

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
		if sess.Terminal != nil && sess.guard.Partial() {
			sess.notify("the search for changed files that can run commands goes on. In a moment, see: agentuser log " + p.Name + " --kind guard")
		}
	}
	if sess.draft != nil {
		s.closeDraft(sess)
	}
	if last := s.sessions.remove(sess); last && sess.rules.owner.Name != "" {
		s.upkeep.HandBack(context.WithoutCancel(s.ctx), p, sess.rules.owner)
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
