package sshgate

import (
	"net"
	"time"
)

// maxRefusals is how many refused channels may wait for the client to read
// their answers before the server stops reading from it.
const maxRefusals = 64

// clientConn is a connection as gliderlabs gets it.
type clientConn struct {
	net.Conn
	refusals slots // the connection's
	done     <-chan struct{}
}

// Read waits while maxRefusals answers are unsent. gliderlabs starts a goroutine
// for every channel that is asked for, so a client that kept asking and never
// read could otherwise use up the server's memory.
func (c clientConn) Read(p []byte) (int, error) {
	select {
	case c.refusals <- struct{}{}:
		c.refusals.release()
		return c.Conn.Read(p)
	case <-c.done:
		return 0, net.ErrClosed
	}
}

// SetDeadline does nothing. gliderlabs calls it before every read and write,
// which would clear a deadline that the caller of Serve has set.
func (clientConn) SetDeadline(time.Time) error { return nil }
