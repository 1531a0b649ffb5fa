package engine

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"agentuser/internal/sys/nat"
)

const loopbackIndex = 1 // in every namespace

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
