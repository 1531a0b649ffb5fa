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

	hostKey ssh.Signer

	mu       sync.Mutex
	channels map[uint32]slots // by Account.Person
}

// NewServer returns a server that identifies itself with hostKey.
func NewServer(hostKey ssh.Signer) *Server {
	return &Server{LoginTimeout: DefaultLoginTimeout, hostKey: hostKey, channels: map[uint32]slots{}}
}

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

	timeout := time.AfterFunc(s.LoginTimeout, cancel)
	login := &login{ctx: ctx, door: door}
	client, channels, requests, err := ssh.NewServerConn(batched(withQuickAck(conn)), s.config(login))
	timeout.Stop()
	if err != nil {
		return fmt.Errorf("ssh login: %w", err)
	}

	c := &connection{
		client:   client,
		account:  login.account,
		sessions: make(slots, MaxSessions),
		forwards: make(slots, MaxForwards),
		channels: s.channelsOf(login.account.Person()),
	}
	c.tasks.Go(func() { c.serveRequests(ctx, requests) })
	for channel := range channels {
		c.open(ctx, channel)
	}
	cancel()
	c.tasks.Wait()
	if err := client.Wait(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// config offers no algorithm that rests on SHA-1, and no slow Diffie-Hellman
// group with which a stranger could keep the server busy.
func (s *Server) config(l *login) *ssh.ServerConfig {
	config := &ssh.ServerConfig{
		Config: ssh.Config{
			KeyExchanges: []string{ssh.KeyExchangeMLKEM768X25519, ssh.KeyExchangeCurve25519, ssh.KeyExchangeECDHP256},
			Ciphers: []string{
				ssh.CipherAES128GCM, ssh.CipherAES256GCM, ssh.CipherChaCha20Poly1305,
				ssh.CipherAES128CTR, ssh.CipherAES256CTR,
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
	config.AddHostKey(s.hostKey)
	return config
}

// connection is a client that has logged in.
type connection struct {
	client   ssh.Conn
	account  Account
	sessions slots
	forwards slots
	channels slots          // shared with the person's other connections
	tasks    sync.WaitGroup // every goroutine that Serve must outlast
	plain    atomic.Bool    // the client is OpenSSH's, and not a ControlMaster
}

// open routes a new channel. It never waits for the backend, as all of the
// connection's traffic would wait with it.
func (c *connection) open(ctx context.Context, channel ssh.NewChannel) {
	var (
		serve func(context.Context, ssh.NewChannel)
		pool  slots
	)
	switch channel.ChannelType() {
	case "session":
		serve, pool = c.serveSession, c.sessions
	case "direct-tcpip":
		serve, pool = c.serveDial, c.forwards
	default:
		_ = channel.Reject(ssh.Prohibited, "this server offers only sessions and TCP forwarding")
		return
	}
	if err := c.take(pool, channel.ChannelType()); err != nil {
		_ = channel.Reject(ssh.ResourceShortage, err.Error())
		return
	}
	c.tasks.Go(func() {
		defer c.release(pool)
		serve(ctx, channel)
	})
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
