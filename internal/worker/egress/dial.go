package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"

	"agentuser/internal/model/netreason"
	"agentuser/internal/model/netrule"
)

const dialTimeout = 30 * time.Second

// connect dials the connection's destination, which verdict allowed, and logs
// the outcome. Its error is a *refusal.
func (c *connection) connect(ctx context.Context, verdict netrule.Verdict) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	decision := outcome{Dest: c.dest, Verdict: verdict}
	server, proxied, err := c.dial(ctx)
	if refused, ok := errors.AsType[*refusal](err); ok {
		return nil, c.refuse(refused.outcome)
	} else if err != nil {
		decision.Verdict, decision.Detail = netrule.Verdict{Reason: netreason.Unreachable}, describe(err)
		return nil, c.refuse(decision)
	}
	if remote, ok := server.RemoteAddr().(*net.TCPAddr); ok && !proxied {
		decision.Address = remote.AddrPort().Addr().Unmap().WithZone("")
	} else {
		decision.Detail = "through the upstream proxy"
	}
	c.network.log(decision)
	return c.track(server), nil
}

func (c *connection) dial(ctx context.Context) (server net.Conn, proxied bool, err error) {
	if c.dest.Host == netrule.Localhost {
		// The service may listen on either, whatever /etc/hosts says.
		if server, err = c.dialDirect(ctx, "127.0.0.1"); err != nil {
			if server, err6 := c.dialDirect(ctx, "::1"); err6 == nil {
				return server, false, nil
			}
		}
		return server, false, err
	}
	c.network.mu.Lock()
	settings := c.network.proxy
	c.network.mu.Unlock()
	proxy, err := settings.For(c.dest)
	if err != nil {
		return nil, false, err
	}
	if proxy != nil {
		if inside, err := c.checkBeforeProxy(ctx); err != nil {
			return nil, false, err
		} else if !inside {
			server, err = dialProxy(ctx, proxy, c.dest)
			return server, true, err
		}
	}
	server, err = c.dialHost(ctx)
	return server, false, err
}

// dialHost dials the address at which the host has just answered. If there is none, or it fails, it looks the host up.
func (c *connection) dialHost(ctx context.Context) (net.Conn, error) {
	if address, known := c.network.recent.address(c.dest); known {
		brief, cancel := context.WithTimeout(ctx, recentTime)
		defer cancel()
		if server, err := c.dialDirect(brief, address.String()); err == nil {
			return server, nil
		}
	}
	server, err := c.dialDirect(ctx, c.dest.Host)
	if err == nil {
		c.network.recent.remember(c.dest, addressOf(server.RemoteAddr()).Addr().Unmap())
	}
	return server, err
}

// dialDirect checks each address between socket and connect, so the one that
// was checked is the one that is dialled, however the name resolves next time.
func (c *connection) dialDirect(ctx context.Context, host string) (net.Conn, error) {
	dialer := net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		parsed, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return c.checkAddress(netip.AddrPortFrom(parsed.Addr().Unmap().WithZone(""), parsed.Port()))
	}}
	return dialer.DialContext(ctx, "tcp", netrule.Dest{Host: host, Port: c.dest.Port}.String())
}

// describe says why a dial failed, without the addresses of the machine's own
// resolver or proxy: the text reaches the sandbox.
func describe(err error) string {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		if dns.IsNotFound {
			return "no such host"
		}
		return "the lookup failed"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err.Error()
	}
	return err.Error()
}
