// Package sshconfig is the client's half of `ssh agent-NAME@localhost`: the
// system-wide ssh_config drop-in and the pinned host key.
//
// The package returns the contents of files. Writing them is the caller's job.
package sshconfig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"fmt"

	"golang.org/x/crypto/ssh"
)

// hostKeyAlias is the name under which the host key is pinned, so that it never
// collides with an entry for a real sshd on localhost.
const hostKeyAlias = "agentuser"

// NewHostKey returns a new private host key in OpenSSH's format. It is ECDSA,
// as OpenSSH's own Ed25519 code takes milliseconds to verify a signature.
func NewHostKey() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generate host key: %w", err)
	}
	block, err := ssh.MarshalPrivateKey(key, hostKeyAlias)
	if err != nil {
		return nil, fmt.Errorf("encode host key: %w", err)
	}
	return pem.EncodeToMemory(block), nil
}

// KnownHosts returns the known_hosts file that pins hostKey, a private key from
// NewHostKey. The result is public.
func KnownHosts(hostKey []byte) ([]byte, error) {
	signer, err := ssh.ParsePrivateKey(hostKey)
	if err != nil {
		return nil, fmt.Errorf("read host key: %w", err)
	}
	return append([]byte(hostKeyAlias+" "), ssh.MarshalAuthorizedKey(signer.PublicKey())...), nil
}
