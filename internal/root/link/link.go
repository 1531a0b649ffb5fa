// Package link is the monitor's side of its connection to the network filter.
//
//	l := link.New(link.Events{Decision: record})
//	go func() { for { err := l.Serve(startFilter()); killFilter(err) } }()
//	err := l.Attach("myproj", "myproj", namespace, config)
//
// The link holds each space's sockets and configuration, so a restarted filter
// takes over where the last one ended, and connections queue meanwhile.
//
// The filter parses what sandboxes send, so its reports are not trusted: they
// are small, checked, and can name only spaces that the monitor attached. A
// filter that is taken over can still lie about connections, and reach anything.
package link

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// patience is how long a call waits for a filter to start, or to reply.
const patience = 15 * time.Second

// Events receives what the filter reports. Any of them may be nil.
//
// They are called one at a time, and replies wait behind them. So they must
// not call the link, nor wait for a lock that is held around a call to it.
type Events struct {
	Decision func(Decision)
	// Ask reports whether anybody is watching who can answer. If not, the
	// connections are refused at once.
	Ask func(Ask) (watched bool)
	// AskEnded follows each Ask that was watched, however it ended.
	AskEnded func(Ask)
}

// Link is the monitor's handle on the filter. Its methods may be called concurrently.
type Link struct {
	events Events

	mu      sync.Mutex
	filter  *filter       // nil between two
	started chan struct{} // closed while there is one
	spaces  map[string]*space
	asks    []Ask // oldest first
	lastAsk uint64
}

// New returns a link that has no filter until Serve is called.
func New(events Events) *Link {
	return &Link{events: events, started: make(chan struct{}), spaces: map[string]*space{}}
}

// Serve attaches every space to the filter at the other end of conn, and
// delivers its reports. It closes conn and returns when the filter ends, breaks
// the protocol or stops replying. The caller must then kill that process, which
// may be acting on old rules, and may call Serve with another.
func (l *Link) Serve(conn *wire.Conn) error {
	conn.SetLimit(maxReport)
	f := &filter{conn: conn, ended: make(chan struct{}), calls: map[uint64]chan error{}}
	l.mu.Lock()
	l.filter = f
	close(l.started)
	spaces := slices.Collect(maps.Values(l.spaces))
	l.mu.Unlock()

	var reattaching sync.WaitGroup
	for _, s := range spaces {
		reattaching.Go(func() { s.reattach(f) })
	}
	err := l.receive(f)

	l.mu.Lock()
	l.filter, l.started = nil, make(chan struct{})
	l.mu.Unlock()
	f.end(err)
	l.endAsks(func(Ask) bool { return true })
	reattaching.Wait()
	return f.cause
}

func (l *Link) receive(f *filter) error {
	for {
		var report Report
		if err := f.conn.Receive(&report); err != nil {
			return fmt.Errorf("read from the network filter: %w", err)
		}
		if err := report.check(); err != nil {
			return fmt.Errorf("the network filter sent %w", err)
		}
		switch {
		case report.Decision != nil:
			d := *report.Decision
			if s := l.find(d.Space); s != nil && l.events.Decision != nil {
				d.Project = s.project
				l.events.Decision(d)
			}
		case report.Ask != nil:
			l.beginAsk(f, *report.Ask)
		case report.AskEnded != nil:
			l.endAsks(report.AskEnded.same)
		default:
			f.reply(report)
		}
	}
}

// Sync returns once every decision made so far has been delivered. The filter
// reports a decision before the sandbox can see its effect.
func (l *Link) Sync() error {
	if f := l.current(); f != nil {
		return f.call(Request{Op: OpSync})
	}
	return nil
}

func (l *Link) current() *filter {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.filter
}

// withFilter calls use with a running filter, and again with the next one if that one ends.
func (l *Link) withFilter(use func(*filter) error) error {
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

// filter is the connection to one filter process.
type filter struct {
	conn  *wire.Conn
	ended chan struct{} // closed once the link has let go of it

	failOnce sync.Once
	cause    error

	mu    sync.Mutex
	seq   uint64
	calls map[uint64]chan error
}

// fail makes Serve return, with the first cause given.
func (f *filter) fail(cause error) {
	f.failOnce.Do(func() {
		f.cause = cause
		_ = f.conn.Close()
	})
}

func (f *filter) end(cause error) {
	f.fail(cause)
	close(f.ended)
}

// watchdog gives up on the filter unless it is stopped in time.
func (f *filter) watchdog() *time.Timer {
	return time.AfterFunc(patience, func() { f.fail(errors.New("the network filter stopped replying")) })
}

// send does not wait for the request to take effect.
func (f *filter) send(request Request, files ...syscall.Conn) {
	defer f.watchdog().Stop()
	if err := f.conn.Send(request, files...); err != nil {
		f.fail(fmt.Errorf("write to the network filter: %w", err))
	}
}

// call returns the filter's reply, or errEnded.
func (f *filter) call(request Request, files ...syscall.Conn) error {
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

func (f *filter) reply(report Report) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if replied, ok := f.calls[report.Seq]; ok {
		delete(f.calls, report.Seq)
		replied <- report.Failure.Err()
	}
}
