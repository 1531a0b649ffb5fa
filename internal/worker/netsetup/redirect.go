package netsetup

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// redirect loads these rules into the calling thread's namespace:
//
//	table inet agentuser {
//		chain output {
//			type nat hook output priority dstnat
//			meta nfproto ipv4 udp dport 53 redirect to :53
//			ip daddr 127.0.0.0/8 accept      # and the namespace's three other addresses
//			meta l4proto tcp redirect to :15
//			drop                             # the sender gets EPERM
//		}
//	}
//
// Close the result last: soon after its use, that waits for an RCU grace period.
func redirect() (*nftables.Conn, error) {
	conn, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return nil, err
	}
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: "agentuser"})
	chain := conn.AddChain(&nftables.Chain{
		Table: table, Name: "output",
		Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityNATDest,
	})
	rule := func(parts ...[]expr.Any) {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(parts...)})
	}
	rule(metaIs(expr.MetaKeyNFPROTO, unix.NFPROTO_IPV4), metaIs(expr.MetaKeyL4PROTO, unix.IPPROTO_UDP), portIs(resolverPort), redirectTo(resolverPort))
	for _, inside := range []netip.Prefix{
		netip.MustParsePrefix("127.0.0.0/8"), netip.PrefixFrom(own4(), 32),
		netip.PrefixFrom(netip.IPv6Loopback(), 128), netip.PrefixFrom(own6(), 128),
	} {
		rule(destinationIn(inside), verdict(expr.VerdictAccept))
	}
	rule(metaIs(expr.MetaKeyL4PROTO, unix.IPPROTO_TCP), redirectTo(filterPort))
	rule(verdict(expr.VerdictDrop))
	if err := conn.Flush(); err != nil {
		_ = conn.CloseLasting()
		return nil, err
	}
	return conn, nil
}

const register = 1

func metaIs(key expr.MetaKey, value byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: key, Register: register}, &expr.Cmp{Register: register, Data: []byte{value}}}
}

func payloadIs(base expr.PayloadBase, offset uint32, want []byte) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: register, Base: base, Offset: offset, Len: uint32(len(want))},
		&expr.Cmp{Register: register, Data: want},
	}
}

func portIs(port uint16) []expr.Any {
	const destinationPort = 2
	return payloadIs(expr.PayloadBaseTransportHeader, destinationPort, binary.BigEndian.AppendUint16(nil, port))
}

// destinationIn takes only prefixes of whole bytes.
func destinationIn(prefix netip.Prefix) []expr.Any {
	family, offset := byte(unix.NFPROTO_IPV4), uint32(16)
	if prefix.Addr().Is6() {
		family, offset = unix.NFPROTO_IPV6, 24
	}
	return slices.Concat(metaIs(expr.MetaKeyNFPROTO, family),
		payloadIs(expr.PayloadBaseNetworkHeader, offset, prefix.Addr().AsSlice()[:prefix.Bits()/8]))
}

func redirectTo(port uint16) []expr.Any {
	return []expr.Any{
		&expr.Immediate{Register: register, Data: binary.BigEndian.AppendUint16(nil, port)},
		&expr.Redir{RegisterProtoMin: register},
	}
}

func verdict(kind expr.VerdictKind) []expr.Any { return []expr.Any{&expr.Verdict{Kind: kind}} }
