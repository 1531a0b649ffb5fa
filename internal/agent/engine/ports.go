package engine

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"sync"
	"time"

	"agentuser/internal/sys/sockdiag"
)

const (
	// maxMirrors is how many ports may be mirrored, in both directions together.
	maxMirrors = 2048
	// pollTime is how long a port goes unnoticed while no client talks to the daemon. The kernel announces none.
	pollTime = 200 * time.Millisecond
)

// port is one of TCP or of UDP.
type port struct {
	udp    bool
	number uint16
}

// side is one of the two networks.
type side struct {
	network
	diag *sockdiag.Conn
	// mirrors are this process's sockets here, each of which leads to a server on the other side.
	mirrors map[port]mirror
}

type mirror struct {
	io.Closer
	server netip.Addr
}

// ports makes the two networks seem one: a port on which a server listens in either is taken in the other, and leads there.
type ports struct {
	networks *networks

	mu              sync.Mutex
	sandbox, engine side
}

func newPorts(n *networks) (*ports, error) {
	p := &ports{networks: n, sandbox: side{network: n.sandbox}, engine: side{network: n.engine}}
	for _, s := range []*side{&p.sandbox, &p.engine} {
		s.mirrors = map[port]mirror{}
		if err := s.do(func() (err error) { s.diag, err = sockdiag.Open(); return err }); err != nil {
			return nil, err
		}
	}
	return p, p.update() // before the daemon restarts any container
}

// refresh is update for those who can only try again. That newPorts has succeeded shows that it can work.
func (p *ports) refresh() { _ = p.update() }

// follow keeps the mirrors up to date until ctx ends.
func (p *ports) follow(ctx context.Context) {
	for ctx.Err() == nil {
		time.Sleep(pollTime)
		p.refresh()
	}
}

// update returns when the mirrors are as the servers were at some time during the call.
func (p *ports) update() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	inSandbox, sandboxErr := p.sandbox.servers()
	inEngine, engineErr := p.engine.servers()
	if err := errors.Join(sandboxErr, engineErr); err != nil {
		return err
	}
	p.mirror(&p.sandbox, inSandbox, &p.engine, inEngine)
	p.mirror(&p.engine, inEngine, &p.sandbox, inSandbox)
	return nil
}

// mirror offers here the servers that are there, except where here has its own.
func (p *ports) mirror(here *side, own map[port]netip.Addr, there *side, servers map[port]netip.Addr) {
	for at, m := range here.mirrors {
		if servers[at] != m.server {
			_ = m.Close()
			delete(here.mirrors, at)
		}
	}
	for at, server := range servers {
		if own[at].IsValid() || here.mirrors[at].Closer != nil || len(here.mirrors)+len(there.mirrors) >= maxMirrors {
			continue
		}
		everywhere, to := netip.AddrPortFrom(netip.IPv4Unspecified(), at.number), netip.AddrPortFrom(server, at.number)
		var socket io.Closer
		var err error
		if at.udp {
			socket, err = p.networks.forwardDatagrams(here.network, everywhere, there.network, to, anyAnswers)
		} else {
			socket, err = p.networks.forwardStreams(here.network, everywhere, there.network, always(to))
		}
		if err == nil { // or else something has the port for now, and the next update tries again
			here.mirrors[at] = mirror{socket, server}
		}
	}
}

// servers returns an address for each port that has a server. It leaves out the mirrors, and what listens on a bridge alone.
func (s *side) servers() (map[port]netip.Addr, error) {
	found := map[port]netip.Addr{}
	note := func(udp bool) func(netip.AddrPort, uint32) {
		return func(bound netip.AddrPort, _ uint32) {
			at, address := port{udp, bound.Port()}, reachable(bound.Addr())
			if at.number <= outboundPort || at.number == resolverPort || !address.IsValid() || s.mirrors[at].Closer != nil {
				return
			}
			if other, has := found[at]; !has || address.Less(other) { // IPv4 comes first
				found[at] = address
			}
		}
	}
	if err := s.diag.Listeners(note(false)); err != nil {
		return nil, err
	}
	_ = s.diag.Receivers(note(true)) // a kernel may lack udp_diag, and TCP works all the same
	return found, nil
}

// reachable returns the address at which to reach a socket that is bound to this one, or none.
func reachable(bound netip.Addr) netip.Addr {
	switch {
	case bound == netip.IPv4Unspecified():
		return localhost()
	case bound == netip.IPv6Unspecified():
		return netip.IPv6Loopback()
	case bound.IsLoopback(), bound == ownAddress():
		return bound
	}
	return netip.Addr{}
}
