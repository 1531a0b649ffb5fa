package netns_test

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/root/netns"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/osthread"
	"agentuser/tests/fakelaunch"
	"agentuser/tests/workstation"
)

func TestMain(m *testing.M) { fakelaunch.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newNamespace(t *testing.T) *netns.Namespace {
	n := must(netns.New(child.Root()))
	t.Cleanup(func() { n.Close() })
	return n
}

func inside[T any](n *netns.Namespace, f func() (T, error)) (value T, err error) {
	err = osthread.Run(func() error {
		if err = n.Enter(); err == nil {
			value, err = f()
		}
		return err
	})
	return value, err
}

func dial(n *netns.Namespace, network, address string) (net.Conn, error) {
	return inside(n, func() (net.Conn, error) { return net.Dial(network, address) })
}

func TestThereIsOnlyLoopbackAndNothingAnswersWithoutTheFilter(t *testing.T) {
	n := newNamespace(t)
	if interfaces := must(inside(n, net.Interfaces)); len(interfaces) != 1 || interfaces[0].Name != "lo" {
		t.Errorf("interfaces: %v", interfaces)
	}
	if err := unix.Shutdown(int(n.FilterSockets[0].Fd()), unix.SHUT_RD); err != nil { // the helper may still have its copy
		t.Fatal(err)
	}
	server := must(workstation.Listen("tcp", workstation.Public+":0"))
	defer server.Close()
	must(net.Dial("tcp", server.Addr().String())).Close()
	if _, err := dial(n, "tcp", server.Addr().String()); !errors.Is(err, unix.ECONNREFUSED) {
		t.Errorf("from inside: %v", err)
	}
}

func TestTCPToTheOutsideArrivesAtTheFilter(t *testing.T) {
	n := newNamespace(t)
	listener := must(net.FileListener(n.FilterSockets[0]))
	defer listener.Close()
	for _, address := range []string{workstation.Public + ":443", "[" + workstation.PublicV6 + "]:22", workstation.LAN + ":53"} {
		client := must(dial(n, "tcp", address))
		accepted := must(listener.Accept())
		if accepted.RemoteAddr().String() != client.LocalAddr().String() {
			t.Errorf("%s: accepted %s, not %s", address, accepted.RemoteAddr(), client.LocalAddr())
		}
		client.Close()
		accepted.Close()
	}
}

func TestASandboxReachesItsOwnServers(t *testing.T) {
	n := newNamespace(t)
	file := must(n.Listen(3000))
	defer file.Close()
	for _, address := range must(inside(n, net.InterfaceAddrs)) {
		must(dial(n, "tcp", net.JoinHostPort(address.(*net.IPNet).IP.String(), "3000"))).Close()
	}
	if _, err := dial(newNamespace(t), "tcp", "127.0.0.1:3000"); !errors.Is(err, unix.ECONNREFUSED) {
		t.Errorf("from another namespace: %v", err)
	}
}

func TestUDPFailsAtOnceUnlessItIsDNSOrLocal(t *testing.T) {
	n := newNamespace(t)
	for address, want := range map[string]error{
		workstation.Public + ":443": unix.EPERM, "[" + workstation.PublicV6 + "]:443": unix.EPERM,
		workstation.Resolver + ":53": nil, "127.0.0.1:9999": nil, "[::1]:9999": nil,
	} {
		conn := must(dial(n, "udp", address))
		if _, err := conn.Write([]byte("x")); !errors.Is(err, want) {
			t.Errorf("%s: %v, want %v", address, err, want)
		}
		conn.Close()
	}
}

func TestSocketBelongsToTheNamespace(t *testing.T) {
	n := newNamespace(t)
	listener := must(n.Listen(3001))
	defer listener.Close()
	socket := must(n.Socket(unix.AF_INET, unix.SOCK_STREAM))
	defer socket.Close()
	if err := unix.Connect(int(socket.Fd()), &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: 3001}); err != nil {
		t.Error(err)
	}
	if _, err := n.Socket(unix.AF_INET, unix.SOCK_RAW); err == nil {
		t.Error("a raw socket is offered")
	}
}

func TestAddrconfigSeesBothFamilies(t *testing.T) {
	n := newNamespace(t)
	for database, address := range map[string]string{"ahostsv4": workstation.Public, "ahostsv6": workstation.PublicV6} {
		out, err := inside(n, exec.Command("getent", database, address).Output) // getent sets AI_ADDRCONFIG
		if err != nil || !strings.Contains(string(out), address) {
			t.Errorf("getent %s: %q, %v", database, out, err)
		}
	}
}

func TestCloseLeavesNoDescriptor(t *testing.T) {
	before := len(must(os.ReadDir("/proc/self/fd")))
	must(netns.New(child.Root())).Close()
	// Those for the helper close when it has been reaped.
	for deadline := time.Now().Add(time.Minute); len(must(os.ReadDir("/proc/self/fd"))) > before; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("there are more than the %d descriptors before", before)
		}
	}
}

func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		n := must(netns.New(child.Root()))
		b.Cleanup(n.Close)
	}
}
