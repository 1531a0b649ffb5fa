package filter

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"net"
	"os"
	"slices"
	"sync"

	"agentuser/internal/model/job"
	"agentuser/internal/root/netns"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// MaxLoopbackPorts is how many ports of the machine's loopback one network may be granted.
const MaxLoopbackPorts = 64

// ErrPortBusy reports a localhost grant that could not be opened. All the rest
// of the configuration is in force, and the next Configure tries again.
var ErrPortBusy = hint.Coded("port-busy", "a granted localhost port cannot be opened")

// Network is a namespace, and what a filter needs in order to serve it.
type Network struct {
	Namespace *netns.Namespace
	link      *Link
	id, draft string
	// decided is called for one decision at a time, and replies wait behind it. So it
	// must not call the link, nor wait for a lock that is held around a call to it.
	decided func(job.Decision)

	mu       sync.Mutex // held for the whole of a call to the filter
	closed   bool
	config   *job.Network // nil at first
	names    *os.File     // the filter's memory across restarts; never read here
	loopback map[uint16]*os.File
	servedBy *process // which has config in force
}

// Add takes over the namespace of a draft, or of the project. It has no way out before Configure.
func (l *Link) Add(namespace *netns.Namespace, draft string, decided func(job.Decision)) (*Network, error) {
	names, err := wire.Buffer()
	if err != nil {
		namespace.Close()
		return nil, err
	}
	s := &Network{Namespace: namespace, link: l, id: rand.Text(), draft: draft, decided: decided, names: names, loopback: map[uint16]*os.File{}}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.networks[s.id] = s
	return s, nil
}

func (l *Link) find(id string) *Network {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.networks[id]
}

// Configure returns when what latest returns is in force, and every connection
// that it does not allow has been cut.
func (s *Network) Configure(latest func() job.Network) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return net.ErrClosed
	}
	old := s.config
	s.config = new(latest())
	opened, portErr := s.openLoopback()
	if opened || old == nil || !bytes.Equal(old.Rules, s.config.Rules) {
		s.servedBy = nil
	}
	return cmp.Or(s.link.withFilter(s.push), portErr)
}

// Close closes the connections and the namespace. When it returns, all the
// network's decisions have been delivered.
func (s *Network) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.link.current(); f != nil && s.config != nil {
		_ = f.call(job.FilterOrder{Op: job.FilterDetach, Destination: job.Destination{Network: s.id}}) // fails only if it has no such network
	}
	s.closed = true
	s.Namespace.Close()
	wire.CloseAll(slices.AppendSeq([]*os.File{s.names}, maps.Values(s.loopback)))
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	delete(s.link.networks, s.id)
}

// openLoopback makes the listeners match the rules, and reports whether it has opened any.
func (s *Network) openLoopback() (opened bool, failed error) {
	ports := s.config.Ports
	for port, listener := range s.loopback {
		if !slices.Contains(ports, port) {
			_ = listener.Close()
			delete(s.loopback, port)
		}
	}
	for _, port := range ports {
		if s.loopback[port] != nil {
			continue
		}
		if len(s.loopback) == MaxLoopbackPorts {
			return opened, hint.Errorf("%w: localhost:%d is past the limit of %d", ErrPortBusy, port, MaxLoopbackPorts).
				Next("Take back those that are not needed with: agentuser revoke %s localhost:PORT", s.link.project)
		}
		listener, err := s.Namespace.Listen(port)
		if err != nil {
			failed = hint.Errorf("%w: localhost:%d inside the sandbox: %w", ErrPortBusy, port, err).
				Next("Stop what listens on that port in the sandbox, then run: agentuser allow %s localhost:%d", s.link.project, port)
			continue
		}
		s.loopback[port], opened = listener, true
	}
	return opened, failed
}

// push brings f up to date, unless it is.
func (s *Network) push(f *process) error {
	if s.servedBy == f {
		return nil
	}
	order := job.FilterOrder{Op: job.FilterServe, Destination: job.Destination{Network: s.id}, IPv6: s.Namespace.IPv6, Rules: s.config.Rules}
	files := append(wire.Files(s.Namespace.FilterSockets), s.names)
	for port, listener := range s.loopback {
		order.Ports, files = append(order.Ports, port), append(files, listener)
	}
	err := f.call(order, files...)
	if err == nil {
		s.servedBy = f
	}
	return err
}

func (s *Network) reattach(f *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.config == nil {
		return
	}
	if err := s.push(f); err != nil && !errors.Is(err, errEnded) {
		slog.Error("the new filter does not serve a network", "draft", s.draft, "error", err)
	}
}
