package egress

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"

	"agentuser/internal/model/netreason"
	"agentuser/internal/model/netrule"
	"agentuser/internal/worker/egress/sniff"
	"agentuser/internal/worker/inject"
)

// serveSecretHost hands a TLS connection to package inject, which ends it and
// puts the secret in. Anything else is relayed as to any host, without the secret.
func (c *connection) serveSecretHost(verdict netrule.Verdict) {
	var hello bytes.Buffer
	stream := &sniff.Stream{From: c.reader, To: &hello, Port: c.dest.Port, Check: c.checkServerName}
	if isTLS, err := stream.StartsTLS(); err != nil {
		return
	} else if !isTLS {
		c.serveAsIs(verdict)
		return
	}
	if err := c.asRefusal(stream.Forward()); err != nil {
		if refused, ok := errors.AsType[*refusal](err); ok {
			c.tell(sniff.TLS, refused)
		}
		return
	}
	err := c.network.filter.injector.Serve(c.ctx, inject.Conn{
		Client: replayed{Conn: c.client, reader: io.MultiReader(&hello, c.reader)},
		Host:   c.dest.Host,
		Port:   c.dest.Port,
		Dial:   func(ctx context.Context) (net.Conn, error) { return c.connect(ctx, verdict) },
		CheckHost: func(authority string) error {
			return c.asRefusal((&sniff.Stream{Check: c.checkHTTPHost}).CheckAuthority(authority))
		},
		Refused: c.logRefusedRequest,
	})
	if _, logged := errors.AsType[*refusal](err); err == nil || logged || c.ctx.Err() != nil {
		return
	}
	reason := netreason.Unreachable
	if errors.Is(err, inject.ErrBusy) {
		reason = netreason.OverLimit
	}
	c.network.log(outcome{Dest: c.dest, Verdict: netrule.Verdict{Reason: reason}, Detail: err.Error()})
}

func (c *connection) logRefusedRequest(status int, detail string) {
	reason := netreason.UnsafeRequest
	if status == http.StatusServiceUnavailable {
		reason = netreason.OverLimit
	}
	c.network.log(outcome{Dest: c.dest, Verdict: netrule.Verdict{Reason: reason}, Detail: detail, Request: true})
}

// replayed is a connection whose first bytes have been read already.
type replayed struct {
	net.Conn
	reader io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.reader.Read(p) }
