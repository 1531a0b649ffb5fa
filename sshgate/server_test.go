package sshgate_test

import (
	"net"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"agentuser/sshgate"
)

func TestOnePersonsConnectionsShareALimitOnChannels(t *testing.T) {
	hostKey := newSigner()
	server := sshgate.NewServer(hostKey)
	login := func(person uint32) *ssh.Client {
		address := serve(t, server, openDoor{local{person: person}})
		client := must(ssh.Dial("tcp", address, &ssh.ClientConfig{User: "u", HostKeyCallback: ssh.FixedHostKey(hostKey.PublicKey())}))
		t.Cleanup(func() { client.Close() })
		return client
	}
	var full *ssh.Client
	for range sshgate.MaxChannels / sshgate.MaxSessions {
		full = login(1)
		for range sshgate.MaxSessions {
			must(full.NewSession())
		}
	}
	another, target := login(1), must(net.Listen("tcp", "127.0.0.1:0"))
	shout(t, target)
	_, sessionErr := another.NewSession()
	_, forwardErr := another.Dial("tcp", target.Addr().String())
	for _, err := range []error{sessionErr, forwardErr} {
		if err == nil || !strings.Contains(err.Error(), "one person") {
			t.Errorf("one more: %v", err)
		}
	}
	must(login(2).NewSession())
	full.Close()
	eventually(t, "a session can be opened", func() bool { _, err := another.NewSession(); return err == nil })
}
