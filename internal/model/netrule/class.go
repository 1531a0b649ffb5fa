package netrule

import "net/netip"

// Class is a kind of address. All but Internet need a grant that names the address.
type Class string

// The classes.
const (
	Internet  Class = "public"     // with the documentation ranges, so that tests can stand a host there
	Loopback  Class = "loopback"   // the machine's, not the sandbox's
	Private   Class = "private"    // RFC 1918 and unique local
	LinkLocal Class = "link-local" // and cloud metadata services, wherever they live
	CGNAT     Class = "cgnat"      // RFC 6598, where Tailscale's peers are too
	Reserved  Class = "reserved"   // not routed on the internet
	Unusable  Class = "unusable"   // unspecified, multicast or broadcast: no grant helps
)

// Classify returns addr's class. An IPv6 address that carries an IPv4 one
// (mapped, NAT64, 6to4) has the class of that one.
func Classify(addr netip.Addr) Class {
	addr = carried(addr)
	within := func(ranges ...string) bool {
		for _, text := range ranges {
			if netip.MustParsePrefix(text).Contains(addr) {
				return true
			}
		}
		return false
	}
	switch {
	case !addr.IsValid(), addr.IsUnspecified(), addr.IsMulticast(), within("0.0.0.0/8", "255.255.255.255/32"):
		return Unusable
	case addr.IsLoopback():
		return Loopback
	case addr.IsLinkLocalUnicast(), within("168.63.129.16/32", "100.100.100.200/32", "fd00:ec2::/32"): // Azure, Alibaba, AWS
		return LinkLocal
	case addr.IsPrivate():
		return Private
	case within("100.64.0.0/10"):
		return CGNAT
	case within("192.0.0.0/24", "192.88.99.0/24", "198.18.0.0/15", "240.0.0.0/4", "2001::/23"), addr.Is6() && !within("2000::/3"):
		return Reserved
	}
	return Internet
}

// plain drops the spellings that do not change where an address leads.
func plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// carried returns the IPv4 address that a translator would deliver addr to, else addr.
func carried(addr netip.Addr) netip.Addr {
	addr = plain(addr)
	b := addr.As16()
	switch {
	case [12]byte(b[:12]) == [12]byte{0x00, 0x64, 0xff, 0x9b}:
		return netip.AddrFrom4([4]byte(b[12:]))
	case b[0] == 0x20 && b[1] == 0x02:
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return addr
}

func isLocalhost(addr netip.Addr) bool {
	return addr == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || addr == netip.IPv6Loopback()
}
