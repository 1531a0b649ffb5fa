package keeper

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"syscall"
	"time"

	"agentuser/bwrap"
	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/root/launch"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
)

// The ways in which a session ends, and what follows, in order: finish with the
// files, tell the client, release the rest.

const (
	// stopTime bounds the wait for processes that the kernel cannot kill yet.
	stopTime = 15 * time.Second
	// syncTime bounds the wait for a filter that is stalled with its project, as when that has run out of memory.
	syncTime = time.Second
)

// hangUp does what closing a terminal does, and unless the project lingers kills what ignores it.
func (sess *session) hangUp() {
	if sess.terminal != nil {
		sess.terminal.Order(job.ConsoleHangup, control.Size{})
	}
	_ = sess.view.Signal(syscall.SIGHUP)
	_ = sess.view.Signal(syscall.SIGCONT)
	if !sess.lingers {
		go sess.killAfter(grace)
	}
}

func (sess *session) killAfter(wait time.Duration) {
	select {
	case <-sess.dead:
	case <-time.After(wait):
		sess.view.Kill()
	}
}

// stop ends the session and all that lingers, without waiting. The command has
// the given time to end by itself.
func (sess *session) stop(why string, wait time.Duration) {
	sess.abort(errors.New(why))
	sess.mu.Lock()
	state, starting := sess.listing.State, sess.starting
	sess.stopped, sess.abrupt = cmp.Or(sess.stopped, why), sess.abrupt || wait == 0
	sess.mu.Unlock()
	switch {
	case state == "":
	case state == control.Lingering || starting || wait == 0:
		sess.view.Kill()
	default:
		go sess.killAfter(wait)
		go func() { // an init that does not read would block these
			for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGCONT} {
				_ = sess.view.Signal(signal)
			}
		}()
	}
}

// endWithin stops sessions, and reports whether they were gone in time.
func endWithin(list []*session, why string, wait time.Duration) bool {
	for _, sess := range list {
		sess.stop(why, wait)
	}
	timeout := time.After(stopTime)
	for _, sess := range list {
		select {
		case <-sess.dead:
		case <-timeout:
			return false
		}
	}
	return true
}

// stop is the request Stop.
func (k *keeper) stop(s keeperapi.Stopping) ([]string, error) {
	ending := k.findSessions(func(sess *session) bool {
		return (s.Session == "" || s.Session == sess.listing.ID) && (s.People == nil || slices.Contains(s.People, sess.listing.Person))
	})
	ids := []string{}
	for _, sess := range ending {
		if sess.state() == "" {
			continue
		}
		if ids = append(ids, sess.listing.ID); s.Human != "" {
			k.log(journal.Entry{Kind: journal.Session, Action: "stop", Human: s.Human, Session: sess.listing.ID, Draft: sess.Draft})
		}
	}
	for _, sess := range k.findSessions(func(sess *session) bool { return !slices.Contains(ending, sess) }) {
		if v := sess.currentViewer(); v != nil && slices.Contains(s.People, v.person) {
			sess.unwatch(v)
		}
	}
	gone := endWithin(ending, s.Why, grace)
	if s.Session == "" {
		k.shutDoors(s.People...)
	}
	if s.Session == "" && s.People == nil {
		k.retire()
	}
	if !gone {
		return nil, hint.Errorf("some processes of %s have not ended yet", k.Project.Name).Next("They may be waiting for a disk or a file server. Try again.")
	}
	return ids, nil
}

// supervise follows a session from its command's start to the end of its last process.
func (sess *session) supervise() {
	exit := sess.view.Wait()
	close(sess.exited)
	if sess.terminal != nil {
		sess.terminal.Order(job.ConsoleFinish, control.Size{})
	}
	sess.mu.Lock()
	lingering := exit.Lingering && sess.stopped == ""
	if lingering {
		_ = sess.setState(control.Lingering) // it stays listed as it was
	}
	sess.mu.Unlock()

	if lingering {
		sess.conclude(exit, control.Lingering)
	} else if exit.Lingering {
		sess.view.Kill()
	}
	if exit.Lingering {
		sess.view.WaitEmpty()
	}
	sess.leaveEngine()
	sess.view.Finish(sess.terminal != nil)
	if !lingering {
		sess.conclude(exit, "")
	}
}

// leaveEngine comes before the view is finished, as containers write to the same files.
func (sess *session) leaveEngine() {
	sess.mu.Lock()
	abrupt := sess.abrupt
	sess.mu.Unlock()
	if sess.engine != nil {
		sess.engine.Leave(abrupt)
	}
}

// conclude logs the command's end, and lets the client know of it.
func (sess *session) conclude(exit bwrap.Exit, next control.SessionState) {
	sess.mu.Lock()
	stopped := sess.stopped
	entry := endEntry(sess.listing, int(exit.Status), stopped)
	sess.mu.Unlock()
	entry.CPUSeconds, entry.PeakMemory = exit.CPU.Round(time.Millisecond).Seconds(), exit.PeakMemory
	sess.compareAtEnd()
	sess.keeper.syncFilter()
	for _, hit := range sess.hits() {
		launch.Notify(sess, hit.String())
		sess.Log(journal.Entry{Kind: journal.Limit, Action: string(hit.Limit), Detail: hit.String()})
	}
	launch.Notify(sess, stopped)
	launch.Notify(sess, sess.summary()...)
	end := sess.event()
	end.Status = int(exit.Status)
	sess.keeper.log(entry)
	var output []byte
	if sess.Detachable {
		output = sess.terminal.Output()
	}

	sess.mu.Lock()
	defer sess.mu.Unlock()
	if sess.listing.End, sess.listing.Output = &end, output; sess.Detachable {
		if err := store.Ended.Save(sess.listing); err != nil {
			slog.Error("a detached session's last output is lost", "session", end.ID, "error", err)
		}
	}
	if next == "" {
		_ = sess.setState("") // removing does not fail
	}
	close(sess.ended)
}

// syncFilter returns when the filter's decisions so far have been logged.
func (k *keeper) syncFilter() {
	synced := make(chan error, 1) // without a filter, there are no more decisions to wait for
	go func() { synced <- k.networks.filter.Sync() }()
	select {
	case <-synced:
	case <-time.After(syncTime):
	}
}

// ending returns the listing, whose End is set once the command has ended.
func (sess *session) ending() store.Session {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	return sess.listing
}

func endEntry(s store.Session, status int, reason string) journal.Entry {
	return journal.Entry{
		Kind: journal.Session, Action: "end", Human: s.Human, Session: s.ID, Draft: s.Draft, Command: s.Command,
		Status: &status, Seconds: time.Since(s.Started).Round(time.Millisecond).Seconds(), Reason: reason,
	}
}

// release frees what the session has acquired. The client does not wait for it.
func (sess *session) release() {
	sess.mu.Lock()
	if sess.listing.State != "" {
		_ = sess.setState("")
	}
	sess.mu.Unlock()
	if sess.terminal != nil {
		sess.terminal.Close()
	}
	if sess.view != nil {
		sess.view.Close()
	}
	if sess.network != nil {
		sess.network.leave()
	}
}
