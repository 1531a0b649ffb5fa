package egress_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"agentuser/internal/model/job"
	"agentuser/internal/model/netrule"
	"agentuser/internal/root/filter"
	"agentuser/internal/root/netns"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/wire"
	"agentuser/internal/worker/egress"
	"agentuser/tests/fakelaunch"
	"agentuser/tests/workstation"
)

// These tests run the real filter, link and namespaces in one process, and
// stand servers in the workstation's outside world.

func TestMain(m *testing.M) { fakelaunch.Main(m) }

const patience = 60 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func descriptors() int { return len(must(os.ReadDir("/proc/self/fd"))) }

// machine is a link with its filter, and the outside world's DNS. Every name
// is at workstation.Public unless resolve says otherwise.
type machine struct {
	testing.TB
	link    *filter.Link
	watched atomic.Bool
	stop    func()

	mu        sync.Mutex
	decisions []job.Decision
	traffic   map[string]job.Traffic // by host and port
	zone      map[string]string
	records   []dns.RR // other than addresses
	queries   []string
}

// newMachine also checks that the test leaves no goroutine or descriptor.
func newMachine(t testing.TB) *machine {
	running, open := goleak.IgnoreCurrent(), descriptors()
	t.Cleanup(func() {
		goleak.VerifyNone(t, running)
		eventually(t, "every descriptor to close", func() bool { return descriptors() <= open })
	})
	m := &machine{TB: t, zone: map[string]string{}, traffic: map[string]job.Traffic{}}
	server := &dns.Server{PacketConn: must(workstation.ListenPacket("udp", workstation.Resolver+":53")), Handler: m}
	stream := &dns.Server{Listener: must(workstation.Listen("tcp", workstation.Resolver+":53")), Handler: m}
	go func() { _ = server.ActivateAndServe() }()
	go func() { _ = stream.ActivateAndServe() }()
	m.link = filter.New("p", m.watched.Load)
	m.startFilter()
	t.Cleanup(func() {
		m.stop()
		server.PacketConn.Close()
		stream.Listener.Close()
	})
	return m
}

func (m *machine) startFilter() {
	near, far, err := wire.Pair()
	conn := must(wire.FromFile(must(far, err)))
	var both sync.WaitGroup
	both.Go(func() { _ = m.link.Serve(near) })
	both.Go(func() {
		if err := egress.Main(conn); err != nil {
			m.Error(err)
		}
	})
	m.stop = func() {
		conn.Close()
		both.Wait()
	}
}

// resolve puts a name at an address, or nowhere.
func (m *machine) resolve(name, address string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.zone[name+"."] = address
}

func (m *machine) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	m.mu.Lock()
	defer m.mu.Unlock()
	q, reply := query.Question[0], new(dns.Msg).SetReply(query)
	m.queries, reply.RecursionAvailable = append(m.queries, q.Name), true
	address, known := m.zone[q.Name]
	if !known {
		address = workstation.Public
	}
	header := dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET}
	switch addr, err := netip.ParseAddr(address); {
	case err != nil:
		reply.Rcode = dns.RcodeNameError
	case addr.Is4() && q.Qtype == dns.TypeA:
		reply.Answer = []dns.RR{&dns.A{Hdr: header, A: addr.AsSlice()}}
	case addr.Is6() && q.Qtype == dns.TypeAAAA:
		reply.Answer = []dns.RR{&dns.AAAA{Hdr: header, AAAA: addr.AsSlice()}}
	}
	for _, record := range m.records {
		if record.Header().Name == q.Name && (record.Header().Rrtype == q.Qtype || record.Header().Rrtype == dns.TypeCNAME) {
			if record.Header().Rrtype == dns.TypeCNAME {
				reply.Answer = nil // an alias has no records of its own
			}
			reply.Answer = append(reply.Answer, record)
			reply.Extra = []dns.RR{must(dns.NewRR("glue.test. A " + workstation.Public))}
		}
	}
	if w.LocalAddr().Network() == "udp" {
		reply.Truncate(dns.MinMsgSize)
	}
	_ = w.WriteMsg(reply)
}

// take returns the decisions since the last call, each as "host:port reason".
func (m *machine) take() (lines []string) {
	if err := m.link.Sync(); err != nil {
		m.Fatal(err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, d := range m.decisions {
		lines = append(lines, slices.Repeat([]string{fmt.Sprint(d.HostPort(), " ", d.Reason)}, max(d.Count, 1))...)
	}
	m.decisions = nil
	return lines
}

func (m *machine) decided(want ...string) {
	m.Helper()
	if got := m.take(); !slices.Equal(got, want) {
		m.Errorf("the decisions are %q, want %q", got, want)
	}
}

// serve runs handle for each connection to listener, and returns its port.
func (m *machine) serve(listener net.Listener, handle func(net.Conn)) string {
	m.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func (m *machine) serveOutside(port string, handle func(net.Conn)) {
	m.serve(must(workstation.Listen("tcp", ":"+port)), handle)
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, struct{ io.Reader }{conn}) }

// web answers each HTTP request with its host.
func web(conn net.Conn) {
	for reader := bufio.NewReader(conn); ; {
		request, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, request.Body)
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\nsite %s", len(request.Host)+5, request.Host)
	}
}

// sandbox is a network, seen from inside.
type sandbox struct {
	*machine
	network   *filter.Network
	namespace *netns.Namespace
	detach    func()
}

func rules(mode netrule.Mode, allow ...string) egress.Config {
	config := egress.Config{Project: "p", Rules: netrule.Set{Mode: mode}}
	for _, text := range allow {
		config.Rules.Allow = append(config.Rules.Allow, must(netrule.Parse(text)))
	}
	return config
}

// attach makes the network of one of the project p's drafts, or its own.
func (m *machine) attach(draft string, config egress.Config) *sandbox {
	s := &sandbox{machine: m, namespace: must(netns.New(child.Root()))}
	s.network = must(m.link.Add(s.namespace, draft, func(d job.Decision) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if sum := m.traffic[d.HostPort()]; d.Traffic != nil {
			m.traffic[d.HostPort()] = job.Traffic{Sent: sum.Sent + d.Traffic.Sent, Received: sum.Received + d.Traffic.Received}
		} else {
			m.decisions = append(m.decisions, d)
		}
	}))
	s.detach = sync.OnceFunc(s.network.Close)
	m.Cleanup(s.detach)
	s.update(config)
	return s
}

func (s *sandbox) configure(config egress.Config) error {
	return s.network.Configure(func() job.Network { return must(config.Pack()) })
}

func (s *sandbox) update(config egress.Config) {
	s.Helper()
	if err := s.configure(config); err != nil {
		s.Fatal(err)
	}
}

func (s *sandbox) dialAddress(network, address string) (conn net.Conn, err error) {
	err = osthread.Run(func() error {
		if err = s.namespace.Enter(); err == nil {
			conn, err = net.Dial(network, address)
		}
		return err
	})
	return conn, err
}

// lookup asks the sandbox's resolver. over is "udp" or "tcp", and family "ip4" or "ip6".
func (s *sandbox) lookup(over, family, name string) string {
	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return s.dialAddress(over, "127.0.0.1:53")
	}}
	return must(resolver.LookupNetIP(context.Background(), family, name))[0].Unmap().String()
}

// dial returns a connection that is closed with the test. If it was refused
// before the dial returned, its reads and writes fail.
func (s *sandbox) dial(address string) net.Conn {
	host, port, err := net.SplitHostPort(address)
	if _, notAddress := netip.ParseAddr(must(host, err)); notAddress != nil {
		host = s.lookup("udp", "ip4", host)
	}
	conn, err := s.dialAddress("tcp", net.JoinHostPort(host, port))
	if err != nil {
		conn, _ = net.Pipe()
		conn.Close()
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	s.Cleanup(func() { conn.Close() })
	return conn
}

// echoes reports whether conn leads to an echo server. It panics if conn hangs.
func echoes(conn net.Conn) bool {
	const ping = "\x00ping"
	_, _ = io.WriteString(conn, ping)
	reply, err := io.ReadAll(io.LimitReader(conn, int64(len(ping))))
	if os.IsTimeout(err) {
		panic(err)
	}
	return string(reply) == ping
}

func (s *sandbox) reaches(address string, want bool) {
	s.Helper()
	conn := s.dial(address)
	defer conn.Close()
	if echoes(conn) != want {
		s.Errorf("%s: reached is not %v", address, want)
	}
}

// get sends a request for host, and returns the status and body.
func get(conn net.Conn, host string) string {
	fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", host)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %s", response.StatusCode, must(io.ReadAll(response.Body)))
}

func contains(t testing.TB, got string, want ...string) {
	t.Helper()
	for _, part := range want {
		if !strings.Contains(got, part) {
			t.Errorf("%q lacks %q", got, part)
		}
	}
}
