// Package sshconfig is the client's half of `ssh agent-NAME@localhost`: the
// system-wide ssh_config drop-in, the pinned host keys, and the lines for a laptop.
//
// The package returns the contents of files. Writing them is the caller's job.
package sshconfig

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"fmt"

	"agentuser/internal/model/sshlogin"

	"golang.org/x/crypto/ssh"
)

// NewHostKey returns a new private host key in OpenSSH's format. It is ECDSA,
// as OpenSSH's own Ed25519 code takes milliseconds to verify a signature.
func NewHostKey() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generate host key: %w", err)
	}
	return encode(key)
}

// NewEd25519HostKey returns a second one, for clients that are set to refuse ECDSA.
func NewEd25519HostKey() ([]byte, error) {
	_, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generate host key: %w", err)
	}
	return encode(key)
}

func encode(key crypto.PrivateKey) ([]byte, error) {
	block, err := ssh.MarshalPrivateKey(key, sshlogin.HostKeyAlias)
	if err != nil {
		return nil, fmt.Errorf("encode host key: %w", err)
	}
	return pem.EncodeToMemory(block), nil
}

// KnownHosts returns the line of known_hosts that pins hostKey, a private key.
// The result is public.
func KnownHosts(hostKey []byte) ([]byte, error) {
	signer, err := ssh.ParsePrivateKey(hostKey)
	if err != nil {
		return nil, fmt.Errorf("read host key: %w", err)
	}
	return append([]byte(sshlogin.HostKeyAlias+" "), ssh.MarshalAuthorizedKey(signer.PublicKey())...), nil
}
