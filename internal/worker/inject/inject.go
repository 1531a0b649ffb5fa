// Package inject stands between a sandbox and a web server, so that requests can
// be judged one by one, and puts a project's secrets into them.
//
// It ends the sandbox's TLS, opens its own to the real server, verifies that
// one, and swaps placeholders for values in credential headers. A value goes
// only to its own host and port, over TLS, in a request that names that host. A
// certificate for that host is not enough, as other servers may share it.
// Redirects are the client's to follow. Bodies stream both ways, with no deadline.
//
// It cannot stop the sandbox from using a key at its host, nor a host that is
// willing to disclose the key in some other form from doing so.
//
// For a host without a secret, an answer arrives as it was sent. Only the words after its
// status code, the order and case of its headers' names, and the headers that concern
// the connection itself may differ.
package inject

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"agentuser/internal/model/netreason"
	"agentuser/internal/model/secret"
)

const (
	// maxRequests is how many a project may have open; a further one gets a 503.
	// The filter bounds the connections.
	maxRequests    = 4096
	maxHeaderBytes = 64 << 10

	handshakeTimeout = 30 * time.Second
	idleTimeout      = 2 * time.Minute // between requests
)

// Injector serves one project. It is safe for concurrent use.
type Injector struct {
	roots    *x509.CertPool
	keys     atomic.Pointer[keys]
	requests *semaphore.Weighted

	batches, copies bufferPool
}

// keys is a keyring that is ready for use.
type keys struct {
	issuer *secret.Issuer
	swaps  []secret.Swap
}

// New returns an Injector without secrets. It verifies servers against roots,
// or against the machine's authorities if that is nil.
func New(roots *x509.CertPool) *Injector {
	in := &Injector{roots: roots, requests: semaphore.NewWeighted(maxRequests)}
	in.batches.size, in.copies.size = batchSize, copySize
	in.keys.Store(&keys{})
	return in
}

// Update replaces the secrets and the authority, from the next request on, also on
// connections that are open. After an error there are none.
func (in *Injector) Update(keyring secret.Keyring) error {
	issuer, err := keyring.Authority.Issuer()
	if err != nil {
		in.keys.Store(&keys{})
		return err
	}
	in.keys.Store(&keys{issuer: issuer, swaps: keyring.Swaps})
	return nil
}

// Covers reports whether a secret is for this host, given in canonical form.
func (in *Injector) Covers(name string, port uint16) bool {
	return len(in.keys.Load().swapsFor(name, port)) > 0
}

func (k *keys) swapsFor(name string, port uint16) (swaps []secret.Swap) {
	host := secret.HostPort(name, port)
	for _, swap := range k.swaps {
		if slices.Contains(swap.Hosts, host) {
			swaps = append(swaps, swap)
		}
	}
	return swaps
}

// Protocol is what a client starts with.
type Protocol int

// The protocols. Inside TLS, the server chooses the version of HTTP.
const (
	TLS Protocol = iota
	PlainHTTP1
	PlainHTTP2
)

// Conn is a sandbox's connection to a web server.
type Conn struct {
	Client   net.Conn
	Protocol Protocol
	// Host is the name, or else the address, that TLS verifies on both sides. Port is the server's.
	Host string
	Port uint16
	// Dialled is the host that the client connected to. Its TLS may name another, which is then Host.
	Dialled string
	// Dial connects to the address of Dialled that was checked. It is called again if the
	// server closes a connection that the client still has a use for.
	Dial func(context.Context) (net.Conn, error)
	// CheckHost approves a Host header that names another host, and returns that in
	// canonical form. Its error is told in a 403. If either host has a secret, an
	// approved request gets a 421, which asks for a connection of its own.
	CheckHost func(hostHeader string) (string, error)
	// Guard answers a request for host, or has next send it on.
	Guard func(w http.ResponseWriter, r *http.Request, host string, next http.Handler)
	// Refused is told of each request that this package does not send on, unless the
	// cause is CheckHost's error or Serve's. The detail quotes no header's value and no path.
	Refused func(reason netreason.Reason, detail string)
}

// Serve relays c until the client is done or ctx ends, and closes c.Client. It returns why
// the server was not reached or TLS failed, if so; no error holds a value.
func (in *Injector) Serve(ctx context.Context, c Conn) error {
	defer c.Client.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = c.Client.Close() })

	up := in.newUpstream(ctx, c)
	defer up.close()
	handshake, done := context.WithTimeout(ctx, handshakeTimeout)
	defer done()
	client := c.Client
	if c.Protocol != TLS {
		up.open(handshake)
	} else {
		certificate, err := in.keys.Load().issuer.Certificate(c.Host)
		if err != nil {
			return err
		}
		batched := newWriteBehind(client, &in.batches)
		defer batched.Close()
		// The server is reached first, so that the client gets the protocol that
		// the server chose, and one connection here needs only one there.
		secure := tls.Server(batched, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			return &tls.Config{
				Certificates:           []tls.Certificate{*certificate},
				NextProtos:             up.negotiate(handshake, hello.SupportedProtos),
				SessionTicketsDisabled: true,
			}, nil
		}})
		if err := secure.HandshakeContext(handshake); err != nil {
			return fmt.Errorf("the client broke off TLS, perhaps because it does not trust the project's authority: %w", err)
		}
		client = secure
	}
	serveHTTP(ctx, client, c.Protocol, &relay{injector: in, conn: c, upstream: up})
	return up.failure
}
