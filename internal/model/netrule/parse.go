package netrule

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"

	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

const (
	// MaxName is the length of the longest name in DNS.
	MaxName  = 253
	maxLabel = 63
	maxText  = 4096 // room for a pasted URL

	forms = "Write a host as example.com, *.example.com, example.com:22, localhost:5432, 192.168.1.20 or 10.0.0.0/24."
)

// Parse reads a host as a person types or pastes it: in any case, with spaces
// around it or a trailing dot, in any script, or as part of a URL or git remote.
// It refuses rules that are too broad to have been meant. Its errors never
// repeat a URL's password, path or query.
func Parse(text string) (Rule, error) {
	rule, err := parse(text)
	if err != nil {
		return Rule{}, err
	}
	const instead = `Name the hosts that you need, or set mode = "public" to allow the whole internet.`
	first := rule.addresses.Addr()
	switch {
	case rule.subdomains && isRegistry(rule.name):
		return Rule{}, hint.Errorf("%s is too broad: anyone can register a name there", rule.Host()).Next(instead)
	case first.Is4() && rule.addresses.Bits() < 8, first.Is6() && rule.addresses.Bits() < 7:
		return Rule{}, hint.Errorf("%s is too broad: it covers much of the internet", rule.Host()).Next(instead)
	case rule.name == Localhost && rule.port == 0:
		return Rule{}, hint.Errorf("localhost needs a port").Next("Name the one service that the agent may use, as in localhost:5432.")
	case first.IsValid() && Classify(first) == Unusable:
		return Rule{}, hint.Errorf("%s is not the address of a host", rule.Host()).Next(forms)
	}
	return rule, nil
}

// ParseDenial is like Parse, for an entry of the administrator's denied hosts.
func ParseDenial(text string) (Denial, error) {
	rule, err := parse(text)
	return Denial{rule}, err
}

// isRegistry reports whether name is a top-level domain or one like co.uk.
// Suffixes that a company runs, such as githubusercontent.com, are not.
func isRegistry(name string) bool {
	suffix, icann := publicsuffix.PublicSuffix(name)
	return !strings.Contains(name, ".") || icann && suffix == name
}

func parse(text string) (Rule, error) {
	if len(text) > maxText {
		return Rule{}, hint.Errorf("a host of %d bytes is too long", len(text)).Next(forms)
	}
	text = strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
	scheme, authority := authorityOf(text)
	rule, err := parseAuthority(authority)
	if err == nil && scheme != "" && rule.port == 0 {
		rule.port, err = portOfScheme(scheme, rule.name == Localhost)
	}
	if err != nil {
		if strings.Contains(text, "@") { // what looks like a port may begin a password with a slash in it
			authority, _, _ = strings.Cut(authority, ":")
		}
		return Rule{}, hint.Errorf("%q is not a host: %w", safetext.Clip(authority, 80), err).Next(forms)
	}
	return rule, nil
}

// authorityOf cuts text down to its host and port.
func authorityOf(text string) (scheme, authority string) {
	if before, after, ok := strings.Cut(text, "://"); ok && !strings.ContainsAny(before, "/?#@") {
		scheme, text = strings.ToLower(before), after
	} else if host, _, _ := strings.Cut(strings.TrimPrefix(text, "["), "/"); isAddress(host) {
		return "", text // a slash begins a range's length, not a path
	}
	if end := strings.IndexAny(text, `/\?#`); end >= 0 {
		text = text[:end]
	}
	at := strings.LastIndex(text, "@")
	if at <= 0 {
		return scheme, text
	}
	text = text[at+1:]
	if host, path, ok := strings.Cut(text, ":"); ok && scheme == "" && !strings.HasPrefix(host, "[") && !isDigits(path) {
		return "ssh", host // git@github.com:owner/repo.git
	}
	return scheme, text
}

func portOfScheme(scheme string, exact bool) (uint16, error) {
	_, transport, _ := strings.Cut(scheme, "+") // git+ssh, sparse+https
	if transport == "" {
		transport = scheme
	}
	var port uint16
	switch transport {
	case "http", "ws":
		port = 80
	case "https", "wss":
		port = 443
	case "ssh", "sftp":
		return 22, nil
	case "git":
		return 9418, nil
	default:
		return 0, errors.New("a URL of this kind needs its port")
	}
	if !exact {
		port = 0
	}
	return port, nil
}

func parseAuthority(text string) (rule Rule, err error) {
	host, port, hasPort := SplitPort(text)
	if hasPort {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return Rule{}, errors.New("a port is a number from 1 to 65535")
		}
		rule.port = uint16(number)
	}
	if strings.Contains(host, "/") || isAddress(host) {
		rule.addresses, err = parseRange(host)
		if rule.addresses.IsSingleIP() && isLocalhost(rule.addresses.Addr()) {
			rule.name, rule.addresses = Localhost, netip.Prefix{}
		}
		return rule, err
	}
	if host == "*" {
		return Rule{}, errors.New(`it would match everything, which is what mode = "public" is for`)
	}
	host, rule.subdomains = strings.CutPrefix(host, "*.")
	if strings.Contains(host, "*") {
		return Rule{}, errors.New(`a wildcard can only be a leading "*."`)
	}
	if strings.ContainsFunc(host, func(r rune) bool { return r >= utf8.RuneSelf }) {
		if host, err = idna.Lookup.ToASCII(host); err != nil || !utf8.ValidString(text) {
			return Rule{}, errors.New("it is not a valid international name")
		}
	}
	rule.name, err = canonicalName(host)
	return rule, err
}

// SplitPort splits "host:port" or "[host]:port", where the port is optional.
// A bare IPv6 address has none.
func SplitPort(text string) (host, port string, hasPort bool) {
	if inner, ok := strings.CutPrefix(text, "["); ok {
		host, rest, closed := strings.Cut(inner, "]")
		port, hasPort = strings.CutPrefix(rest, ":")
		if closed && strings.Contains(host, ":") && (hasPort || rest == "") {
			return host, port, hasPort
		}
	} else if strings.Count(text, ":") == 1 {
		return strings.Cut(text, ":")
	}
	return text, "", false
}

func parseRange(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		if addr.Zone() != "" {
			return netip.Prefix{}, errors.New("an address cannot name an interface")
		}
		return netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return netip.Prefix{}, errors.New("a range is an address, a slash and a number of bits")
	}
	const mappedBits = 96
	if prefix = prefix.Masked(); prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappedBits)
	}
	return prefix, nil
}

// CanonicalHost gives the one spelling of a name or address as it appears on
// the wire. Unlike Parse it guesses nothing: it takes only ASCII, and no port
// or zone. A zone may be any text, so it could hold a name that goes unchecked.
func CanonicalHost(host string) (string, error) {
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		return plain(addr).String(), nil
	}
	return canonicalName(host)
}

func canonicalName(name string) (string, error) {
	name = strings.TrimSuffix(name, ".")
	if name == "" {
		return "", errors.New("the name is empty")
	}
	if len(name) > MaxName {
		return "", fmt.Errorf("a name has at most %d characters", MaxName)
	}
	for _, r := range name {
		if r >= utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r) {
			return "", fmt.Errorf("a name cannot contain %q", r)
		}
	}
	name = strings.ToLower(name)
	var last string
	for last = range strings.SplitSeq(name, ".") {
		if last == "" || len(last) > maxLabel || last[0] == '-' {
			return "", fmt.Errorf("each part of a name has 1 to %d characters, and no hyphen first", maxLabel)
		}
	}
	// C libraries read 127.1, 2130706433 and 0x7f000001 as addresses.
	if isDigits(last) || strings.HasPrefix(last, "0x") {
		return "", errors.New("it is neither a name nor a complete address")
	}
	return name, nil
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }
