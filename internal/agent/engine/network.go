package engine

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"agentuser/internal/model/status"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/nat"
)

// The sandbox's network has these two ports taken as well.
const (
	outboundPort = status.Port
	resolverPort = 53
)

const (
	loopbackIndex = 1 // in every namespace
	dialTime      = 30 * time.Second
)

// ownAddress is that of the engine's network, and the same as the sandbox's.
func ownAddress() netip.Addr { return netip.AddrFrom4([4]byte{198, 19, 255, 254}) }

func localhost() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// network is a network namespace. The zero value is the sandbox's, where this process
// runs. Another is a thread that has left that for good, and does what it is sent.
type network struct{ work chan func() }

// newNetwork makes a namespace that the engine's user namespace owns.
func newNetwork() (network, error) {
	n := network{make(chan func())}
	go func() {
		runtime.LockOSThread()
		for f := range n.work {
			f()
		}
	}()
	return n, n.do(func() error { return os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_NEWNET)) })
}

// do calls f in the namespace. Others wait for it, so f should not.
func (n network) do(f func() error) error {
	if n.work == nil {
		return f()
	}
	done := make(chan error)
	n.work <- func() { done <- f() }
	return <-done
}

// dial connects over "tcp" or "udp". Only the socket is made in the namespace's thread.
func (n network) dial(protocol string, to netip.AddrPort) (net.Conn, error) {
	family, kind := unix.AF_INET6, unix.SOCK_STREAM
	if to.Addr().Is4() {
		family = unix.AF_INET
	}
	if protocol == "udp" {
		kind = unix.SOCK_DGRAM
	}
	dialer := net.Dialer{Timeout: dialTime}
	if n.work != nil {
		dialer.Control = func(_, _ string, raw syscall.RawConn) (err error) {
			controlErr := raw.Control(func(fd uintptr) { err = n.do(func() error { return replaceSocket(int(fd), family, kind) }) })
			return errors.Join(controlErr, err)
		}
	}
	return dialer.Dial(protocol, to.String())
}

// replaceSocket puts a socket of the calling thread's namespace in the place of fd.
func replaceSocket(fd, family, kind int) error {
	made, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(made)
	return os.NewSyscallError("dup3", unix.Dup3(made, fd, unix.O_CLOEXEC))
}

// networks joins the sandbox's network and the engine's. No interface does: a connection
// ends in one of them, and this process makes a new one in the other.
type networks struct {
	sandbox, engine network
	streams, flows  slots
}

// connect sets up the engine's network, so that whatever leaves it starts again from the sandbox's, and meets its filter.
func (n *networks) connect() error {
	if err := n.engine.do(route); err != nil {
		return fmt.Errorf("set up its network: %w", err)
	}
	if err := n.engine.do(redirect); err != nil {
		return hint.Errorf("load its nftables rules: %w", err).
			Next("An administrator can load the kernel's modules: sudo modprobe -a nft_nat nft_fib_ipv4 nft_reject_ipv4")
	}
	own, resolver := ownAddress(), netip.AddrPortFrom(localhost(), resolverPort)
	_, dnsErr := n.forwardDatagrams(n.engine, netip.AddrPortFrom(own, resolverPort), n.sandbox, resolver, oneAnswer)
	_, streamErr := n.forwardStreams(n.engine, netip.AddrPortFrom(own, resolverPort), n.sandbox, always(resolver))
	_, outboundErr := n.forwardStreams(n.engine, netip.AddrPortFrom(own, outboundPort), n.sandbox, nat.OriginalDestination)
	return errors.Join(dnsErr, streamErr, outboundErr)
}

// route sends all of IPv4 that has no better route to loopback. IPv6 has no way out.
func route() error {
	h, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer h.Close()
	lo, err := h.LinkByIndex(loopbackIndex)
	if err != nil {
		return err
	}
	return errors.Join(
		h.LinkSetUp(lo),
		h.AddrAdd(lo, &netlink.Addr{IPNet: netlink.NewIPNet(ownAddress().AsSlice())}),
		h.RouteAdd(&netlink.Route{LinkIndex: loopbackIndex, Dst: &net.IPNet{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}}),
		// A daemon publishes on these when it is left the choice. The sandbox's own connections take lower ones.
		os.WriteFile("/proc/sys/net/ipv4/ip_local_port_range", []byte("61000 65535"), 0),
		os.WriteFile("/proc/sys/net/ipv4/tcp_tw_reuse", []byte("1"), 0),
	)
}

// redirect loads these rules, for the packets that take the default route. They come after the daemon's own, which publish ports.
//
//	table ip agentuser {
//		chain output, chain prerouting {
//			type nat priority dstnat + 1
//			udp dport 53 dnat to 198.19.255.254:53
//			meta l4proto tcp dnat to 198.19.255.254:15
//		}
//		chain output  { drop }    # the sender gets EPERM
//		chain forward { reject }
//	}
func redirect() error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "agentuser"})
	type addRule func(parts ...[]expr.Any)
	chain := func(name string, kind nftables.ChainType, hook *nftables.ChainHook, outbound []expr.Any) addRule {
		chain := conn.AddChain(&nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: hook, Priority: new(*nftables.ChainPriorityNATDest + 1)})
		return func(parts ...[]expr.Any) {
			conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(outbound, slices.Concat(parts...))})
		}
	}
	output := chain("output", nftables.ChainTypeNAT, nftables.ChainHookOutput, nat.LeavesBy(loopbackIndex))
	prerouting := chain("prerouting", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, nat.RoutedTo(loopbackIndex))
	forward := chain("forward", nftables.ChainTypeFilter, nftables.ChainHookForward, nat.LeavesBy(loopbackIndex))
	for _, rule := range []addRule{output, prerouting} {
		rule(nat.MetaIs(expr.MetaKeyL4PROTO, unix.IPPROTO_UDP), nat.PortIs(resolverPort), nat.SendTo(netip.AddrPortFrom(ownAddress(), resolverPort)))
		rule(nat.MetaIs(expr.MetaKeyL4PROTO, unix.IPPROTO_TCP), nat.SendTo(netip.AddrPortFrom(ownAddress(), outboundPort)))
	}
	output(nat.Verdict(expr.VerdictDrop))
	const administrativelyProhibited = 13
	forward([]expr.Any{&expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: administrativelyProhibited}})
	return conn.Flush()
}
