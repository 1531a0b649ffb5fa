package sshgate_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"agentuser/sshgate"
)

// The tests in this file cover what gliderlabs/ssh would get wrong by itself.
// Most run on pipes under synctest, where Wait returns once every goroutine is
// blocked. That lets them show that something has not happened.

// link is one call of Serve, and the client's end of its connection.
type link struct {
	server, remote net.Conn
	closed         chan struct{} // closes when the server closes its end
	closeOnce      sync.Once
	served         chan error
	writes         atomic.Int64 // the server's, one for each packet
	stalled        atomic.Bool  // the server's writes wait for resume
	reset          atomic.Bool  // the server's reads fail
	resume         func()
	resumed        chan struct{}
}

// serverEnd is the server's end of a link.
type serverEnd struct {
	net.Conn
	link *link
}

func (e serverEnd) Read(p []byte) (int, error) {
	n, err := e.Conn.Read(p)
	if e.link.reset.Load() {
		return 0, syscall.ECONNRESET
	}
	return n, err
}

func (e serverEnd) Write(p []byte) (int, error) {
	if e.link.stalled.Load() {
		<-e.link.resumed
	}
	e.link.writes.Add(1)
	return e.Conn.Write(p)
}

func (e serverEnd) Close() error {
	e.link.closeOnce.Do(func() { close(e.link.closed) })
	return e.Conn.Close()
}

func newLink(t *testing.T, door sshgate.Door) *link {
	// Both sides begin by writing, so a relay between two pipes holds their bytes.
	server, serverRelay := net.Pipe()
	remote, remoteRelay := net.Pipe()
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
		from.Close()
	}
	go relay(serverRelay, remoteRelay)
	go relay(remoteRelay, serverRelay)

	l := &link{server: server, remote: remote, closed: make(chan struct{}), served: make(chan error, 1), resumed: make(chan struct{})}
	l.resume = sync.OnceFunc(func() { close(l.resumed) })
	go func() { l.served <- sshgate.NewServer(newSigner()).Serve(t.Context(), serverEnd{server, l}, door) }()
	t.Cleanup(func() {
		l.resume()
		remote.Close()
	})
	return l
}

// login offers no key and no password.
func (l *link) login() (*ssh.Client, error) {
	conn, channels, requests, err := ssh.NewClientConn(l.remote, "", &ssh.ClientConfig{User: "u", HostKeyCallback: ssh.InsecureIgnoreHostKey()})
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(conn, channels, requests), nil
}

// slow is an account whose calls wait for proceed to close, whatever their
// context says. Only Listen succeeds.
type slow struct {
	proceed chan struct{}

	calls, listeners, accepts atomic.Int64 // listeners counts the open ones
}

func (*slow) Person() uint32 { return 0 }

func (s *slow) Start(context.Context, sshgate.Command) (sshgate.Process, error) {
	s.calls.Add(1)
	<-s.proceed
	return nil, errors.ErrUnsupported
}

func (s *slow) Dial(context.Context, string, uint16) (sshgate.Stream, error) {
	s.calls.Add(1)
	<-s.proceed
	return nil, errors.ErrUnsupported
}

func (s *slow) Listen(context.Context, string, uint16) ([]net.Listener, error) {
	s.calls.Add(1)
	<-s.proceed
	s.listeners.Add(1)
	return []net.Listener{&idleListener{account: s, closed: make(chan struct{})}}, nil
}

// idleListener never gets a connection.
type idleListener struct {
	account *slow
	closed  chan struct{}
}

func (*idleListener) Addr() net.Addr { return &net.TCPAddr{Port: 1} }

func (l *idleListener) Accept() (net.Conn, error) {
	l.account.accepts.Add(1)
	<-l.closed
	return nil, net.ErrClosed
}

func (l *idleListener) Close() error {
	l.account.listeners.Add(-1)
	close(l.closed)
	return nil
}

func listenOn(port uint32) []byte {
	return ssh.Marshal(struct {
		Host string
		Port uint32
	}{"localhost", port})
}

func TestAClientWithoutAKeyIsNotLetInPastTheDoor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLink(t, doorFor(nil))
		if _, err := l.login(); err == nil {
			t.Fatal("logged in")
		}
		if err := <-l.served; err == nil || !strings.HasPrefix(err.Error(), "ssh login: ") {
			t.Errorf("Serve returned %v", err)
		}
	})
}

func TestLoginTimeoutEndsWithTheLogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := must(newLink(t, openDoor{local{}}).login())
		time.Sleep(2 * sshgate.DefaultLoginTimeout) // on synctest's clock
		_, err := client.NewSession()
		check(t, err)
	})
}

func TestServeSaysWhyAConnectionEnded(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*link) error
		want error
	}{
		"the client hangs up":          {func(l *link) error { return l.remote.Close() }, nil},
		"the connection fails":         {func(l *link) error { l.reset.Store(true); return nil }, syscall.ECONNRESET},
		"the caller's deadline passes": {func(l *link) error { return l.server.SetDeadline(time.Now().Add(time.Hour)) }, os.ErrDeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLink(t, openDoor{local{}})
				client := must(l.login())
				check(t, c.end(l))
				_, _, _ = client.SendRequest("keepalive@openssh.com", true, nil) // traffic must not clear the deadline
				if err := <-l.served; !errors.Is(err, c.want) {
					t.Errorf("Serve returned %v, want %v", err, c.want)
				}
			})
		})
	}
}

func TestServeOutlastsItsChannels(t *testing.T) {
	for name, ask := range map[string]func(*ssh.Client){
		"session": func(client *ssh.Client) { _ = must(client.NewSession()).Start("true") },
		"forward": func(client *ssh.Client) { _, _ = client.Dial("tcp", "localhost:1") },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				account := &slow{proceed: make(chan struct{})}
				l := newLink(t, openDoor{account})
				client := must(l.login())
				go ask(client)
				synctest.Wait()
				client.Close()
				synctest.Wait()
				if calls, returned := account.calls.Load(), len(l.served) > 0; calls != 1 || returned {
					t.Errorf("the account is in %d calls, and Serve has returned: %t", calls, returned)
				}
				close(account.proceed)
				<-l.served
			})
		})
	}
}

func TestListenerThatOpensAsTheClientLeavesIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := &slow{proceed: make(chan struct{})}
		l := newLink(t, openDoor{account})
		client := must(l.login())
		for port := range uint32(8) {
			_, _, err := client.SendRequest("tcpip-forward", false, listenOn(port+1))
			check(t, err)
		}
		synctest.Wait()
		client.Close()
		<-l.closed
		close(account.proceed)
		<-l.served
		calls, open := account.calls.Load(), account.listeners.Load()
		synctest.Wait()
		if late := account.calls.Load() - calls; calls == 0 || open != 0 || late != 0 {
			t.Errorf("Serve returned with %d of %d listeners open, and %d more followed", open, calls, late)
		}
	})
}

func TestRemoteForwardIsAnsweredOnceAndBeforeItAccepts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := &slow{proceed: make(chan struct{})}
		close(account.proceed)
		l := newLink(t, openDoor{account})
		client := must(l.login())
		synctest.Wait()
		before := l.writes.Load()
		l.stalled.Store(true)
		go func() { _, _, _ = client.SendRequest("tcpip-forward", true, listenOn(0)) }()
		synctest.Wait()
		if account.accepts.Load() != 0 {
			t.Error("accepts connections while the reply is unsent")
		}
		l.resume()
		synctest.Wait()
		if replies, accepts := l.writes.Load()-before, account.accepts.Load(); replies != 1 || accepts != 1 {
			t.Errorf("%d replies and %d calls of Accept, want one of each", replies, accepts)
		}
	})
}

func TestOutputOnATerminalKeepsItsLineEnds(t *testing.T) {
	session := must(connect(t, local{}).NewSession())
	check(t, session.RequestPty("xterm", 24, 80, nil))
	if got := string(must(session.Output(`printf 'a\nb\r\n'`))); got != "a\nb\r\n" {
		t.Errorf("got %q", got)
	}
}
