// Package egress is the network filter: the unprivileged process that answers
// sandboxes' DNS and relays the connections that their rules allow.
//
// A connection's way through the package:
//
//	space.go       is accepted, within its project's bounds
//	connection.go  gets its name back from its stand-in address, and is judged
//	ask.go         waits for the owner, if the mode is ask
//	dial.go        is resolved, has its real address judged, and is dialled
//	relay.go       is copied, while package sniff checks each host that it names
//	refusal.go     or is told why not
//
// Package netrule makes the verdicts, and package link is the monitor's side.
package egress

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"agentuser/internal/root/link"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
	"agentuser/internal/worker/inject"
)

const (
	// MaxConnections is how many connections one project, with its drafts, may have open.
	MaxConnections = 1024
	// descriptorShares keeps one project from using up a low limit on
	// descriptors: a connection holds two, and up to five while it dials.
	descriptorShares = 16

	maxRequest = 64 << 20
)

// filter is the state of the process.
type filter struct {
	monitor     *wire.Conn
	connections int // for each project
	buffers     *buffers

	mu       sync.Mutex
	spaces   map[string]*space
	projects map[string]*project
}

// project is what the spaces of one project share, so that none of them can
// take another project's part.
type project struct {
	name     string
	spaces   int           // guarded by filter.mu
	slots    chan struct{} // one for each open connection
	pipes    chan struct{} // one for each pipe in use
	injector *inject.Injector

	// reporting lets one report of the project's wait for the monitor at a
	// time, so a flood delays other projects by at most one report.
	reporting sync.Mutex
}

// Main serves the monitor at the other end of conn. When that ends, it closes
// every connection and returns.
func Main(conn *wire.Conn) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return os.NewSyscallError("getrlimit", err)
	}
	f := &filter{
		monitor:     conn,
		connections: int(min(MaxConnections, limit.Cur/descriptorShares)),
		buffers:     &buffers{},
		spaces:      map[string]*space{},
		projects:    map[string]*project{},
	}
	conn.SetLimit(maxRequest)
	var handling sync.WaitGroup
	defer func() {
		_ = conn.Close()
		handling.Wait()
		for _, s := range f.spaces {
			f.detach(s)
		}
		f.buffers.close()
	}()
	for {
		var request link.Request
		files, err := conn.ReceiveFiles(&request)
		if errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read from the monitor: %w", err)
		}
		// This loop never waits to write, so the two processes cannot wait for
		// each other. The monitor sends a space's changes one at a time.
		handling.Go(func() {
			err := f.handle(request, files)
			if request.Seq != 0 {
				f.send(link.Report{Seq: request.Seq, Failure: hint.Pack(err)})
			}
		})
	}
}

// handle takes over files.
func (f *filter) handle(request link.Request, files []*os.File) error {
	if request.Op == link.OpAttach && len(files) == 4 && request.Config != nil {
		defer wire.CloseAll(files[:3])
		return f.attach(request, files[0], files[1], files[2], files[3])
	}
	defer wire.CloseAll(files)
	f.mu.Lock()
	s := f.spaces[request.Space]
	f.mu.Unlock()
	switch {
	case request.Op == link.OpSync:
	case s == nil:
		return fmt.Errorf("the network filter has no space %q", request.Space)
	case request.Op == link.OpUpdate && request.Config != nil:
		return s.update(*request.Config)
	case request.Op == link.OpListen && len(files) == 1:
		return s.listen(request.Dest, files[0])
	case request.Op == link.OpAnswer:
		s.answer(request.Dest, request.Reason)
	case request.Op == link.OpDetach:
		f.detach(s)
	default:
		return fmt.Errorf("the network filter does not understand the request %q", request.Op)
	}
	return nil
}

func (f *filter) attach(request link.Request, tcp, dns, dnsStream, names *os.File) error {
	f.mu.Lock()
	p := f.projects[request.Project]
	if p == nil {
		p = &project{
			name: request.Project, injector: inject.New(nil),
			slots: make(chan struct{}, f.connections), pipes: make(chan struct{}, pipesPerProject),
		}
		f.projects[p.name] = p
	}
	p.spaces++
	s := newSpace(f, p, request.Space, names)
	f.spaces[s.id] = s
	f.mu.Unlock()

	err := s.update(*request.Config)
	if err == nil {
		err = s.start(tcp, dns, dnsStream, request.IPv6)
	}
	if err != nil {
		f.detach(s)
	}
	return err
}

func (f *filter) detach(s *space) {
	s.close()
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.spaces, s.id)
	if s.project.spaces--; s.project.spaces == 0 {
		delete(f.projects, s.project.name)
	}
}

// send waits until the monitor can take the report, so that none is dropped. If
// it cannot be written the filter ends, as it must not relay what is not logged.
func (f *filter) send(report link.Report) {
	if err := f.monitor.Send(report); err != nil {
		_ = f.monitor.Close()
	}
}
