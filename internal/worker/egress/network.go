package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"agentuser/internal/model/job"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/netrule"
	"agentuser/internal/sys/nat"
	"agentuser/internal/sys/sockdiag"
	"agentuser/internal/worker/egress/standin"
)

const (
	acceptRetry = 50 * time.Millisecond // after the machine ran out of something
	// tendInterval is the time between two reports of traffic, and two searches for spent connections.
	tendInterval = 2 * time.Second
)

// network serves one network namespace.
type network struct {
	filter  *filter
	id      string
	project string
	names   *os.File
	table   *standin.Table
	sockets *sockdiag.Conn // asks about those of the namespace

	ctx         context.Context // ends at close
	cancel      context.CancelFunc
	running     sync.WaitGroup
	refusals    refusals
	repeats     repeats
	recent      recent
	traffic     traffic
	missedPorts missedPorts

	// A verdict is made and remembered in one hold of mu, so update sees every
	// connection that the old rules let through.
	mu          sync.Mutex
	rules       netrule.Set
	push        []string // see Config.Push
	proxy       netrule.Proxy
	connections map[*connection]struct{}
	questions   map[netrule.Dest]*question
	loopback    map[uint16]net.Listener
}

func newNetwork(f *filter, id, project string, names *os.File) *network {
	s := &network{
		filter: f, id: id, project: project, names: names,
		repeats:     repeats{send: f.send},
		recent:      recent{answers: map[netrule.Dest]recentAnswer{}},
		traffic:     traffic{counters: map[netrule.Dest]*counter{}},
		missedPorts: missedPorts{missed: map[uint16]*miss{}, served: map[uint16]bool{}},
		connections: map[*connection]struct{}{},
		questions:   map[netrule.Dest]*question{},
		loopback:    map[uint16]net.Listener{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// watch takes copies of the sockets through which the filter sees into the namespace.
func (s *network) watch(sockets []*os.File) (err error) {
	if s.sockets, err = sockdiag.Share(sockets[job.DiagnosticsSocket]); err != nil {
		return err
	}
	if s.missedPorts.replies, err = nat.NewLog(sockets[job.RepliesSocket]); err != nil {
		return errors.Join(err, s.sockets.Close())
	}
	s.running.Go(func() { s.missedPorts.replies.Follow(s.noteReply) })
	s.running.Go(s.tend)
	return nil
}

// tend does what is due from time to time, until the network closes.
func (s *network) tend() {
	ticker := time.NewTicker(tendInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			endSpent(s.openConnections())
			s.reportTraffic()
			s.logMisses(false)
			s.recent.forgetOld()
		case <-s.ctx.Done():
			s.logMisses(true)
			_, _ = s.missedPorts.replies.Close(), s.sockets.Close()
			return
		}
	}
}

// reportAll sends all that is held back.
func (s *network) reportAll() {
	s.logMisses(true)
	s.repeats.flush()
	s.reportTraffic()
}

// start serves copies of the sockets at which the sandbox's queries and connections arrive.
func (s *network) start(sockets []*os.File, ipv6 bool) (err error) {
	if s.table, err = standin.Open(s.names); err != nil {
		return err
	}
	resolver := standin.Resolver{Address: s.standIn, Permit: s.permitLookup, IPv6: ipv6}
	packets, err := net.FilePacketConn(sockets[job.DNSPacketSocket])
	if err != nil {
		return err
	}
	s.running.Go(func() {
		defer closeWith(s.ctx, packets)()
		resolver.ServePackets(s.ctx, packets)
	})
	if _, err := s.accept(sockets[job.DNSStreamSocket], func(client *net.TCPConn) {
		s.admit(client, func() { resolver.ServeStream(s.ctx, client) })
	}); err != nil {
		return err
	}
	_, err = s.accept(sockets[job.OutboundSocket], s.acceptRedirected)
	return err
}

// listen serves a copy of a listener that leads to one port of the machine's loopback, unless it has one.
func (s *network) listen(port uint16, file *os.File) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.loopback[port] != nil {
		return nil
	}
	listener, err := s.accept(file, func(client *net.TCPConn) { s.acceptFor(netrule.Dest{Host: "localhost", Port: port}, client) })
	if err == nil {
		s.loopback[port] = listener
	}
	return err
}

// accept hands each client to take, which must not wait for it.
func (s *network) accept(file *os.File, take func(*net.TCPConn)) (net.Listener, error) {
	general, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	listener, ok := general.(*net.TCPListener)
	if !ok {
		_ = general.Close()
		return nil, fmt.Errorf("%s is not a TCP listener", general.Addr())
	}
	s.running.Go(func() {
		defer closeWith(s.ctx, listener)()
		for {
			switch client, err := listener.AcceptTCP(); {
			case err == nil:
				take(client)
			case errors.Is(err, net.ErrClosed):
				return
			default:
				time.Sleep(acceptRetry)
			}
		}
	})
	return listener, nil
}

// admit is tryAdmit for a client whose refusal is not logged.
func (s *network) admit(client *net.TCPConn, serve func()) {
	if !s.tryAdmit(client, serve) {
		reset(client)
	}
}

// tryAdmit runs serve in a goroutine, and closes client after it or with the
// network. It reports false, and leaves client alone, if the project has no slot left.
func (s *network) tryAdmit(client *net.TCPConn, serve func()) bool {
	if !s.filter.takeSlot() {
		return false
	}
	s.running.Go(func() {
		defer func() { <-s.filter.slots }()
		defer closeWith(s.ctx, client)()
		serve()
	})
	return true
}

// update puts a Config in force, and cuts what it does not allow.
func (s *network) update(config Config) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed := !s.rules.Equal(config.Rules) || !slices.Equal(s.push, config.Push) || (s.push == nil) != (config.Push == nil)
	s.rules, s.push, s.proxy = config.Rules, config.Push, config.Proxy
	if changed {
		for c := range s.connections {
			c.reconsider()
		}
	}
	for dest := range s.questions {
		if s.rules.DecideFull(dest).Reason != netreason.NeedsAnswer {
			s.closeQuestion(dest, netreason.Unanswered) // its connections go by the new rules
		}
	}
	ports := s.rules.LoopbackPorts()
	for port, listener := range s.loopback {
		if !slices.Contains(ports, port) {
			_ = listener.Close()
			delete(s.loopback, port)
		}
	}
	return s.filter.injector.Update(config.Keyring)
}

// close returns when all the network's goroutines and descriptors are gone.
func (s *network) close() {
	s.cancel()
	s.running.Wait()
	s.repeats.flush()
	s.reportTraffic()
	_ = s.names.Close()
}

// outcome is what became of one connection, or of one host that it named. See job.Decision.
type outcome struct {
	netrule.Dest
	netrule.Verdict
	Address netip.Addr
	Detail  string
	Request bool
	Push    []job.RefUpdate
}

func (s *network) describe(d outcome) *job.Decision {
	described := &job.Decision{
		Destination: job.Destination{Network: s.id, Host: d.Host, Port: d.Port},
		Reason:      d.Reason, Address: d.Address, Request: d.Request, Push: d.Push,
		Detail: strings.ToValidUTF8(d.Detail[:min(len(d.Detail), job.MaxDetail)], ""),
	}
	if d.Grant != (netrule.Rule{}) {
		described.Grant = d.Grant.String()
	}
	return described
}

func (s *network) log(d outcome) {
	s.refusals.note(d)
	s.repeats.report(s.describe(d))
}

// closeWith closes c when ctx ends, or when the returned function is called.
func closeWith(ctx context.Context, c interface{ Close() error }) func() {
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	return func() {
		stop()
		_ = c.Close()
	}
}

// reset closes conn so that its peer sees a failure, not an end.
func reset(conn net.Conn) {
	if tcp, ok := bare(conn).(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
