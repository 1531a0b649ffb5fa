package sshgate

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// quietTime is how long no global request must have been handled for none to be waiting.
const quietTime = 100 * time.Millisecond

// promise finds out whether a client has sent no-more-sessions.
type promise struct {
	once     sync.Once
	listened atomic.Int64 // counts the starts and the ends of tcpip-forward requests
}

type connectionKey struct{}

// IsSole takes the context of Account.Start. It reports whether the client has promised to
// start no other session on its connection, as OpenSSH's does unless it is a ControlMaster.
//
// It may wait a moment. A client makes its promise before it asks for a command, but
// global requests are handled in order and apart, so it can be stuck behind slow ones.
func IsSole(ctx context.Context) bool {
	c, ok := ctx.Value(connectionKey{}).(*connection)
	if !ok {
		return false
	}
	c.promise.once.Do(func() {
		for last, since := int64(0), time.Now(); !c.plain.Load() && time.Since(since) < quietTime; time.Sleep(time.Millisecond) {
			if count := c.promise.listened.Load(); count != last || count%2 == 1 {
				last, since = count, time.Now()
			}
		}
	})
	return c.plain.Load()
}
