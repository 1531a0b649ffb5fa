package filter

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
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
// of the configuration is in force, and the next Update tries again.
var ErrPortBusy = hint.Coded("port-busy", "a granted localhost port cannot be opened")

// network is what a filter needs in order to serve one network namespace.
type network struct {
	id, project string
	namespace   *netns.Namespace

	mu       sync.Mutex // held for the whole of a call to the filter
	closed   bool
	config   job.Network
	sockets  netns.FilterSockets
	names    *os.File // the filter's memory across restarts; never read here
	loopback map[uint16]*os.File
	servedBy *process
}

// Attach starts to filter a namespace, which must stay open until Detach. After any
// error but ErrPortBusy, the network is not attached.
func (l *Link) Attach(id, project string, namespace *netns.Namespace, config job.Network) error {
	s := &network{id: id, project: project, namespace: namespace, loopback: map[uint16]*os.File{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	l.mu.Lock()
	_, taken := l.networks[id]
	if !taken {
		l.networks[id] = s
	}
	l.mu.Unlock()
	if taken {
		return fmt.Errorf("the network of %s is attached already", id)
	}

	err := s.open()
	if err == nil {
		err = l.configure(s, config)
	}
	if err != nil && !errors.Is(err, ErrPortBusy) {
		l.detach(s)
	}
	return err
}

// Update replaces a network's configuration. When it returns, the new one is in
// force and every connection that it does not allow has been cut.
func (l *Link) Update(id string, config job.Network) error {
	s := l.find(id)
	if s == nil {
		return nil // detached meanwhile: it has no connection left to act on
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	return l.configure(s, config)
}

// Detach closes a network's connections and sockets. When it returns, all the
// network's decisions have been delivered.
func (l *Link) Detach(id string) {
	if s := l.find(id); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		l.detach(s)
	}
}

func (l *Link) find(id string) *network {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.networks[id]
}

func (l *Link) detach(s *network) {
	if s.closed {
		return
	}
	s.closed = true
	if s.servedBy != nil {
		_ = s.servedBy.call(job.FilterOrder{Op: job.FilterDetach, Destination: job.Destination{Network: s.id}}) // fails only if the filter is gone
	}
	s.sockets.Close()
	_ = s.names.Close()
	for _, listener := range s.loopback {
		_ = listener.Close()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.networks, s.id)
}

func (l *Link) configure(s *network, config job.Network) error {
	unchanged := s.servedBy != nil && s.servedBy == l.current() && bytes.Equal(s.config.Rules, config.Rules)
	s.config = config
	opened, portErr := s.openLoopback()
	if unchanged && len(opened) == 0 {
		return portErr
	}
	if err := l.withFilter(func(f *process) error { return s.push(f, opened) }); err != nil {
		return err
	}
	return portErr
}

func (s *network) open() (err error) {
	if s.sockets, err = s.namespace.FilterSockets(); err != nil {
		return err
	}
	s.names, err = wire.Buffer()
	return err
}

// openLoopback makes the listeners match the rules, and returns the new ones' ports.
func (s *network) openLoopback() (opened []uint16, failed error) {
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
				Next("Take back those that are not needed with: agentuser revoke %s localhost:PORT", s.project)
		}
		listener, err := s.namespace.Listen(port)
		if err != nil {
			failed = hint.Errorf("%w: localhost:%d inside the sandbox: %w", ErrPortBusy, port, err).
				Next("Stop what listens on that port in the sandbox, then run: agentuser allow %s localhost:%d", s.project, port)
			continue
		}
		s.loopback[port] = listener
		opened = append(opened, port)
	}
	return opened, failed
}

// push brings f up to date. opened are the listeners that no filter has yet.
func (s *network) push(f *process, opened []uint16) error {
	if s.servedBy == f {
		if err := f.call(job.FilterOrder{Op: job.FilterUpdate, Destination: job.Destination{Network: s.id}, Rules: s.config.Rules}); err != nil {
			return err
		}
	} else {
		attach := job.FilterOrder{Op: job.FilterAttach, Destination: job.Destination{Network: s.id}, IPv6: s.namespace.IPv6(), Rules: s.config.Rules}
		if err := f.call(attach, s.sockets.TCP, s.sockets.DNS, s.sockets.DNSStream, s.names); err != nil {
			return err
		}
		s.servedBy, opened = f, nil
		for port := range s.loopback {
			opened = append(opened, port)
		}
	}
	for _, port := range opened {
		listen := job.FilterOrder{Op: job.FilterListen, Destination: job.Destination{Network: s.id, Host: "localhost", Port: port}}
		if err := f.call(listen, s.loopback[port]); err != nil {
			return err
		}
	}
	return nil
}

func (s *network) reattach(f *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.servedBy == f {
		return
	}
	if err := s.push(f, nil); err != nil && !errors.Is(err, errEnded) {
		slog.Error("a network has no network under the new filter", "network", s.id, "error", err)
	}
}
