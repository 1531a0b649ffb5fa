package monitor

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"agentuser/internal/sys/hint"
)

// nobodyYet stands for the uid of a TCP client that has not logged in.
const nobodyYet = math.MaxUint32

// What one person can hold of the monitor, so that others always get their turn.
const (
	maxConnections = 2048    // SSH connections and requests together; a session over ssh is one of each
	maxReading     = 16      // requests that are still arriving, of up to 1 MiB each
	maxBytes       = 8 << 20 // in the requests that are being served
)

// quota counts connections by uid. The zero value is ready.
type quota struct {
	mu     sync.Mutex
	shares map[uint32]*share
}

type share struct {
	held     int
	bytes    int
	reading  chan struct{}
	children map[childKind]chan struct{}
}

// ticket is one counted connection.
type ticket struct {
	quota *quota
	uid   uint32
	share *share
}

func (q *quota) take(uid uint32) (ticket, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.shares == nil {
		q.shares = map[uint32]*share{}
	}
	s := q.shares[uid]
	if s == nil {
		s = &share{reading: make(chan struct{}, maxReading), children: map[childKind]chan struct{}{}}
		q.shares[uid] = s
	}
	if s.held >= maxConnections && uid != 0 { // root also asks for everybody's commands
		return ticket{}, hint.Errorf("you have %d connections to the service open, which is the limit", maxConnections).
			Next("Close some of your ssh and agentuser processes.")
	}
	s.held++
	return ticket{q, uid, s}, nil
}

func (t ticket) release() {
	t.quota.mu.Lock()
	defer t.quota.mu.Unlock()
	if t.share.held--; t.share.held == 0 {
		delete(t.quota.shares, t.uid)
	}
}

// charge counts a request's size until refund is called.
func (t ticket) charge(bytes int) (refund func(), err error) {
	t.quota.mu.Lock()
	defer t.quota.mu.Unlock()
	if t.share.bytes+bytes > maxBytes {
		return nil, hint.Errorf("your open requests hold more than %d MiB", maxBytes>>20).Next("End some of those with very long command lines.")
	}
	t.share.bytes += bytes
	return func() {
		t.quota.mu.Lock()
		defer t.quota.mu.Unlock()
		t.share.bytes -= bytes
	}, nil
}

func (t ticket) beginReading(deadline time.Time) error {
	select {
	case t.share.reading <- struct{}{}:
		return nil
	case <-time.After(time.Until(deadline)):
		return errors.New("too many of your requests have stalled")
	}
}

func (t ticket) endReading() { <-t.share.reading }

// childKind is a kind of process that a person's requests may start, and how many at once.
type childKind struct {
	most int
	// refusal is the error past that, with a verb for the number. Without one, the request waits.
	refusal, next string
}

var (
	brief        = childKind{most: 32}
	reviewing    = childKind{most: 8}
	provisioning = childKind{8, "you are provisioning or deprovisioning %d times at once, which is the limit", "Try again when those have finished."}
	watching     = childKind{32, "you are watching %d times, which is the limit", "Close a dashboard page or an agentuser watch."}
	logReader    = childKind{16, "you are reading the log %d times, which is the limit", "End an agentuser log that is still running."}
)

// beginChild counts a process until done is called.
func (t ticket) beginChild(ctx context.Context, kind childKind) (done func(), err error) {
	t.quota.mu.Lock()
	if t.share.children[kind] == nil {
		t.share.children[kind] = make(chan struct{}, kind.most)
	}
	running := t.share.children[kind]
	t.quota.mu.Unlock()
	if kind.refusal != "" && len(running) == kind.most {
		return nil, hint.Errorf(kind.refusal, kind.most).Next("%s", kind.next)
	}
	select {
	case running <- struct{}{}:
		return func() { <-running }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
