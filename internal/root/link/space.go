package link

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/netrule"
	"agentuser/internal/root/netns"
	"agentuser/internal/sys/hint"
)

// MaxLoopbackPorts is how many ports of the machine's loopback one space may be granted.
const MaxLoopbackPorts = 64

// ErrPortBusy reports a localhost grant that could not be opened. All the rest
// of the configuration is in force, and the next Update tries again.
var ErrPortBusy = errors.New("a granted localhost port cannot be opened")

// space is what a filter needs in order to serve one network namespace.
type space struct {
	id, project string
	namespace   *netns.Namespace

	mu       sync.Mutex // held for the whole of a call to the filter
	closed   bool
	config   Config
	sockets  netns.FilterSockets
	names    *os.File // the filter's memory across restarts; never read here
	loopback map[uint16]*os.File
	servedBy *filter
}

// Attach starts to filter a namespace, which must stay open until Detach.
// Spaces with the same project share that project's bounds. After any error
// but ErrPortBusy, the space is not attached.
func (l *Link) Attach(id, project string, namespace *netns.Namespace, config Config) error {
	s := &space{id: id, project: project, namespace: namespace, loopback: map[uint16]*os.File{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	l.mu.Lock()
	_, taken := l.spaces[id]
	if !taken {
		l.spaces[id] = s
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

// Update replaces a space's configuration. When it returns, the new one is in
// force and every connection that it does not allow has been cut.
func (l *Link) Update(id string, config Config) error {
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

// Detach closes a space's connections and sockets. When it returns, all the
// space's decisions have been delivered.
func (l *Link) Detach(id string) {
	if s := l.find(id); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		l.detach(s)
	}
}

func (l *Link) find(id string) *space {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.spaces[id]
}

func (l *Link) detach(s *space) {
	if s.closed {
		return
	}
	s.closed = true
	if s.servedBy != nil {
		_ = s.servedBy.call(Request{Op: OpDetach, Space: s.id}) // fails only if the filter is gone
	}
	s.sockets.Close()
	_ = s.names.Close()
	for _, listener := range s.loopback {
		_ = listener.Close()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.spaces, s.id)
}

func (l *Link) configure(s *space, config Config) error {
	config.Rules.Secret = nil
	for _, host := range config.Keyring.Hosts() {
		rule, err := netrule.Parse(host)
		if err != nil {
			return fmt.Errorf("a secret's host: %w", err)
		}
		config.Rules.Secret = append(config.Rules.Secret, rule)
	}
	s.config = config
	opened, portErr := s.openLoopback()
	if err := l.withFilter(func(f *filter) error { return s.push(f, opened) }); err != nil {
		return err
	}
	return portErr
}

func (s *space) open() (err error) {
	if s.sockets, err = s.namespace.FilterSockets(); err != nil {
		return err
	}
	fd, err := unix.MemfdCreate("agentuser-names", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	s.names = os.NewFile(uintptr(fd), "names")
	return nil
}

// openLoopback makes the listeners match the rules, and returns the new ones' ports.
func (s *space) openLoopback() (opened []uint16, failed error) {
	ports := s.config.Rules.LoopbackPorts()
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
func (s *space) push(f *filter, opened []uint16) error {
	if s.servedBy == f {
		if err := f.call(Request{Op: OpUpdate, Space: s.id, Config: &s.config}); err != nil {
			return err
		}
	} else {
		attach := Request{Op: OpAttach, Space: s.id, Project: s.project, IPv6: s.namespace.IPv6(), Config: &s.config}
		if err := f.call(attach, s.sockets.TCP, s.sockets.DNS, s.sockets.DNSStream, s.names); err != nil {
			return err
		}
		s.servedBy, opened = f, nil
		for port := range s.loopback {
			opened = append(opened, port)
		}
	}
	for _, port := range opened {
		listen := Request{Op: OpListen, Space: s.id, Dest: netrule.Dest{Host: netrule.Localhost, Port: port}}
		if err := f.call(listen, s.loopback[port]); err != nil {
			return err
		}
	}
	return nil
}

func (s *space) reattach(f *filter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.servedBy == f {
		return
	}
	if err := s.push(f, nil); err != nil && !errors.Is(err, errEnded) {
		slog.Error("a space has no network under the new filter", "space", s.id, "error", err)
	}
}
