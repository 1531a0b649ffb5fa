package egress

import (
	"bufio"
	"context"
	"net"
	"net/netip"

	"agentuser/internal/model/netreason"
	"agentuser/internal/model/netrule"
	"agentuser/internal/sys/nat"
)

// maxHosts bounds the hosts that one connection may name, and so what is kept about it.
const maxHosts = 32

// connection is one TCP connection from a sandbox.
type connection struct {
	network *network
	dest    netrule.Dest
	client  *net.TCPConn
	reader  *bufio.Reader // of client

	ctx    context.Context // ends when the connection is cut, or over
	cancel context.CancelFunc

	// What the connection was allowed, so that new rules can be held against
	// it. Guarded by network.mu.
	hosts     map[string]netreason.Reason // dest.Host and those that it named since
	addresses map[netip.AddrPort]bool     // true for the machine's own
	nameless  bool                        // it sent TLS without a server name
}

func (s *network) acceptRedirected(client *net.TCPConn) {
	original, err := nat.OriginalDestination(client)
	local, _ := client.LocalAddr().(*net.TCPAddr)
	if err != nil || original.Addr() == local.AddrPort().Addr().Unmap() {
		s.admit(client, func() { s.tellStatus(client) }) // aimed at the listener itself
		return
	}
	dest := netrule.Dest{Host: original.Addr().String(), Port: original.Port()}
	name, isStandIn := s.table.Name(original.Addr())
	if isStandIn && name == "" {
		s.log(outcome{Dest: dest, Verdict: netrule.Verdict{Reason: netreason.StaleAddress}})
		reset(client)
		return
	} else if isStandIn {
		dest.Host = name
	}
	s.acceptFor(dest, client)
}

func (s *network) acceptFor(dest netrule.Dest, client *net.TCPConn) {
	admitted := s.admit(client, func() {
		c := &connection{
			network: s, dest: dest, client: client, reader: bufio.NewReader(client),
			hosts: map[string]netreason.Reason{}, addresses: map[netip.AddrPort]bool{},
		}
		c.ctx, c.cancel = context.WithCancel(s.ctx)
		defer c.cancel()
		s.mu.Lock()
		s.connections[c] = struct{}{}
		s.mu.Unlock()
		c.serve()
		s.mu.Lock()
		delete(s.connections, c)
		s.mu.Unlock()
	})
	if !admitted {
		s.log(outcome{Dest: dest, Verdict: netrule.Verdict{Reason: netreason.OverLimit}, Detail: "too many open connections"})
	}
}

func (c *connection) serve() {
	verdict, _ := c.judge(c.dest.Host)
	if !verdict.Allowed() {
		c.turnAway(c.refuse(outcome{Dest: c.dest, Verdict: verdict}))
		return
	}
	if c.network.filter.injector.Covers(c.dest.Host, c.dest.Port) {
		c.serveSecretHost(verdict)
		return
	}
	c.serveAsIs(verdict)
}

func (c *connection) serveAsIs(verdict netrule.Verdict) {
	// The dial cannot wait for the client's first bytes: in SMTP or MySQL the server speaks first.
	server, err := c.connect(c.ctx, verdict)
	if err != nil {
		c.turnAway(err)
		return
	}
	defer closeWith(c.ctx, server)()
	c.relay(server)
}

// judge decides on the connection's own host or one that it names, and asks the
// owner if it must. isNew is false if the connection was allowed that host before.
func (c *connection) judge(host string) (verdict netrule.Verdict, isNew bool) {
	s, dest := c.network, netrule.Dest{Host: host, Port: c.dest.Port}
	s.mu.Lock()
	defer s.mu.Unlock()
	if reason, known := c.hosts[host]; known {
		return netrule.Verdict{Reason: reason}, false
	} else if len(c.hosts) >= maxHosts {
		return netrule.Verdict{Reason: netreason.OverLimit}, true
	}
	verdict = s.rules.Decide(dest)
	if verdict.Reason == netreason.NeedsAnswer {
		answer := s.await(c.ctx, dest)
		// The rules may have changed meanwhile, and they outrank the answer.
		if verdict = s.rules.Decide(dest); verdict.Reason == netreason.NeedsAnswer {
			verdict.Reason = answer
		}
	}
	if verdict.Allowed() {
		verdict.Grant = netrule.Rule{}
		c.hosts[host] = verdict.Reason
	}
	return verdict, true
}

// checkNamed approves a canonical host that the client names in TLS or HTTP.
func (c *connection) checkNamed(host string) error {
	if addr, err := netip.ParseAddr(host); err == nil {
		// A program that looked the name up itself may put the answer in its request.
		if name, _ := c.network.table.Name(addr); name != "" {
			host = name
		}
	}
	verdict, isNew := c.judge(host)
	decision := outcome{Dest: netrule.Dest{Host: host, Port: c.dest.Port}, Verdict: verdict, Detail: "named in a connection to " + c.dest.Host}
	if !verdict.Allowed() {
		return c.refuse(decision)
	}
	if isNew {
		c.network.log(decision)
	}
	return nil
}

// checkServerName approves a ClientHello's server name, which may be missing.
func (c *connection) checkServerName(host string) error {
	if host != "" {
		return c.checkNamed(host)
	}
	c.network.mu.Lock()
	allowed := c.network.rules.AllowsNameless(c.dest)
	c.nameless = allowed
	c.network.mu.Unlock()
	if !allowed {
		return c.refuse(outcome{Dest: c.dest, Verdict: netrule.Verdict{Reason: netreason.NoServerName}})
	}
	return nil
}

// checkAddress approves an address that is about to be dialled.
func (c *connection) checkAddress(address netip.AddrPort) error {
	own, err := isOwn(address.Addr())
	if err != nil {
		return err
	}
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if verdict := c.network.rules.DecideAddress(address, own); !verdict.Allowed() {
		return &refusal{project: c.network.project, outcome: outcome{Dest: c.dest, Verdict: verdict, Address: address.Addr()}}
	}
	c.addresses[address] = own
	return nil
}

// reconsider cuts the connection if the network's new rules refuse anything that
// it was allowed. The caller holds network.mu.
func (c *connection) reconsider() {
	rules := c.network.rules
	allowed := !c.nameless || rules.AllowsNameless(c.dest)
	for host, reason := range c.hosts {
		verdict := rules.Decide(netrule.Dest{Host: host, Port: c.dest.Port})
		allowed = allowed && (verdict.Allowed() || verdict.Reason == netreason.NeedsAnswer && reason == netreason.Approved)
		if verdict.Allowed() {
			c.hosts[host] = verdict.Reason // it rests on the rules from now on, not on an answer
		}
	}
	for address, own := range c.addresses {
		allowed = allowed && rules.DecideAddress(address, own).Allowed()
	}
	if !allowed && c.ctx.Err() == nil {
		c.network.log(outcome{Dest: c.dest, Verdict: netrule.Verdict{Reason: netreason.Revoked}})
		reset(c.client)
		c.cancel()
	}
}
