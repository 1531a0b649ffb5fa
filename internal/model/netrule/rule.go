package netrule

import (
	"net/netip"
	"strconv"
	"strings"
)

// Localhost is the name by which rules and destinations mean the machine's own loopback.
const Localhost = "localhost"

// Dest is a host and port that a sandbox wants to reach.
type Dest struct {
	// Host is a name or an address, in the form that CanonicalHost returns.
	Host string `json:"host"`
	Port uint16 `json:"port"`
}

// Addr returns the host as an address, if it is one.
func (d Dest) Addr() (netip.Addr, bool) {
	addr, err := netip.ParseAddr(d.Host)
	return plain(addr), err == nil
}

func (d Dest) String() string { return joinPort(d.Host, d.Port) }

// Rule returns the narrowest rule that a person would write to allow d.
// It reports false if no rule can, as for a multicast address.
func (d Dest) Rule() (Rule, bool) {
	text := d.String()
	if addr, _ := d.Addr(); isWebPort(d.Port) && d.Host != Localhost && !addr.IsLoopback() {
		text = d.Host
	}
	rule, err := Parse(text)
	return rule, err == nil && rule.Matches(d)
}

// Rule names hosts and ports. Rules that mean the same are equal under ==.
// The zero Rule matches nothing.
type Rule struct {
	name       string       // empty in a rule for addresses
	subdomains bool         // the names below name, and not name itself
	addresses  netip.Prefix // masked
	port       uint16       // 0: 80 and 443
}

// String returns the rule's canonical text, which Parse reads back.
func (r Rule) String() string { return joinPort(r.Host(), r.port) }

// Host returns the rule without its port: a name, "*.name", an address or a range.
func (r Rule) Host() string {
	switch {
	case r.subdomains:
		return "*." + r.name
	case !r.addresses.IsValid():
		return r.name
	case r.addresses.IsSingleIP():
		return r.addresses.Addr().String()
	}
	return r.addresses.String()
}

// Name returns the rule's name without any "*.", or "" for an address or range.
func (r Rule) Name() string { return r.name }

// IsWildcard reports whether the rule is for the subdomains of its Name.
func (r Rule) IsWildcard() bool { return r.subdomains }

// Port returns the rule's port, or 0 for 80 and 443.
func (r Rule) Port() uint16 { return r.port }

// Matches reports whether the rule names d.
func (r Rule) Matches(d Dest) bool { return r.matches(targetOf(d)) }

// target is a Dest whose host has been parsed, once for any number of rules.
type target struct {
	Dest
	addr netip.Addr // invalid for a name
}

func targetOf(d Dest) *target {
	addr, _ := d.Addr()
	return &target{d, addr}
}

func (r Rule) matches(t *target) bool {
	if r.port == 0 {
		return isWebPort(t.Port) && r.matchesHost(t)
	}
	return t.Port == r.port && r.matchesHost(t)
}

func (r Rule) matchesHost(t *target) bool {
	if t.addr.IsValid() {
		return r.addresses.Contains(t.addr) || r.name == Localhost && !r.subdomains && isLocalhost(t.addr)
	}
	if r.subdomains {
		front, found := strings.CutSuffix(t.Host, r.name)
		return found && strings.HasSuffix(front, ".")
	}
	return r.name != "" && t.Host == r.name
}

// Covers reports whether r matches everything that other does.
func (r Rule) Covers(other Rule) bool {
	if r.port != other.port && (r.port != 0 || !isWebPort(other.port)) {
		return false
	}
	return r.coversHosts(other)
}

func (r Rule) coversHosts(other Rule) bool {
	if other.addresses.IsValid() {
		return r.addresses.Bits() <= other.addresses.Bits() && r.addresses.Contains(other.addresses.Addr())
	}
	if other.subdomains {
		return r.subdomains && strings.HasSuffix("."+other.name, "."+r.name)
	}
	return r.matchesHost(&target{Dest: Dest{Host: other.name}})
}

// MarshalText returns String.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText calls Parse.
func (r *Rule) UnmarshalText(text []byte) (err error) {
	*r, err = Parse(string(text))
	return err
}

// Denial names hosts that the administrator forbids. It is written as a Rule
// is, but may be as broad as "*.zip", and without a port it means every port.
type Denial struct{ rule Rule }

func (d Denial) String() string { return d.rule.String() }

// Matches reports whether the denial names dest.
func (d Denial) Matches(dest Dest) bool { return d.matches(targetOf(dest)) }

func (d Denial) matches(t *target) bool {
	return (d.rule.port == 0 || d.rule.port == t.Port) && d.rule.matchesHost(t)
}

// Covers reports whether the denial leaves nothing of r.
func (d Denial) Covers(r Rule) bool {
	return d.rule.coversHosts(r) && (d.rule.port == 0 || d.rule.port == r.port)
}

// MarshalText returns String.
func (d Denial) MarshalText() ([]byte, error) { return d.rule.MarshalText() }

// UnmarshalText calls ParseDenial.
func (d *Denial) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDenial(string(text))
	return err
}

func isWebPort(port uint16) bool { return port == 80 || port == 443 }

func joinPort(host string, port uint16) string {
	if port == 0 {
		return host
	}
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	return host + ":" + strconv.Itoa(int(port))
}
