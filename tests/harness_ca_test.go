package tests

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// worldCA holds the outside world's root alone, for programs that ignore systemBundle.
	worldCA      = "/etc/ssl/certs/outside-world.pem"
	systemBundle = "/etc/ssl/certs/ca-certificates.crt"
)

// An authority certifies any name that is asked of it.
type authority struct {
	key    *ecdsa.PrivateKey
	root   *x509.Certificate
	issued sync.Map // name to *tls.Certificate
}

// newTrustedAuthority makes an authority and adds it to the workstation's roots.
func newTrustedAuthority() (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := certificateTemplate("Outside World")
	template.IsCA, template.KeyUsage = true, x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	ca := &authority{key: key}
	if ca.root, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	bundle, err := os.ReadFile(systemBundle)
	if err != nil {
		return nil, err
	}
	return ca, errors.Join(os.WriteFile(worldCA, text, 0o644), os.WriteFile(systemBundle, append(bundle, text...), 0o644))
}

// certificate suits tls.Config.GetCertificate. A client that names no host gets
// one for the address that it dialled.
func (ca *authority) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name := hello.ServerName
	if name == "" {
		name = hello.Conn.LocalAddr().(*net.TCPAddr).IP.String()
	}
	if known, ok := ca.issued.Load(name); ok {
		return known.(*tls.Certificate), nil
	}
	template := certificateTemplate(name)
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if ip := net.ParseIP(name); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{name}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.root, key.Public(), ca.key)
	if err != nil {
		return nil, err
	}
	issued := &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	ca.issued.Store(name, issued)
	return issued, nil
}

func certificateTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		BasicConstraintsValid: true,
	}
}
