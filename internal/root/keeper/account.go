package keeper

import (
	"context"
	"log/slog"
	"time"

	"agentuser/internal/model/job"
	"agentuser/internal/root/draft"
	"agentuser/internal/root/launch"
	"agentuser/internal/sys/child"
)

// What is kept for a session's report. The log writer counts its network, and a child works
// out its changes at its end, before anybody else makes theirs.
// A checkpoint at the end would not do, as it would change what undo goes back to.

const (
	// compareTime bounds that child's work.
	compareTime = 10 * time.Minute
	// summaryTime is how long a person waits for it, who is leaving a terminal.
	summaryTime = 2 * time.Second
	// lastCompareTime is how long it may go on once the keeper is to end everything.
	lastCompareTime = 2 * grace
	// yieldTime is how long it may go on once somebody waits to change the files. An agent can make it hang.
	yieldTime = 10 * time.Second
)

// comparison is one that follows a session's end.
type comparison struct {
	done   chan struct{}
	cancel context.CancelFunc
}

// expectChanges is for a session that has a checkpoint or a draft to be compared with.
func (sess *session) expectChanges(spec launch.Spec) {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	sess.listing.Changes = &job.SessionChanges{Scope: spec.Scope, Session: sess.listing.ID, Draft: sess.Draft, Etc: spec.Plan.Etc}
}

func compare(ctx context.Context, changes job.SessionChanges, options child.Options) {
	ctx, cancel := context.WithTimeout(ctx, compareTime)
	defer cancel()
	if _, err := job.CompareSession.Run(ctx, child.Root(), changes, options); err != nil {
		slog.Warn("a session's changes were not kept", "session", changes.Session, "error", err)
	}
}

// compare is called with sess.comparing held.
func (sess *session) compare(ctx context.Context, final bool) {
	changes := *sess.ending().Changes
	changes.Final = final
	holds := draft.Holds{Uses: sess.keeper.bubblewrap.Drafts}
	defer holds.Release(0)
	compare(ctx, changes, child.Options{Answer: answerHolds(&holds)})
}

// compareSoFar joins a comparison that is under way, so that requests cannot keep the last one waiting.
// Its own gives way to that.
func (sess *session) compareSoFar() {
	first := sess.comparing.TryLock()
	if !first {
		sess.comparing.Lock()
	}
	defer sess.comparing.Unlock()
	if first && !sess.compared && sess.ending().Changes != nil {
		ctx, cancel := context.WithCancel(sess.keeper.ctx)
		defer cancel()
		go func() {
			select {
			case <-sess.ended:
				cancel()
			case <-ctx.Done():
			}
		}()
		sess.compare(ctx, false)
	}
}

// compareAtEnd does not wait.
func (sess *session) compareAtEnd() {
	k, done := sess.keeper, make(chan struct{})
	if sess.ending().Changes == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	ctx, cancel := context.WithCancel(context.Background())
	k.comparisons[sess] = comparison{done, cancel}
	go func() {
		defer cancel()
		defer context.AfterFunc(k.ctx, func() { time.AfterFunc(lastCompareTime, cancel) })()
		sess.comparing.Lock()
		defer sess.comparing.Unlock()
		sess.compare(ctx, true)
		sess.compared = true
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.comparisons, sess)
		close(done)
	}()
}

// awaitComparisons returns when the ended sessions have had their changes worked out: all, or those that match.
func (k *keeper) awaitComparisons(ctx context.Context, match func(*session) bool) {
	for _, c := range k.findComparisons(match) {
		c.await(ctx)
	}
}

// endComparisons is awaitComparisons for somebody who is about to change the files. It gives up those that take too long.
func (k *keeper) endComparisons(ctx context.Context, match func(*session) bool) {
	pending := k.findComparisons(match)
	defer time.AfterFunc(yieldTime, func() {
		for _, c := range pending {
			c.cancel()
		}
	}).Stop()
	for _, c := range pending {
		c.await(ctx)
	}
}

func (k *keeper) findComparisons(match func(*session) bool) (found []comparison) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for sess, c := range k.comparisons {
		if match == nil || match(sess) {
			found = append(found, c)
		}
	}
	return found
}

func (c comparison) await(ctx context.Context) {
	select {
	case <-c.done:
	case <-ctx.Done():
	}
}

func (sess *session) is(other *session) bool { return other == sess }

func (sess *session) tally(order job.TallyOrder) (summary []string) {
	order.Session, order.Compared = sess.listing.ID, sess.ending().Changes != nil
	return sess.keeper.journal.Tally(sess.keeper.stream, order)
}

// summary says what a session with a terminal was refused, and has changed.
func (sess *session) summary() []string {
	if sess.Terminal == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), summaryTime)
	defer cancel()
	sess.keeper.awaitComparisons(ctx, sess.is)
	return sess.tally(job.TallyOrder{Sum: true})
}

// closeAccount follows the session's release.
func (sess *session) closeAccount() {
	sess.keeper.awaitComparisons(context.Background(), sess.is)
	sess.tally(job.TallyOrder{Last: true})
}

// account is the request Account.
func (k *keeper) account(id string) (pid int, _ error) {
	named := func(sess *session) bool { return sess.listing.ID == id }
	for _, sess := range k.findSessions(func(sess *session) bool { return named(sess) && sess.state() != "" }) {
		sess.compareSoFar()
		pid = sess.view.PID()
		k.syncFilter()
		sess.tally(job.TallyOrder{})
	}
	k.awaitComparisons(k.ctx, named)
	return pid, nil
}
