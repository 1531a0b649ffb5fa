package secret

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

// authority is a project's certificate authority and what it has issued.
//
// Its key and name never change. When the hosts do, only its certificate is
// made anew, so a program that has read the old one goes on trusting the hosts
// that it named, and no others.
type authority struct {
	Key         []byte            `json:"key"`
	Certificate []byte            `json:"certificate"` // empty while there is no host
	ServerKey   []byte            `json:"server_key"`
	Servers     map[string][]byte `json:"servers"` // certificates, by "name:port"
}

// certify issues certificates for exactly these hosts.
func (a *authority) certify(hosts []string) error {
	a.Certificate, a.Servers = nil, map[string][]byte{}
	if len(hosts) == 0 {
		return nil // an empty list of permitted names would permit them all
	}
	key, err := loadOrMakeKey(&a.Key)
	if err != nil {
		return err
	}
	serverKey, err := loadOrMakeKey(&a.ServerKey)
	if err != nil {
		return err
	}
	names := make([]string, len(hosts))
	for i, host := range hosts {
		if names[i], _, err = net.SplitHostPort(host); err != nil {
			return err
		}
	}

	public, err := key.PublicKey.Bytes()
	if err != nil {
		return err
	}
	id := sha256.Sum256(public)
	root := template(fmt.Sprintf("agentuser project authority %x", id[:6]))
	root.IsCA, root.MaxPathLenZero, root.KeyUsage, root.SubjectKeyId = true, true, x509.KeyUsageCertSign, id[:20]
	root.PermittedDNSDomainsCritical, root.PermittedDNSDomains = true, slices.Compact(slices.Clone(names))
	root.ExcludedIPRanges = []*net.IPNet{
		{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)},
		{IP: net.IPv6zero, Mask: net.CIDRMask(0, 128)},
	}
	if a.Certificate, err = x509.CreateCertificate(rand.Reader, root, root, key.Public(), key); err != nil {
		return err
	}
	// One for each host, so that no client shares a connection between two.
	for i, host := range hosts {
		server := template("agentuser filter")
		server.KeyUsage, server.DNSNames = x509.KeyUsageDigitalSignature, names[i:i+1]
		if a.Servers[host], err = x509.CreateCertificate(rand.Reader, server, root, serverKey.Public(), key); err != nil {
			return err
		}
	}
	return nil
}

// template makes certificates that outlast the project: expiry would protect
// nothing, as only its own sandbox trusts them.
func template(name string) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             now.AddDate(0, 0, -7),
		NotAfter:              now.AddDate(20, 0, 0),
		BasicConstraintsValid: true,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
}

func loadOrMakeKey(der *[]byte) (*ecdsa.PrivateKey, error) {
	if len(*der) == 0 {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err == nil {
			*der, err = x509.MarshalPKCS8PrivateKey(key)
		}
		return key, err
	}
	parsed, err := x509.ParsePKCS8PrivateKey(*der)
	key, ok := parsed.(*ecdsa.PrivateKey)
	if err != nil || !ok {
		return nil, errors.New("a stored key is damaged")
	}
	return key, nil
}
