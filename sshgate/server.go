package sshgate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	glider "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"
)

// What one connection may hold. Past a limit the request is refused at once,
// and the connection carries on.
const (
	MaxSessions  = 64  // commands, shells and SFTP sessions
	MaxForwards  = 256 // forwarded connections, in both directions together
	MaxListeners = 32  // ssh -R

	// MaxChannels is for the sessions and forwarded connections on all of one
	// person's connections. x/crypto buffers up to 2 MiB for each.
	MaxChannels = 1024

	// DefaultLoginTimeout leaves a person time to type a key's passphrase.
	DefaultLoginTimeout = 2 * time.Minute
)

// version starts with "OpenSSH" because OpenSSH's client tells only such
// servers that its stdout has closed. Otherwise `ssh host yes | head` never ends.
const version = "SSH-2.0-OpenSSH-compatible agentuser"

// Server holds what all connections share.
type Server struct {
	// LoginTimeout is the time from the start of Serve to a successful login.
	LoginTimeout time.Duration

	hostKeys []glider.Signer

	mu       sync.Mutex
	channels map[uint32]slots // by Account.Person
}

// NewServer returns a server that identifies itself with hostKey.
func NewServer(hostKey ssh.Signer) *Server {
	return &Server{LoginTimeout: DefaultLoginTimeout, hostKeys: []glider.Signer{hostKey}, channels: map[uint32]slots{}}
}

// AddHostKey offers clients a key of another type as well. Call it before Serve.
func (s *Server) AddHostKey(key ssh.Signer) { s.hostKeys = append(s.hostKeys, key) }

func (s *Server) channelsOf(person uint32) slots {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.channels[person] == nil {
		s.channels[person] = make(slots, MaxChannels)
	}
	return s.channels[person]
}

// Serve speaks SSH on conn until the client leaves or ctx ends. When it
// returns, conn and everything that the client opened are closed. The error is
// nil if the client logged in and later hung up.
func (s *Server) Serve(ctx context.Context, conn net.Conn, door Door) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer conn.Close()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	c := &connection{
		sessions:  make(slots, MaxSessions),
		forwards:  make(slots, MaxForwards),
		refusals:  make(slots, maxRefusals),
		listening: map[endpoint][]net.Listener{},
	}
	timeout := time.AfterFunc(s.LoginTimeout, cancel)
	defer timeout.Stop()
	login := &login{ctx: ctx, door: door, admit: func(account Account) {
		timeout.Stop()
		c.account, c.channels = account, s.channelsOf(account.Person())
	}}

	// Each connection gets its own gliderlabs server, as it has its own door.
	//
	// The login callbacks are x/crypto's, because those of gliderlabs cannot
	// tell an offered key from a proved one, or give a refusal's reason. With
	// none of its own set, gliderlabs turns on NoClientAuth, so it is config's
	// NoClientAuthCallback that keeps out a client who has no key.
	var loginErr error
	server := &glider.Server{
		HostSigners: s.hostKeys,
		ServerConfigCallback: func(state glider.Context) *ssh.ServerConfig {
			c.state = state
			return config(login)
		},
		ConnectionFailedCallback: func(_ net.Conn, err error) { loginErr = err },
		ChannelHandlers:          c.channelHandlers(ctx),
		RequestHandlers:          c.requestHandlers(ctx),
	}
	server.HandleConn(clientConn{Conn: batched(withQuickAck(conn)), refusals: c.refusals, done: ctx.Done()})
	if loginErr != nil {
		return fmt.Errorf("ssh login: %w", loginErr)
	}

	cancel()
	c.stopListening()
	c.wait()
	if err := c.client().Wait(); !errors.Is(err, io.EOF) { // HandleConn does not say why it returned
		return err
	}
	return nil
}

// config offers no algorithm that rests on SHA-1, and no slow Diffie-Hellman
// group with which a stranger could keep the server busy.
// It lacks sntrup761x25519 because x/crypto does.
func config(l *login) *ssh.ServerConfig {
	return &ssh.ServerConfig{
		Config: ssh.Config{
			KeyExchanges: []string{
				ssh.KeyExchangeMLKEM768X25519, ssh.KeyExchangeCurve25519,
				ssh.KeyExchangeECDHP256, ssh.KeyExchangeECDHP384, ssh.KeyExchangeECDHP521,
			},
			Ciphers: []string{
				ssh.CipherAES128GCM, ssh.CipherAES256GCM, ssh.CipherChaCha20Poly1305,
				ssh.CipherAES128CTR, ssh.CipherAES192CTR, ssh.CipherAES256CTR,
			},
			MACs: []string{ssh.HMACSHA256ETM, ssh.HMACSHA512ETM, ssh.HMACSHA256, ssh.HMACSHA512},
		},
		PublicKeyAuthAlgorithms: []string{
			ssh.KeyAlgoED25519, ssh.KeyAlgoSKED25519, ssh.KeyAlgoSKECDSA256,
			ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
			ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSASHA512,
		},
		ServerVersion:               version,
		MaxAuthTries:                maxLoginTries,
		NoClientAuth:                true,
		NoClientAuthCallback:        l.withoutKey,
		PublicKeyCallback:           l.keyOffered,
		VerifiedPublicKeyCallback:   l.keyProved,
		KeyboardInteractiveCallback: l.lastResort,
	}
}

// connection is one client. Its handlers run only after the login, which sets
// account and channels.
type connection struct {
	state    glider.Context
	account  Account
	sessions slots
	forwards slots
	channels slots       // shared with the person's other connections
	refusals slots       // refusals of a channel that are being sent
	plain    atomic.Bool // the client is OpenSSH's, and not a ControlMaster
	promise  promise

	listeningMu sync.Mutex
	listening   map[endpoint][]net.Listener // nil once the connection has ended

	tasksMu sync.Mutex
	ended   bool           // no further handler may join tasks
	tasks   sync.WaitGroup // every goroutine that Serve must outlast
}

// client may be called only after the login.
func (c *connection) client() *ssh.ServerConn {
	return c.state.Value(glider.ContextKeyConn).(*ssh.ServerConn)
}

// channelHandlers replaces all of gliderlabs' own. Its sessions rewrite line
// ends and drop terminal modes, and its forwards use the server's network.
func (c *connection) channelHandlers(ctx context.Context) map[string]glider.ChannelHandler {
	return map[string]glider.ChannelHandler{
		"session": c.handler(func(opening ssh.NewChannel) {
			c.open(ctx, opening, c.sessions, c.serveSession)
		}),
		"direct-tcpip": c.handler(func(opening ssh.NewChannel) {
			c.open(ctx, opening, c.forwards, c.serveDial)
		}),
		"default": c.handler(func(opening ssh.NewChannel) {
			c.refuse(opening, ssh.Prohibited, "this server offers only sessions and TCP forwarding")
		}),
	}
}

// handler makes serve one of the connection's tasks. gliderlabs starts a
// goroutine for each channel and waits for none, so one can begin after the
// connection has ended. It then does nothing.
func (c *connection) handler(serve func(ssh.NewChannel)) glider.ChannelHandler {
	return func(_ *glider.Server, _ *ssh.ServerConn, opening ssh.NewChannel, _ glider.Context) {
		if c.join() {
			defer c.tasks.Done()
			serve(opening)
		}
	}
}

// join adds the caller to tasks, unless the connection has ended.
func (c *connection) join() bool {
	c.tasksMu.Lock()
	defer c.tasksMu.Unlock()
	if c.ended {
		return false
	}
	c.tasks.Add(1)
	return true
}

// wait turns further handlers away, and waits for the tasks that have begun.
func (c *connection) wait() {
	c.tasksMu.Lock()
	c.ended = true
	c.tasksMu.Unlock()
	c.tasks.Wait()
}

// open serves a new channel if there is room for it in pool.
func (c *connection) open(ctx context.Context, opening ssh.NewChannel, pool slots, serve func(context.Context, ssh.NewChannel)) {
	if err := c.take(pool, opening.ChannelType()); err != nil {
		c.refuse(opening, ssh.ResourceShortage, err.Error())
		return
	}
	defer c.release(pool)
	serve(ctx, opening)
}

// refuse rejects a channel that no other limit counts. See clientConn.Read.
func (c *connection) refuse(opening ssh.NewChannel, reason ssh.RejectionReason, message string) {
	c.refusals <- struct{}{}
	defer c.refusals.release()
	_ = opening.Reject(reason, message)
}

// take counts a channel in one of the connection's pools, and as its person's.
func (c *connection) take(pool slots, kind string) error {
	if !pool.take() {
		return fmt.Errorf("one connection can have at most %d %s channels open", cap(pool), kind)
	}
	if !c.channels.take() {
		pool.release()
		return fmt.Errorf("one person can have at most %d sessions and forwarded connections open", MaxChannels)
	}
	return nil
}

func (c *connection) release(pool slots) {
	c.channels.release()
	pool.release()
}

// slots counts uses of something, up to its capacity.
type slots chan struct{}

func (s slots) take() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) release() { <-s }
