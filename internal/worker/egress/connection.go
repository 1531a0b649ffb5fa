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
	servers servers

	ctx    context.Context // ends when the connection is cut, or over
	cancel context.CancelFunc

	// What the connection was allowed, so that new rules can be held against
	// it. Guarded by network.mu.
	hosts     map[string]permit       // dest.Host and those that it named since
	addresses map[netip.AddrPort]bool // true for the machine's own
	nameless  bool                    // it sent TLS without a server name
	unchecked bool                    // it carries HTTP, or TLS for HTTP, that is not opened
}

// extent is how much a connection may send to a host.
type extent bool

const (
	someRequests extent = false // those within the host's netrule.Access
	anything     extent = true
)

func (e extent) decide(rules netrule.Set, dest netrule.Dest) netrule.Verdict {
	if e == anything {
		return rules.DecideFull(dest)
	}
	return rules.Decide(dest)
}

// permit is what a connection was allowed of one host, and why.
type permit struct {
	reason netreason.Reason
	extent extent
}

func (s *network) acceptRedirected(client *net.TCPConn) {
	original, err := nat.OriginalDestination(client)
	local, _ := client.LocalAddr().(*net.TCPAddr)
	if err != nil || original.Addr() == local.AddrPort().Addr().Unmap() {
		s.admit(client, func() { s.tellStatus(client) }) // aimed at the listener itself
		return
	}
	s.acceptAddress(original, client)
}

func (s *network) acceptFor(dest netrule.Dest, client *net.TCPConn) {
	admitted := s.tryAdmit(client, func() {
		c := &connection{
			network: s, dest: dest, client: client, reader: bufio.NewReader(client),
			hosts: map[string]permit{}, addresses: map[netip.AddrPort]bool{},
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
		reset(client)
	}
}

func (c *connection) serve() {
	verdict, _ := c.judge(c.dest.Host, someRequests)
	if !verdict.Allowed() {
		c.turnAway(c.refuse(outcome{Dest: c.dest, Verdict: verdict}))
		return
	}
	if c.mayOpen() {
		c.serveByOpening(verdict)
		return
	}
	c.serveAsIs(verdict, nil)
}

// serveAsIs relays the connection's bytes, to server if that has been dialled already.
func (c *connection) serveAsIs(verdict netrule.Verdict, server net.Conn) {
	if full, _ := c.judge(c.dest.Host, anything); !full.Allowed() {
		c.turnAway(c.refuse(outcome{Dest: c.dest, Verdict: full, Detail: "a connection that is not HTTP"}))
		return
	}
	if server == nil {
		// The dial cannot wait for the client's first bytes: in SMTP or MySQL the server speaks first.
		var err error
		if server, err = c.connect(c.ctx, verdict); err != nil {
			c.turnAway(err)
			return
		}
		defer closeWith(c.ctx, server)()
	}
	c.relay(server)
}

// judge decides on the connection's own host or one that it names, and asks the
// owner if it must. isNew is false if the connection was allowed that host before.
func (c *connection) judge(host string, wanted extent) (verdict netrule.Verdict, isNew bool) {
	s, dest := c.network, netrule.Dest{Host: host, Port: c.dest.Port}
	s.mu.Lock()
	defer s.mu.Unlock()
	held, known := c.hosts[host]
	if known && (held.extent == anything || wanted == someRequests) {
		return netrule.Verdict{Reason: held.reason}, false
	} else if !known && len(c.hosts) >= maxHosts {
		return netrule.Verdict{Reason: netreason.OverLimit}, true
	}
	verdict = wanted.decide(s.rules, dest)
	if verdict.Reason == netreason.NeedsAnswer {
		answer := s.await(c.ctx, dest)
		// The rules may have changed meanwhile, and they outrank the answer.
		if verdict = wanted.decide(s.rules, dest); verdict.Reason == netreason.NeedsAnswer {
			verdict.Reason, wanted = answer, anything
		}
	}
	if verdict.Allowed() {
		verdict.Grant = netrule.Rule{}
		c.hosts[host] = permit{verdict.Reason, wanted || c.hosts[host].extent} // another request may have got more meanwhile
	}
	return verdict, !known
}

// meant returns the name for a stand-in address, and any other host as it is. A
// program that looked a name up itself may put the answer in its request.
func (c *connection) meant(host string) string {
	if addr, err := netip.ParseAddr(host); err == nil {
		if name, _ := c.network.table.Name(addr); name != "" {
			return name
		}
	}
	return host
}

// checkNamed approves a canonical host that the client names in TLS or HTTP.
func (c *connection) checkNamed(host string, wanted extent) error {
	host = c.meant(host)
	verdict, isNew := c.judge(host, wanted)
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
func (c *connection) checkServerName(host string, wanted extent) error {
	if host != "" {
		return c.checkNamed(host, wanted)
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
	own, err := c.network.filter.routes.isOwn(address.Addr())
	if err != nil {
		return err
	}
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if verdict := c.network.rules.DecideAddressOf(c.dest, address, own); !verdict.Allowed() {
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
	for host, held := range c.hosts {
		dest := netrule.Dest{Host: host, Port: c.dest.Port}
		verdict := held.extent.decide(rules, dest)
		allowed = allowed && (verdict.Allowed() || verdict.Reason == netreason.NeedsAnswer && held.reason == netreason.Approved)
		allowed = allowed && (!c.unchecked || !c.network.checksWeb(dest))
		if verdict.Allowed() {
			c.hosts[host] = permit{verdict.Reason, held.extent} // it rests on the rules from now on, not on an answer
		}
	}
	for address, own := range c.addresses {
		allowed = allowed && rules.DecideAddressOf(c.dest, address, own).Allowed()
	}
	if !allowed && c.ctx.Err() == nil {
		c.network.log(outcome{Dest: c.dest, Verdict: netrule.Verdict{Reason: netreason.Revoked}})
		reset(c.client)
		c.cancel()
	}
}
