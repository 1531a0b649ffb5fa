package egress_test

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/netreason"
	"agentuser/internal/model/netrule"
	"agentuser/internal/root/filter"
	"agentuser/tests/workstation"
)

func TestModes(t *testing.T) {
	m := newMachine(t)
	m.serveOutside("7", echo)
	for mode, want := range map[netrule.Mode][3]netreason.Reason{
		netrule.None:      {netreason.NetworkOff, netreason.NetworkOff, netreason.NetworkOff},
		netrule.Allowlist: {netreason.Granted, netreason.NotAllowed, netreason.NotPublic},
		netrule.Ask:       {netreason.Granted, netreason.Unwatched, netreason.NotPublic},
		netrule.Public:    {netreason.Granted, netreason.PublicMode, netreason.NotPublic},
	} {
		s := m.attach(string(mode), rules(mode, "known.test:7"))
		for i, address := range []string{"known.test:7", "unknown.test:7", workstation.LAN + ":7"} {
			s.reaches(address, want[i].Allows())
			m.decided(address + " " + string(want[i]))
		}
	}
}

// packetsOutside returns a function that counts the TCP and UDP packets that have reached the outside world since.
func packetsOutside(t *testing.T) func() int {
	all := int(binary.BigEndian.Uint16(binary.NativeEndian.AppendUint16(nil, unix.ETH_P_ALL)))
	var fd int
	if err := workstation.Outside(func() (err error) {
		fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, all)
		return err
	}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(fd) })
	return func() (count int) {
		for packet := make([]byte, 64); ; {
			if _, err := unix.Read(fd, packet); err != nil {
				return count
			}
			protocol := map[byte]byte{4: packet[9], 6: packet[6]}[packet[0]>>4]
			// Only openings count, as other tests' connections may still be closing.
			if protocol == unix.IPPROTO_UDP || protocol == unix.IPPROTO_TCP && packet[map[byte]int{4: 33, 6: 53}[packet[0]>>4]] == 0x02 {
				count++
			}
		}
	}
}

func TestARefusedNameCausesNoQueryOrPacketOutside(t *testing.T) {
	m := newMachine(t)
	m.serveOutside("7", echo)
	s := m.attach("", rules(netrule.Allowlist, "good.test:7"))
	packets := packetsOutside(t)
	for _, address := range []string{"stolen-key.evil.test:7", "good.test:8", workstation.Public + ":7", "[" + workstation.PublicV6 + "]:7", workstation.Resolver + ":53"} {
		s.reaches(address, false)
	}
	s.lookup("tcp", "ip4", "stolen-key.good.test")
	if n := packets(); n != 0 {
		t.Errorf("%d packets left the machine", n)
	}
	s.reaches("good.test:7", true)
	m.mu.Lock()
	defer m.mu.Unlock()
	if packets() < 2 || !slices.Equal(slices.Compact(m.queries), []string{"good.test."}) {
		t.Errorf("the allowed name's packets were not seen, or the queries are wrong: %q", m.queries)
	}
}

func TestTheRealAddressIsChecked(t *testing.T) {
	m := newMachine(t)
	m.serveOutside("7", echo)
	m.serve(must(net.Listen("tcp", ":7")), echo)
	s := m.attach("", rules(netrule.Public))
	for _, c := range []struct{ address, reason, grant string }{
		{workstation.LAN, "not-public", "192.168.77.0/24:7"},
		{"::ffff:" + workstation.LAN, "not-public", workstation.LAN + ":7"},
		{"127.0.0.1", "not-public", "localhost:7"},
		{"::1", "not-public", "localhost:7"},
		{workstation.Own, "own-address", workstation.Own + ":7"},
		{workstation.OwnV6, "own-address", "[" + workstation.OwnV6 + "]:7"},
	} {
		s.update(rules(netrule.Public))
		m.resolve("moves.test", workstation.Public)
		s.reaches("moves.test:7", true)
		m.decided("moves.test:7 public-mode")
		m.resolve("moves.test", c.address)
		eventually(t, "a new lookup, and its refusal", func() bool {
			conn := s.dial("moves.test:7")
			defer conn.Close()
			echoes(conn)
			return slices.Equal(m.take(), []string{"moves.test:7 " + c.reason})
		})
		s.reaches("moves.test:7", false)
		s.update(rules(netrule.Public, c.grant))
		s.reaches("moves.test:7", true)
		s.update(rules(netrule.Public))
		m.take()
	}
}

func TestABurstOfConnectionsSharesLookupsAndEachIsCounted(t *testing.T) {
	const burst = 50
	m := newMachine(t)
	m.serveOutside("7", echo)
	s := m.attach("", rules(netrule.Allowlist, "busy.test:7"))
	var want []string
	for range 2 {
		for range burst {
			s.reaches("busy.test:7", true)
		}
		s.reaches("refused.test:7", false)
		want = append(append(want, slices.Repeat([]string{"busy.test:7 granted"}, burst)...), "refused.test:7 not-allowed")
	}
	m.decided(want...)
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.queries) >= burst {
		t.Errorf("%d connections made %d queries", 2*burst, len(m.queries))
	}
}

func TestARememberedAddressIsJudgedAgain(t *testing.T) {
	m := newMachine(t)
	m.serveOutside("7", echo)
	m.resolve("lan.test", workstation.LAN)
	s := m.attach("", rules(netrule.Public, workstation.LAN+":7"))
	s.reaches("lan.test:7", true)
	s.update(rules(netrule.Public))
	s.reaches("lan.test:7", false)
}

func TestARangeGrantsLANHostsButNotTheMachine(t *testing.T) {
	m := newMachine(t)
	m.serveOutside("7", echo)
	m.serve(must(net.Listen("tcp", ":7")), echo)
	s := m.attach("", rules(netrule.Allowlist, "192.168.77.0/24:7"))
	s.reaches(workstation.LAN+":7", true)
	s.reaches(workstation.OwnLAN+":7", false)
	m.decided(workstation.LAN+":7 granted", workstation.OwnLAN+":7 own-address")
}

func TestIPv6Destinations(t *testing.T) {
	m := newMachine(t)
	m.serveOutside("7", echo)
	m.resolve("six.test", workstation.PublicV6)
	literal := "[" + workstation.PublicV6 + "]:7"
	s := m.attach("", rules(netrule.Allowlist, "six.test:7", literal))
	s.reaches("six.test:7", true)
	s.reaches(literal, true)
	m.decided("six.test:7 granted", literal+" granted")
}

func TestLocalhostGrantsOneService(t *testing.T) {
	m := newMachine(t)
	four, six := m.serve(must(net.Listen("tcp", "127.0.0.1:0")), echo), m.serve(must(net.Listen("tcp", "[::1]:0")), echo)
	s := m.attach("", rules(netrule.Allowlist, "localhost:"+four))
	open := s.dial("127.0.0.1:" + four)
	if !echoes(open) {
		t.Error("the granted port is not reached")
	}
	s.reaches("[::1]:"+four, true)
	s.reaches("127.0.0.1:"+six, false)

	s.update(rules(netrule.Allowlist, "localhost:"+six))
	s.reaches("127.0.0.1:"+six, true)
	if _, err := s.dialAddress("tcp", "127.0.0.1:"+four); echoes(open) || !errors.Is(err, unix.ECONNREFUSED) {
		t.Errorf("after the revoke, the old connection works or the port is open: %v", err)
	}
}

func TestAllTheLocalhostPortsThatANetworkMayHaveSurviveARestart(t *testing.T) {
	m := newMachine(t)
	var grants []string
	for range filter.MaxLoopbackPorts {
		grants = append(grants, "localhost:"+m.serve(must(net.Listen("tcp", "127.0.0.1:0")), echo))
	}
	s := m.attach("", rules(netrule.Allowlist, grants...))
	m.stop()
	m.startFilter()
	for _, grant := range grants {
		s.reaches(strings.Replace(grant, "localhost", "127.0.0.1", 1), true)
	}
	if err := s.configure(rules(netrule.Allowlist, append(grants, "localhost:1")...)); !errors.Is(err, filter.ErrPortBusy) {
		t.Errorf("one more: %v", err)
	}
}

func TestALocalhostPortThatTheSandboxUsesIsReported(t *testing.T) {
	m := newMachine(t)
	m.serveOutside("7", echo)
	m.serve(must(net.Listen("tcp", "127.0.0.1:3000")), echo)
	s := m.attach("", rules(netrule.Allowlist))
	taken := must(s.namespace.Listen(3000))
	config := rules(netrule.Allowlist, "localhost:3000", "good.test:7")
	if err := s.configure(config); !errors.Is(err, filter.ErrPortBusy) {
		t.Errorf("Update: %v", err)
	}
	s.reaches("good.test:7", true)
	taken.Close()
	s.update(config)
	s.reaches("127.0.0.1:3000", true)
}

func TestPlainHTTPIsToldWhatWouldPermitIt(t *testing.T) {
	m := newMachine(t)
	m.serveOutside("80", web)
	m.resolve("lan.test", workstation.LAN)
	m.resolve("gone.test", "")
	s := m.attach("", rules(netrule.Allowlist, "good.test", "lan.test", "gone.test"))
	contains(t, get(s.dial("good.test:80"), "good.test"), "200 site good.test")
	contains(t, get(s.dial("bad.test:80"), "bad.test"), "403 ", "bad.test:80", "agentuser allow p bad.test\n")
	contains(t, get(s.dial("lan.test:80"), "lan.test"), "403 ", "agentuser allow p "+workstation.LAN)
	contains(t, get(s.dial("gone.test:80"), "gone.test"), "502 ", "no such host")
	contains(t, get(s.dial("good.test:80"), "good.test\r\nHost: bad.test"), "400 ", "twice")
}

func TestEveryRequestsHostMustBeAllowed(t *testing.T) {
	m := newMachine(t)
	m.serveOutside("80", web)
	s := m.attach("", rules(netrule.Allowlist, "good.test", "other.test"))
	contains(t, get(s.dial("good.test:80"), "bad.test"), "403 ", "agentuser allow p bad.test")
	m.decided("good.test:80 granted", "bad.test:80 not-allowed")

	conn := s.dial("good.test:80")
	for _, host := range []string{"good.test", "other.test", "other.test", s.lookup("udp", "ip4", "good.test")} {
		contains(t, get(conn, host), "200 site "+host)
	}
	// Even when both are sent at once, the first request's answer comes before the refusal.
	_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: good.test\r\n\r\nGET / HTTP/1.1\r\nHost: bad.test\r\n\r\n")
	contains(t, string(must(io.ReadAll(conn))), "site good.testHTTP/1.1 403 ", "agentuser allow p bad.test")
	m.decided("good.test:80 granted", "other.test:80 granted", "bad.test:80 not-allowed")
}

// trickle writes a few bytes at a time.
type trickle struct{ net.Conn }

func (c trickle) Write(p []byte) (int, error) {
	for part := range slices.Chunk(p, 7) {
		if _, err := c.Conn.Write(part); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func TestTheServerNameMustBeAllowed(t *testing.T) {
	m := newMachine(t)
	// Having no certificate, this server answers each hello that it gets with "unrecognized name".
	m.serveOutside("443", func(conn net.Conn) { _ = tls.Server(conn, &tls.Config{}).Handshake() })
	s := m.attach("", rules(netrule.Allowlist, "good.test", workstation.Public2))
	huge := slices.Repeat([]string{strings.Repeat("p", 200)}, 200)
	for _, c := range []struct {
		host, name string
		protocols  []string
		refusal    string
	}{
		{"good.test", "good.test", nil, ""},
		{"good.test", "bad.test", nil, "bad.test:443 not-allowed"},
		{"good.test", "", nil, "good.test:443 no-server-name"},
		{"good.test", "good.test", huge, "good.test:443 malformed"},
		{workstation.Public2, "", nil, ""},
		{workstation.Public2, "bad.test", nil, "bad.test:443 not-allowed"},
	} {
		config := &tls.Config{ServerName: c.name, NextProtos: c.protocols, InsecureSkipVerify: true}
		err := tls.Client(trickle{s.dial(c.host + ":443")}, config).Handshake()
		if c.refusal == "" {
			contains(t, err.Error(), "unrecognized name")
			m.decided(c.host + ":443 granted")
		} else {
			contains(t, err.Error(), "access denied")
			m.decided(c.host+":443 granted", c.refusal)
		}
	}
}

func TestAnUpstreamProxyIsUsedAndItsPasswordStaysOutside(t *testing.T) {
	m := newMachine(t)
	m.serveOutside("80", web)
	m.serveOutside("3128", func(conn net.Conn) {
		request := must(http.ReadRequest(bufio.NewReader(conn)))
		if request.Method != http.MethodConnect || request.Header.Get("Proxy-Authorization") != "Basic bWU6aHVudGVyLzI=" {
			_, _ = io.WriteString(conn, "HTTP/1.1 407 hunter\r\n\r\n"+request.Header.Get("Proxy-Authorization"))
			return
		}
		// In one write, as when the server speaks first.
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n\r\nHTTP/1.0 200 OK\r\n\r\ntunnel to %s", request.Host)
		_, _ = conn.Read(make([]byte, 4096))
	})
	m.resolve("hidden.test", "")
	m.resolve("lan.test", workstation.LAN)
	config := rules(netrule.Public)
	config.Proxy = netrule.Proxy{URL: "http://me:hunter%2F2@" + workstation.LAN + ":3128", NoProxy: []string{".corp.test"}}
	s := m.attach("", config)
	fetch := func(host string) string { return get(s.dial(host+":80"), host) }
	contains(t, fetch("good.test"), "200 tunnel to good.test:80")
	m.take()
	if got, want := m.trafficOf("good.test:80").Received, len("HTTP/1.0 200 OK\r\n\r\ntunnel to good.test:80"); got != int64(want) {
		t.Errorf("counted %d bytes from the tunnel, want %d", got, want)
	}
	contains(t, fetch("hidden.test"), "200 tunnel to hidden.test:80")
	contains(t, fetch("git.corp.test"), "200 site git.corp.test")
	contains(t, fetch("lan.test"), "403 ", "not public")
	contains(t, get(s.dial(workstation.LAN+":3128"), "good.test"), "403 ")

	config.Rules = rules(netrule.Public, workstation.LAN).Rules
	config.Proxy.URL = strings.Replace(config.Proxy.URL, "%2F", "", 1)
	s.update(config)
	contains(t, fetch("lan.test"), "200 site lan.test")
	if got := fetch("good.test"); !strings.Contains(got, "502 ") || !strings.Contains(got, "407") || strings.Contains(got, "hunter") || strings.Contains(got, "Basic") {
		t.Errorf("with a wrong password: %s", got)
	}
}

func TestAServerThatSpeaksFirstAndAHalfClose(t *testing.T) {
	m := newMachine(t)
	m.serveOutside("25", func(conn net.Conn) {
		_, _ = io.WriteString(conn, "hello\n")
		fmt.Fprintf(conn, "got %s", must(io.ReadAll(conn)))
	})
	conn := m.attach("", rules(netrule.Allowlist, "mail.test:25")).dial("mail.test:25")
	greeting := must(io.ReadAll(io.LimitReader(conn, 6)))
	_, _ = io.WriteString(conn, "no end of line")
	_ = conn.(*net.TCPConn).CloseWrite()
	if got := string(greeting) + string(must(io.ReadAll(conn))); got != "hello\ngot no end of line" {
		t.Errorf("got %q", got)
	}
}

func TestAServersFailureIsNotPassedOffAsItsEnd(t *testing.T) {
	m := newMachine(t)
	m.serveOutside("7", func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.(*net.TCPConn).SetLinger(0)
	})
	conn := m.attach("", rules(netrule.Public)).dial("good.test:7")
	_, _ = conn.Write([]byte{0})
	if _, err := io.ReadAll(conn); err == nil || os.IsTimeout(err) {
		t.Errorf("the client read %v", err)
	}
}
