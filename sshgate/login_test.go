package sshgate_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"agentuser/sshgate"
)

// keyDoor knows every key in names, and admits all but as "stranger".
type keyDoor struct {
	names map[string]string // by fingerprint

	mu     sync.Mutex
	logins []string
}

func (d *keyDoor) Knows(_ context.Context, key ssh.PublicKey) bool {
	return d.names[ssh.FingerprintSHA256(key)] != ""
}

func (d *keyDoor) Login(_ context.Context, user string, key ssh.PublicKey) (sshgate.Account, error) {
	if key == nil {
		return nil, fmt.Errorf("%w: register one", sshgate.ErrKeyRequired)
	}
	if user == "stranger" {
		return nil, errors.New("not a member")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.logins = append(d.logins, d.names[ssh.FingerprintSHA256(key)])
	return local{}, nil
}

func doorFor(signers map[string]ssh.Signer) *keyDoor {
	door := &keyDoor{names: map[string]string{}}
	for name, signer := range signers {
		door.names[ssh.FingerprintSHA256(signer.PublicKey())] = name
	}
	return door
}

// tryLogin returns what the server told the client, and whether it let it in.
func tryLogin(address, user string, config ssh.Config, keys ...ssh.Signer) (string, error) {
	var told strings.Builder
	client, err := ssh.Dial("tcp", address, &ssh.ClientConfig{
		Config: config,
		User:   user,
		Auth: []ssh.AuthMethod{
			ssh.PublicKeys(keys...),
			ssh.KeyboardInteractive(func(string, string, []string, []bool) ([]string, error) { return nil, nil }),
			ssh.Password("secret"),
		},
		HostKeyCallback: ssh.InsecureIgnoreHostKey(),
		BannerCallback:  func(message string) error { told.WriteString(message); return nil },
	})
	if err == nil {
		client.Close()
	}
	return told.String(), err
}

func TestRefusedLoginsAreToldWhy(t *testing.T) {
	known, unknown := newSigner(), newSigner()
	address := serve(t, sshgate.NewServer(newSigner()), doorFor(map[string]ssh.Signer{"alice": known}))
	for name, c := range map[string]struct {
		user string
		keys []ssh.Signer
		told string
	}{
		"known key":        {"u", []ssh.Signer{known}, ""},
		"after ten others": {"u", append(slices.Repeat([]ssh.Signer{unknown}, 10), known), ""},
		"no key":           {"u", nil, "this login needs a key: register one\n"},
		"unknown key":      {"u", []ssh.Signer{unknown}, "this login needs a key: register one\n"},
		"not a member":     {"stranger", []ssh.Signer{known}, "not a member\n"},
	} {
		told, err := tryLogin(address, c.user, ssh.Config{}, c.keys...)
		if told != c.told || (err == nil) != (c.told == "") {
			t.Errorf("%s: told %q with error %v, want %q", name, told, err, c.told)
		}
	}
}

// mismatched offers one public key and signs with another.
type mismatched struct {
	ssh.Signer
	offered ssh.PublicKey
}

func (m mismatched) PublicKey() ssh.PublicKey { return m.offered }

func TestOnlyAKeyThatSignedLogsIn(t *testing.T) {
	alice, bob := newSigner(), newSigner()
	door := doorFor(map[string]ssh.Signer{"alice": alice, "bob": bob})
	address := serve(t, sshgate.NewServer(newSigner()), door)
	if _, err := tryLogin(address, "u", ssh.Config{}, mismatched{bob, alice.PublicKey()}); err == nil {
		t.Error("logged in with a public key alone")
	}
	_, err := tryLogin(address, "u", ssh.Config{}, bob)
	check(t, err)
	door.mu.Lock()
	defer door.mu.Unlock()
	if !slices.Equal(door.logins, []string{"bob"}) {
		t.Errorf("logins: %q", door.logins)
	}
}

func TestNothingRestsOnSHA1(t *testing.T) {
	key := must(ssh.NewSignerFromKey(must(rsa.GenerateKey(rand.Reader, 2048)))).(ssh.AlgorithmSigner)
	address := serve(t, sshgate.NewServer(newSigner()), doorFor(map[string]ssh.Signer{"alice": key}))
	ctr := []string{ssh.CipherAES128CTR}
	for name, c := range map[string]struct {
		config    ssh.Config
		signature string
		want      bool
	}{
		"none":         {ssh.Config{Ciphers: ctr}, ssh.KeyAlgoRSASHA256, true},
		"key exchange": {ssh.Config{KeyExchanges: []string{ssh.InsecureKeyExchangeDH14SHA1}}, ssh.KeyAlgoRSASHA256, false},
		"MAC":          {ssh.Config{Ciphers: ctr, MACs: []string{ssh.HMACSHA1}}, ssh.KeyAlgoRSASHA256, false},
		"signature":    {ssh.Config{}, ssh.KeyAlgoRSA, false},
	} {
		_, err := tryLogin(address, "u", c.config, must(ssh.NewSignerWithAlgorithms(key, []string{c.signature})))
		if (err == nil) != c.want {
			t.Errorf("SHA-1 in %s: %v", name, err)
		}
	}
}

func TestStalledAndJunkLoginsAreDropped(t *testing.T) {
	server := sshgate.NewServer(newSigner())
	server.LoginTimeout = 50 * time.Millisecond
	address := serve(t, server, openDoor{local{}})
	for _, sent := range []string{"", "SSH-2.0-slow\r\n", "GET / HTTP/1.1\r\n\r\n", "SSH-2.0-x\r\n\xff\xff\xff\xff\xff"} {
		conn := must(net.Dial("tcp", address))
		must(io.WriteString(conn, sent))
		check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		var timeout net.Error
		if _, err := io.Copy(io.Discard, conn); errors.As(err, &timeout) && timeout.Timeout() {
			t.Errorf("after %q the connection stayed open", sent)
		}
		conn.Close()
	}
}
