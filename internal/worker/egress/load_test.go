package egress_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"

	"agentuser/internal/model/job"
	"agentuser/internal/model/netrule"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/worker/egress"
	"agentuser/internal/worker/egress/standin"
	"agentuser/tests/workstation"
)

func TestAFloodOfConnectionsIsBoundedForAllOfAProjectsNetworks(t *testing.T) {
	m := newMachine(t)
	m.serveOutside("7", echo)
	config := rules(netrule.Allowlist, workstation.Public+":7")
	flooder, draft := m.attach("", config), m.attach("draft", config)
	before := descriptors()
	var last net.Conn
	for i := range egress.MaxConnections {
		if last = flooder.dial(workstation.Public + ":7"); !echoes(last) {
			t.Fatalf("connection %d is refused", i)
		}
	}
	// Of each connection's four sockets, two are the filter's. Idle ones hold no pipe.
	if held := descriptors() - before; held > 4*egress.MaxConnections+16 {
		t.Errorf("%d descriptors are open", held)
	}
	m.take()
	flooder.reaches(workstation.Public+":7", false)
	draft.reaches(workstation.Public+":7", false)
	m.decided(workstation.Public+":7 over-limit", workstation.Public+":7 over-limit")
	last.Close()
	eventually(t, "a free slot", func() bool { return echoes(flooder.dial(workstation.Public + ":7")) })
}

func TestAFloodOfNamesLeavesOtherNetworksAlone(t *testing.T) {
	m := newMachine(t)
	m.serveOutside("7", echo)
	config := rules(netrule.Allowlist, "good.test:7")
	flooder, other := m.attach("", config), m.attach("draft", config)
	forgotten, kept := flooder.lookup("udp", "ip4", "good.test"), other.lookup("udp", "ip4", "good.test")
	resolver := must(flooder.dialAddress("udp", workstation.Resolver+":53")) // any server's address will do
	defer resolver.Close()
	for i := range standin.Capacity {
		fmt.Fprintf(resolver, "id\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x06h%05d\x00\x00\x01\x00\x01", i)
		must(resolver.Read(make([]byte, 512)))
	}
	flooder.reaches(forgotten+":7", false)
	flooder.reaches("good.test:7", true)
	other.reaches(kept+":7", true)
	m.decided(forgotten+":7 stale-address", "good.test:7 granted", "good.test:7 granted")
}

func TestAFloodOfQuestionsIsBounded(t *testing.T) {
	m := newMachine(t)
	m.watched.Store(true)
	s := m.attach("", rules(netrule.Ask))
	for i := range 2 * job.MaxQuestions {
		s.dial(fmt.Sprintf("h%d.test:7", i/2))
	}
	m.awaitAsks(job.MaxQuestions)
	s.reaches("more.test:7", false)
	m.decided("more.test:7 over-limit")
}

func TestBytesArriveIntactWhileOthersHoldEveryPipe(t *testing.T) {
	m := newMachine(t)
	m.serveOutside("7", echo)
	m.serveOutside("19", func(conn net.Conn) { _, _ = io.Copy(conn, rand.NewChaCha8([32]byte{})) })
	s := m.attach("", rules(netrule.Public))
	var transfers sync.WaitGroup
	for seed := range byte(12) {
		s.dial("unread.test:19")
		conn := s.dial("good.test:7")
		sent := slices.Concat([]byte{0}, must(io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{seed}), 4<<20))))
		transfers.Go(func() {
			_, _ = conn.Write(sent)
			_ = conn.(*net.TCPConn).CloseWrite()
		})
		transfers.Go(func() {
			if got, err := io.ReadAll(conn); !bytes.Equal(got, sent) {
				t.Errorf("%d of %d bytes came back, or they differ: %v", len(got), len(sent), err)
			}
		})
	}
	transfers.Wait()
}

// eachWay runs a benchmark on a thread that dials directly, and on one inside a sandbox.
func eachWay(b *testing.B, serve func(net.Conn), run func(b *testing.B, address string)) {
	m := newMachine(b)
	m.serveOutside("80", serve)
	s := m.attach("", rules(netrule.Allowlist, workstation.Public))
	b.Run("direct", func(b *testing.B) { run(b, workstation.Public+":80") })
	b.Run("filtered", func(b *testing.B) {
		if err := osthread.Run(func() error {
			err := s.namespace.Enter()
			if err == nil {
				run(b, workstation.Public+":80")
			}
			return err
		}); err != nil {
			b.Fatal(err)
		}
	})
}

func BenchmarkConnectAndGet(b *testing.B) {
	eachWay(b, web, func(b *testing.B, address string) {
		for b.Loop() {
			conn := must(net.Dial("tcp", address))
			contains(b, get(conn, workstation.Public), "200 ")
			conn.Close()
		}
	})
}

func BenchmarkAttachAndDetach(b *testing.B) {
	m := newMachine(b)
	for b.Loop() {
		m.attach("", rules(netrule.Public)).detach()
	}
}
