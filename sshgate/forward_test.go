package sshgate_test

import (
	"io"
	"net"
	"strings"
	"testing"

	"agentuser/sshgate"
)

// shout answers each connection, once its input has ended, with that input in
// upper case.
func shout(t *testing.T, listener net.Listener) {
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				input, _ := io.ReadAll(conn)
				_, _ = io.WriteString(conn, strings.ToUpper(string(input)))
			}()
		}
	}()
}

func expectReplyAfterHalfClose(t *testing.T, conn net.Conn) {
	t.Helper()
	defer conn.Close()
	must(io.WriteString(conn, strings.Repeat("a", 3<<20)))
	check(t, conn.(sshgate.Stream).CloseWrite())
	if got := must(io.ReadAll(conn)); string(got) != strings.Repeat("A", 3<<20) {
		t.Errorf("the reply has %d bytes", len(got))
	}
}

func TestLocalForward(t *testing.T) {
	client, target := connect(t, local{}), must(net.Listen("tcp", "127.0.0.1:0"))
	shout(t, target)
	expectReplyAfterHalfClose(t, must(client.Dial("tcp", target.Addr().String())))

	if _, err := client.Dial("tcp", "db.test:5432"); err == nil || !strings.Contains(err.Error(), "db.test is out of reach") {
		t.Errorf("the backend's refusal arrived as %v", err)
	}
	if _, err := client.Dial("unix", t.TempDir()+"/socket"); err == nil || !strings.Contains(err.Error(), "only sessions and TCP") {
		t.Errorf("a unix socket: %v", err)
	}
}

func TestRemoteForwardListensUntilCancelledOrDisconnected(t *testing.T) {
	client := connect(t, local{})
	first, second := must(client.Listen("tcp", "127.0.0.1:0")), must(client.Listen("tcp", "127.0.0.1:0"))
	shout(t, first)
	shout(t, second)
	expectReplyAfterHalfClose(t, must(net.Dial("tcp", first.Addr().String())))
	if _, err := client.Listen("tcp", first.Addr().String()); err == nil {
		t.Error("listened twice on one port")
	}

	free := func(forward net.Listener) func() bool {
		return func() bool {
			listener, err := net.Listen("tcp", forward.Addr().String())
			return err == nil && listener.Close() == nil
		}
	}
	check(t, first.Close())
	eventually(t, "the cancelled port is free", free(first))
	expectReplyAfterHalfClose(t, must(net.Dial("tcp", second.Addr().String())))
	client.Close()
	eventually(t, "the other port is free", free(second))
}

func TestForwardsAndListenersHaveLimits(t *testing.T) {
	client, target := connect(t, local{}), must(net.Listen("tcp", "127.0.0.1:0"))
	shout(t, target)
	var last io.Closer
	for range sshgate.MaxForwards {
		last = must(client.Dial("tcp", target.Addr().String()))
	}
	if _, err := client.Dial("tcp", target.Addr().String()); err == nil {
		t.Error("opened one connection too many")
	}
	last.Close()
	eventually(t, "a connection can be opened", func() bool {
		_, err := client.Dial("tcp", target.Addr().String())
		return err == nil
	})

	for range sshgate.MaxListeners {
		last = must(client.Listen("tcp", "127.0.0.1:0"))
	}
	if _, err := client.Listen("tcp", "127.0.0.1:0"); err == nil {
		t.Error("opened one listener too many")
	}
	check(t, last.Close())
	must(client.Listen("tcp", "127.0.0.1:0"))
}
