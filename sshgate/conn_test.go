package sshgate

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"

	"golang.org/x/crypto/ssh"
)

// opening is a request for a channel. Its refusal is sent when read yields.
type opening struct {
	ssh.NewChannel
	read chan struct{}
}

func (opening) ChannelType() string { return "any" }

func (o opening) Reject(ssh.RejectionReason, string) error {
	<-o.read
	return nil
}

// talkative is a connection that always has more to read.
type talkative struct{ net.Conn }

func (talkative) Read(p []byte) (int, error) { return len(p), nil }

func TestReadingPausesWhileTooManyRefusalsAreUnsent(t *testing.T) {
	for _, kind := range []string{"session", "direct-tcpip", "default"} {
		t.Run(kind, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				c := &connection{refusals: make(slots, maxRefusals)} // its pools have no room
				conn := clientConn{Conn: talkative{}, refusals: c.refusals, done: ctx.Done()}
				refused, reads := opening{read: make(chan struct{})}, make(chan error, 2)
				defer close(refused.read)
				askThenRead := func(channels int) {
					for range channels {
						go c.channelHandlers(ctx)[kind](nil, nil, refused, nil)
					}
					synctest.Wait()
					go func() {
						_, err := conn.Read(make([]byte, 1))
						reads <- err
					}()
					synctest.Wait()
					if len(reads) > 0 {
						t.Fatal("went on reading")
					}
				}

				askThenRead(maxRefusals)
				refused.read <- struct{}{}
				if err := <-reads; err != nil {
					t.Errorf("after a refusal was sent: %v", err)
				}
				askThenRead(1)
				cancel()
				if err := <-reads; !errors.Is(err, net.ErrClosed) {
					t.Errorf("after the connection ended: %v", err)
				}
			})
		})
	}
}

func TestHandlersThatBeginAfterTheEndDoNothing(t *testing.T) {
	// With no account, a handler that went on would panic.
	c := &connection{listening: map[endpoint][]net.Listener{}}
	c.stopListening()
	c.wait()
	c.handler(func(ssh.NewChannel) { t.Error("served a channel") })(nil, nil, opening{}, nil)
	payload := ssh.Marshal(struct {
		Host string
		Port uint32
	}{"localhost", 1})
	if c.listen(t.Context(), &ssh.Request{Payload: payload}) {
		t.Error("listened")
	}
}
