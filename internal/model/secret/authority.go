package secret

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"agentuser/internal/model/netrule"
	"agentuser/internal/sys/hint"
)

// Authority is a project's certificate authority. The zero value vouches for nothing.
//
// Its key and name never change. When its scope does, only its certificate is
// made anew, so a program that has read the old one goes on trusting the hosts
// that it named, and no others.
type Authority struct {
	Key         Value  `json:"key"`         // the P-256 scalar, in hex
	Certificate []byte `json:"certificate"` // DER
}

// Scope is the hosts whose TLS the filter may open.
// The authority is name-constrained to Hosts and their subdomains, unless Any is set
// because git.push needs to see the requests to nearly every host.
type Scope struct {
	Hosts []netrule.Rule
	Any   bool
}

// IsEmpty reports whether the filter opens nothing.
func (s Scope) IsEmpty() bool { return len(s.Hosts) == 0 && !s.Any }

// Seed is the file from which a project's authority gets its key: its format's
// version, a space and random text.
//
// It is kept with the secrets, and lasts until the project is transferred or removed.
// The settings editor and the project's filter get the key, and no sandbox does.
type Seed struct {
	Name string
	Data []byte
	// UID is the project's, which no other project has had.
	UID uint32
}

// NewAuthority returns the same bytes for the same seed and scope.
func NewAuthority(seed Seed, scope Scope) (Authority, error) {
	if scope.IsEmpty() {
		return Authority{}, nil
	}
	key, scalar, err := seed.key()
	if err != nil {
		return Authority{}, err
	}
	public, err := key.PublicKey.Bytes()
	if err != nil {
		return Authority{}, err
	}
	id := sha256.Sum256(public)
	root := template(fmt.Sprintf("agentuser project authority %x", id[:6]))
	root.IsCA, root.MaxPathLenZero, root.KeyUsage, root.SubjectKeyId = true, true, x509.KeyUsageCertSign, id[:20]
	if !scope.Any {
		constrain(root, scope.Hosts)
	}
	// NSS refuses two certificates with one issuer and one number.
	serial := sha256.Sum256(fmt.Append(nil, root.PermittedDNSDomains, root.PermittedIPRanges))
	root.SerialNumber = new(big.Int).SetBytes(serial[:16])
	// Without a source of randomness, the signature is RFC 6979's.
	certificate, err := x509.CreateCertificate(nil, root, root, key.Public(), key)
	if err != nil {
		return Authority{}, fmt.Errorf("make the project's authority: %w", err)
	}
	return Authority{Key: Value(fmt.Sprintf("%x", scalar)), Certificate: certificate}, nil
}

func (s Seed) key() (*ecdsa.PrivateKey, []byte, error) {
	const leastText = 26 // 128 bits in base32
	text, known := strings.CutPrefix(strings.TrimSpace(string(s.Data)), "1 ")
	if !known || len(text) < leastText {
		return nil, nil, hint.Errorf("%s is damaged, or is a newer agentuser's", s.Name).Next("Have root remove it, and start the project's sessions again.")
	}
	for attempt := 0; ; attempt++ { // one value in 2^32 is no scalar
		scalar, err := hkdf.Key(sha256.New, []byte(text), nil, fmt.Sprint("agentuser authority ", s.UID, attempt), 32)
		if err != nil {
			return nil, nil, err
		}
		if key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar); err == nil {
			return key, scalar, nil
		}
	}
}

// constrain keeps an authority from vouching for any but these hosts and their subdomains.
func constrain(root *x509.Certificate, hosts []netrule.Rule) {
	var names []string
	var ranges []netip.Prefix
	for _, host := range hosts {
		if host.Name() != "" {
			names = append(names, host.Name())
		} else if addr, err := netip.ParseAddr(host.Host()); err == nil {
			ranges = append(ranges, netip.PrefixFrom(addr, addr.BitLen()))
		} else if prefix, err := netip.ParsePrefix(host.Host()); err == nil {
			ranges = append(ranges, prefix)
		}
	}
	if slices.Contains(names, netrule.Localhost) {
		ranges = append(ranges, netip.MustParsePrefix("127.0.0.1/32"), netip.MustParsePrefix("::1/128"))
	}
	// A kind of name of which none is permitted would not be constrained at all.
	if len(names) == 0 {
		names = []string{"invalid"}
	}
	if len(ranges) == 0 {
		root.ExcludedIPRanges = networks([]netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")})
	}
	slices.Sort(names)
	slices.SortFunc(ranges, netip.Prefix.Compare)
	root.PermittedDNSDomainsCritical = true
	root.PermittedDNSDomains, root.PermittedIPRanges = slices.Compact(names), networks(slices.Compact(ranges))
}

func networks(ranges []netip.Prefix) (all []*net.IPNet) {
	for _, r := range ranges {
		all = append(all, &net.IPNet{IP: r.Addr().AsSlice(), Mask: net.CIDRMask(r.Bits(), r.Addr().BitLen())})
	}
	return all
}

// PEM returns the authority's certificate, or nil for the zero Authority.
func (a Authority) PEM() []byte {
	if len(a.Certificate) == 0 {
		return nil
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Certificate})
}

// template makes certificates that hold whatever a clock says. Expiry would
// protect nothing, as only the project's own sandboxes trust them.
func template(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:              time.Date(2100, time.January, 1, 0, 0, 0, 0, time.UTC),
		BasicConstraintsValid: true,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
}
