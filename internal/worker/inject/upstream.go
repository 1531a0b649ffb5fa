package inject

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"
)

// firstRequestTime is how long the first connection is kept for a request.
// Nothing reads it meanwhile, so nothing would notice the server closing it.
const firstRequestTime = 2 * time.Second

// upstream makes verified connections to the real server for one client.
type upstream struct {
	life   context.Context // every connection is closed when it ends
	dial   func(context.Context) (net.Conn, error)
	config *tls.Config

	first     atomic.Pointer[tls.Conn] // until the transport takes it
	expiry    *time.Timer              // of first
	failure   error                    // of the first attempt
	transport *http.Transport
}

// open makes the first connection, and returns the protocol to speak with the
// client. After a failure the client is still served, to be told the reason.
func (u *upstream) open(ctx context.Context, offered []string) []string {
	u.config.NextProtos = slices.DeleteFunc(slices.Clone(offered), func(p string) bool { return p != "h2" && p != "http/1.1" })
	u.transport = &http.Transport{
		DialTLSContext:         u.take,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true, // Accept-Encoding is the client's business
		MaxConnsPerHost:        4,
		MaxResponseHeaderBytes: 4 * maxHeaderBytes,
		IdleConnTimeout:        idleTimeout,
		HTTP2:                  http2Config(),
	}
	conn, err := u.connect(ctx)
	if err != nil {
		u.failure = err
		return u.config.NextProtos
	}
	u.first.Store(conn)
	u.expiry = time.AfterFunc(firstRequestTime, func() {
		if unused := u.first.Swap(nil); unused != nil {
			_ = unused.Close()
		}
	})
	if conn.ConnectionState().NegotiatedProtocol == "h2" {
		return []string{"h2"}
	}
	u.config = u.config.Clone()
	u.config.NextProtos = []string{"http/1.1"}
	if slices.Contains(offered, "http/1.1") {
		return u.config.NextProtos
	}
	return nil
}

func (u *upstream) take(ctx context.Context, _, _ string) (net.Conn, error) {
	if conn := u.first.Swap(nil); conn != nil {
		return conn, nil
	}
	conn, err := u.connect(ctx)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (u *upstream) connect(ctx context.Context) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(u.life, cancel)()
	raw, err := u.dial(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w", u.config.ServerName, err)
	}
	conn := tls.Client(&boundConn{Conn: raw, release: context.AfterFunc(u.life, func() { _ = raw.Close() })}, u.config)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("cannot trust %s: %w", u.config.ServerName, err)
	}
	return conn, nil
}

func (u *upstream) close() {
	if u.expiry != nil {
		u.expiry.Stop()
	}
	if u.transport != nil {
		u.transport.CloseIdleConnections()
	}
}

// boundConn is a connection that something else is waiting to close.
type boundConn struct {
	net.Conn
	release func() bool
}

func (c *boundConn) Close() error {
	c.release()
	return c.Conn.Close()
}

func http2Config() *http.HTTP2Config {
	return &http.HTTP2Config{
		MaxConcurrentStreams:          100,
		MaxReadFrameSize:              64 << 10,
		MaxReceiveBufferPerStream:     streamWindow,
		MaxReceiveBufferPerConnection: connectionWindow,
	}
}
