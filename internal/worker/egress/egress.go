// Package egress is the network filter: the unprivileged process that answers one
// project's DNS and relays the connections that its rules allow.
//
// A connection's way through the package:
//
//	network.go     is accepted, within its project's bounds
//	names.go       gets its name back from its stand-in address
//	connection.go  is judged
//	ask.go         waits for the owner, if the mode is ask
//	dial.go        is resolved (recent.go), has its real address judged (routes.go), and is dialled
//	relay.go       is copied, while package sniff checks each host that it names
//	open.go        or has its TLS and HTTP opened by package inject
//	refusal.go     or is told why not
//	status.go      and is remembered, for `agentuser status`
//	repeats.go     is reported to the keeper, for the log
//	traffic.go     has its bytes counted
//	spent.go       is ended, once one side is gone and the other holds on
//
// localhost.go gives the hints on connections that never reach the filter.
// Package netrule makes the verdicts, and package filter is the keeper's side.
package egress

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/netrule"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
	"agentuser/internal/worker/inject"
)

const (
	// MaxConnections is how many connections one project, with its drafts, may have open.
	MaxConnections = 1024
	// descriptorsEach is how many a connection holds while it dials; afterwards it holds two.
	descriptorsEach = 5
	// ownDescriptors are kept for all else, however low the limit on descriptors is.
	ownDescriptors = 256

	maxRequest = 64 << 20
)

// filter is the state of the process. The networks of its project's drafts share its bounds.
type filter struct {
	keeper   *wire.Conn
	buffers  *buffers
	routes   routes
	slots    chan struct{} // one for each open connection
	pipes    chan struct{} // one for each pipe in use
	injector *inject.Injector

	mu       sync.Mutex
	networks map[string]*network
}

// Handler must be given to child.Main.
func Handler() child.Handler {
	return job.Filter.Handler(func(call *child.Call, _ control.None) error {
		// Its goroutines mostly hand bytes to each other. Waking a second thread for
		// that costs a quarter more CPU time, which the agent's work then lacks.
		runtime.GOMAXPROCS(1)
		return Main(call.Parent)
	})
}

// Main serves the keeper at the other end of conn. When that ends, it closes
// every connection and returns.
func Main(conn *wire.Conn) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return os.NewSyscallError("getrlimit", err)
	}
	routes, err := openRoutes()
	if err != nil {
		return err
	}
	f := &filter{
		routes:   routes,
		keeper:   conn,
		buffers:  &buffers{},
		slots:    make(chan struct{}, min(MaxConnections, (max(limit.Cur, 2*ownDescriptors)-ownDescriptors)/descriptorsEach)),
		pipes:    make(chan struct{}, pipesPerProject),
		injector: inject.New(nil),
		networks: map[string]*network{},
	}
	conn.SetLimit(maxRequest)
	var handling sync.WaitGroup
	defer func() {
		_ = conn.Close()
		handling.Wait()
		for _, s := range f.networks {
			f.detach(s)
		}
		f.buffers.close()
		f.routes.close()
	}()
	for {
		var request job.FilterOrder
		files, err := conn.ReceiveFiles(&request)
		if errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read from the keeper: %w", err)
		}
		// This loop never waits to write, so the two processes cannot wait for
		// each other. The keeper sends a network's changes one at a time.
		handling.Go(func() {
			err := f.handle(request, files)
			if request.Seq != 0 {
				f.send(job.FilterReport{Seq: request.Seq, Failure: hint.Pack(err)})
			}
		})
	}
}

// handle takes over files.
func (f *filter) handle(request job.FilterOrder, files []*os.File) error {
	defer wire.CloseAll(files)
	f.mu.Lock()
	s := f.networks[request.Network]
	f.mu.Unlock()
	switch {
	case request.Op == job.FilterSync:
		for _, s := range f.allNetworks() {
			s.reportAll()
		}
	case request.Op == job.FilterServe && len(files) == job.FilterSockets+1+len(request.Ports):
		return f.serve(s, request, files)
	case s == nil:
		return fmt.Errorf("the network filter has no network %q", request.Network)
	case request.Op == job.FilterAnswer:
		s.answer(netrule.Dest{Host: request.Host, Port: request.Port}, request.Reason)
	case request.Op == job.FilterDetach:
		f.detach(s)
	default:
		return fmt.Errorf("the network filter does not understand the request %q", request.Op)
	}
	return nil
}

// serve is job.FilterServe. s is nil for a new network.
func (f *filter) serve(s *network, request job.FilterOrder, files []*os.File) (err error) {
	var config Config
	if err := json.Unmarshal(request.Rules, &config); err != nil {
		return err
	}
	const names = job.FilterSockets
	if s != nil {
		s.missedPorts.replies.Drain(s.noteReply) // those so far go by the old rules
		err = s.update(config)
	} else {
		s, files[names] = newNetwork(f, request.Network, config.Project, files[names]), nil
		err = f.attach(s, config, files, request.IPv6)
	}
	for i := 0; i < len(request.Ports) && err == nil; i++ {
		err = s.listen(request.Ports[i], files[names+1+i])
		s.missedPorts.forget(request.Ports[i])
	}
	return err
}

func (f *filter) attach(s *network, config Config, sockets []*os.File, ipv6 bool) error {
	err := s.update(config)
	if err == nil {
		err = s.watch(sockets)
	}
	if err != nil {
		s.close()
		return err
	}
	f.mu.Lock()
	f.networks[s.id] = s
	f.mu.Unlock()
	if err = s.start(sockets, ipv6); err != nil {
		f.detach(s)
	}
	return err
}

func (f *filter) allNetworks() []*network {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.networks))
}

func (f *filter) detach(s *network) {
	s.close()
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.networks, s.id)
}

// send waits until the keeper can take the report, so that none is dropped. If
// it cannot be written the filter ends, as it must not relay what is not logged.
func (f *filter) send(report job.FilterReport) {
	if err := f.keeper.Send(report); err != nil {
		_ = f.keeper.Close()
	}
}
