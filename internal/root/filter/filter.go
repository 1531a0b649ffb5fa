// Package filter is a keeper's side of its connection to the project's network filter.
//
// The link holds each network's sockets and rules, so a restarted filter takes
// over where the last one ended, and connections queue meanwhile.
//
// The filter parses what sandboxes send, so its reports are not trusted: they
// are small, checked, and can name only networks that the keeper attached. A
// filter that is taken over can still lie about connections, and reach anything.
package filter

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"agentuser/internal/model/job"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// patience is how long a call waits for a filter to start, or to reply.
const patience = 15 * time.Second

// Link is the keeper's handle on the filter. Its methods may be called concurrently.
type Link struct {
	project string
	// asked is called when the questions have changed. It reports whether anybody may
	// be there to answer. If not, a new one is refused at once.
	asked func() (heard bool)

	mu        sync.Mutex
	filter    *process      // nil between two
	started   chan struct{} // closed while there is one
	networks  map[string]*Network
	questions []job.Question // oldest first
}

// New returns a link that has no filter until Serve is called.
func New(project string, asked func() bool) *Link {
	return &Link{project: project, asked: asked, started: make(chan struct{}), networks: map[string]*Network{}}
}

// Serve attaches every network to the filter at the other end of conn, and
// delivers its reports. It closes conn and returns when the filter ends, breaks
// the protocol or stops replying. The caller must then kill that process, which
// may be acting on old rules, and may call Serve with another.
func (l *Link) Serve(conn *wire.Conn) error {
	conn.SetLimit(maxReport)
	f := &process{conn: conn, ended: make(chan struct{}), calls: map[uint64]chan error{}}
	l.mu.Lock()
	l.filter = f
	close(l.started)
	networks := slices.Collect(maps.Values(l.networks))
	l.mu.Unlock()

	var reattaching sync.WaitGroup
	for _, s := range networks {
		reattaching.Go(func() { s.reattach(f) })
	}
	err := l.receive(f)

	l.mu.Lock()
	l.filter, l.started = nil, make(chan struct{})
	l.mu.Unlock()
	f.fail(err)
	close(f.ended)
	l.endQuestions(func(job.Question) bool { return true })
	reattaching.Wait()
	return f.cause
}

func (l *Link) receive(f *process) error {
	for {
		var report job.FilterReport
		if err := f.conn.Receive(&report); err != nil {
			return fmt.Errorf("read from the network filter: %w", err)
		}
		if err := check(report); err != nil {
			return fmt.Errorf("the network filter sent %w", err)
		}
		switch {
		case report.Decision != nil:
			if s := l.find(report.Decision.Network); s != nil {
				s.decided(*report.Decision)
			}
		case report.Asks != nil:
			l.beginQuestion(f, *report.Asks)
		case report.AskEnded != nil:
			l.endQuestions(func(q job.Question) bool { return q.Destination == *report.AskEnded })
		default:
			f.reply(report)
		}
	}
}

// Sync returns once every decision made so far has been delivered. The filter
// reports a decision, or counts it as a repeat, before the sandbox can see its effect.
func (l *Link) Sync() error {
	if f := l.current(); f != nil {
		return f.call(job.FilterOrder{Op: job.FilterSync})
	}
	return nil
}

func (l *Link) current() *process {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.filter
}

// withFilter calls use with a running filter, and again with the next one if that one ends.
func (l *Link) withFilter(use func(*process) error) error {
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	for {
		l.mu.Lock()
		f, next := l.filter, l.started
		l.mu.Unlock()
		if f != nil {
			if err := use(f); !errors.Is(err, errEnded) {
				return err
			}
			next = f.ended
		}
		select {
		case <-next:
		case <-timeout.C:
			return hint.Errorf("the network filter is not running").Next("Find out why with: agentuser doctor")
		}
	}
}

var errEnded = errors.New("the network filter ended")

// process is the connection to one filter process.
type process struct {
	conn  *wire.Conn
	ended chan struct{} // closed once the link has let go of it

	failOnce sync.Once
	cause    error

	mu    sync.Mutex
	seq   uint64
	calls map[uint64]chan error
}

// fail makes Serve return, with the first cause given.
func (f *process) fail(cause error) {
	f.failOnce.Do(func() {
		f.cause = cause
		_ = f.conn.Close()
	})
}

// watchdog gives up on the filter unless it is stopped in time.
func (f *process) watchdog() *time.Timer {
	return time.AfterFunc(patience, func() { f.fail(errors.New("the network filter stopped replying")) })
}

// send does not wait for the request to take effect.
func (f *process) send(request job.FilterOrder, files ...syscall.Conn) {
	defer f.watchdog().Stop()
	if err := f.conn.Send(request, files...); err != nil {
		f.fail(fmt.Errorf("write to the network filter: %w", err))
	}
}

// call returns the filter's reply, or errEnded.
func (f *process) call(request job.FilterOrder, files ...syscall.Conn) error {
	replied := make(chan error, 1)
	f.mu.Lock()
	f.seq++
	request.Seq = f.seq
	f.calls[request.Seq] = replied
	f.mu.Unlock()

	defer f.watchdog().Stop()
	f.send(request, files...)
	select {
	case err := <-replied:
		return err
	case <-f.ended:
		return errEnded
	}
}

func (f *process) reply(report job.FilterReport) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if replied, ok := f.calls[report.Seq]; ok {
		delete(f.calls, report.Seq)
		replied <- report.Failure.Err()
	}
}
