// Package nat has the parts of nftables rules that redirect connections, and tells where those were going.
package nat

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

const register = 1

// MetaIs matches a fact of one byte about the packet.
func MetaIs(key expr.MetaKey, value byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: key, Register: register}, &expr.Cmp{Register: register, Data: []byte{value}}}
}

func payloadIs(base expr.PayloadBase, offset uint32, want []byte) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: register, Base: base, Offset: offset, Len: uint32(len(want))},
		&expr.Cmp{Register: register, Data: want},
	}
}

// PortIs matches the destination port.
func PortIs(port uint16) []expr.Any {
	const destinationPort = 2
	return payloadIs(expr.PayloadBaseTransportHeader, destinationPort, binary.BigEndian.AppendUint16(nil, port))
}

// DestinationIn matches the destination address. It takes only prefixes of whole bytes.
func DestinationIn(prefix netip.Prefix) []expr.Any {
	family, offset := byte(unix.NFPROTO_IPV4), uint32(16)
	if prefix.Addr().Is6() {
		family, offset = unix.NFPROTO_IPV6, 24
	}
	return slices.Concat(MetaIs(expr.MetaKeyNFPROTO, family),
		payloadIs(expr.PayloadBaseNetworkHeader, offset, prefix.Addr().AsSlice()[:prefix.Bits()/8]))
}

// RedirectTo sends a connection to a port of the namespace's own.
func RedirectTo(port uint16) []expr.Any {
	return []expr.Any{
		&expr.Immediate{Register: register, Data: binary.BigEndian.AppendUint16(nil, port)},
		&expr.Redir{RegisterProtoMin: register},
	}
}

// SendTo sends an IPv4 connection to an address and a port.
func SendTo(to netip.AddrPort) []expr.Any {
	return []expr.Any{
		&expr.Immediate{Register: register, Data: to.Addr().AsSlice()},
		&expr.Immediate{Register: register + 1, Data: binary.BigEndian.AppendUint16(nil, to.Port())},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: register, RegProtoMin: register + 1},
	}
}

// RoutedTo matches a packet that is not for the namespace itself, and whose route leads to that interface.
// It is for the hook prerouting.
func RoutedTo(index uint32) []expr.Any {
	return []expr.Any{
		&expr.Fib{Register: register, FlagDADDR: true, ResultOIF: true},
		&expr.Cmp{Register: register, Data: binary.NativeEndian.AppendUint32(nil, index)},
	}
}

// LeavesBy is RoutedTo for the hooks that come after routing.
func LeavesBy(index uint32) []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: expr.MetaKeyOIF, Register: register},
		&expr.Cmp{Register: register, Data: binary.NativeEndian.AppendUint32(nil, index)},
		&expr.Fib{Register: register, FlagDADDR: true, ResultADDRTYPE: true},
		&expr.Cmp{Register: register, Op: expr.CmpOpNeq, Data: binary.NativeEndian.AppendUint32(nil, unix.RTN_LOCAL)},
	}
}

// Verdict ends a rule.
func Verdict(kind expr.VerdictKind) []expr.Any { return []expr.Any{&expr.Verdict{Kind: kind}} }
