package secret

import (
	"bytes"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentuser/internal/sys/atomicfile"
)

// Where a sandbox sees the trust folder. The folder is mounted, not its files,
// so a running sandbox sees them change.
const (
	TrustMount = "/etc/agentuser-trust"
	// GitConfig makes git offer a secret's placeholder to that secret's hosts.
	GitConfig = TrustMount + "/" + gitFile
)

const (
	authorityFile = "authority.pem"
	bundleFile    = "bundle.pem" // the machine's authorities, and ours
	javaFile      = "bundle.jks"
	gitFile       = "gitconfig"
)

// trustVariables make the usual TLS libraries trust the project's authority.
func trustVariables() map[string]string {
	const bundle = TrustMount + "/" + bundleFile
	return map[string]string{
		"AWS_CA_BUNDLE":                    bundle,
		"CARGO_HTTP_CAINFO":                bundle,
		"CURL_CA_BUNDLE":                   bundle,
		"DENO_CERT":                        bundle,
		"GIT_SSL_CAINFO":                   bundle,
		"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": bundle,
		"JAVA_TOOL_OPTIONS":                "-Djavax.net.ssl.trustStore=" + TrustMount + "/" + javaFile,
		"NODE_EXTRA_CA_CERTS":              bundle,
		"PIP_CERT":                         bundle,
		"REQUESTS_CA_BUNDLE":               bundle,
		"SSL_CERT_FILE":                    bundle,
	}
}

// Sandbox is what a session needs to use the secrets. It holds no value and no
// key, and is zero for a project without secrets.
type Sandbox struct {
	// Env holds NAME=value pairs.
	Env []string
	// TrustDir is a folder that only root controls, to show read-only at TrustMount.
	TrustDir string
}

// Sandbox returns what a new session needs. It writes only if the machine's
// authorities have changed since the last time.
func (s Store) Sandbox() (Sandbox, error) {
	c, err := s.load()
	if err != nil || len(c.Secrets) == 0 {
		return Sandbox{}, err
	}
	if stamp, _ := os.ReadFile(s.stampPath()); !bytes.Equal(stamp, s.stamp(c)) {
		if err := s.locked(s.publish); err != nil {
			return Sandbox{}, err
		}
	}
	box := Sandbox{TrustDir: s.trustDir()}
	for name, value := range trustVariables() {
		box.Env = append(box.Env, name+"="+value)
	}
	for _, secret := range c.Secrets {
		box.Env = append(box.Env, secret.Name+"="+c.placeholder(secret.Name))
	}
	slices.Sort(box.Env)
	return box, nil
}

func (s Store) trustDir() string  { return filepath.Join(s.dir, "trust") }
func (s Store) stampPath() string { return filepath.Join(s.dir, "trust.stamp") }

// systemBundle finds the machine's authorities. It may have none.
func (s Store) systemBundle() (path string, info os.FileInfo) {
	for _, path := range s.systemBundles {
		if info, err := os.Stat(path); err == nil {
			return path, info
		}
	}
	return "", nil
}

// stamp identifies what the trust folder is made from. Every save makes a new
// certificate, so that stands for the secrets too.
func (s Store) stamp(c *contents) []byte {
	stamp := fmt.Appendf(nil, "%x", sha256.Sum256(c.Authority.Certificate))
	if path, info := s.systemBundle(); info != nil {
		stamp = fmt.Appendln(stamp, "", path, info.Size(), info.ModTime().UnixNano())
	}
	return stamp
}

// publish writes the trust folder. The caller holds the lock.
func (s Store) publish(c *contents) error {
	stamp := s.stamp(c)
	var ours, system []byte
	if len(c.Authority.Certificate) > 0 {
		ours = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Authority.Certificate})
	}
	if path, _ := s.systemBundle(); path != "" {
		var err error
		if system, err = os.ReadFile(path); err != nil {
			return err
		}
	}
	bundle := slices.Concat(ours, system)

	if err := os.MkdirAll(s.trustDir(), 0o700); err != nil {
		return err
	}
	if err := os.Chmod(s.trustDir(), 0o755); err != nil { //nolint:gosec // the agent reads it, and it holds nothing secret
		return err
	}
	files := map[string][]byte{authorityFile: ours, bundleFile: bundle, javaFile: javaKeyStore(bundle), gitFile: gitConfig(c)}
	for name, data := range files {
		if err := atomicfile.Write(filepath.Join(s.trustDir(), name), data, 0o644); err != nil {
			return err
		}
	}
	return atomicfile.Write(s.stampPath(), stamp, 0o600)
}

// gitConfig gives each host a credential helper that answers with the
// placeholder of the host's first secret. Names and placeholders need no quoting.
func gitConfig(c *contents) []byte {
	var config []byte
	for _, host := range c.hosts() {
		first := slices.IndexFunc(c.Secrets, func(s stored) bool { return slices.Contains(s.Hosts, host) })
		config = fmt.Appendf(config, `[credential "https://%s"]
	username = x-access-token
	helper = "!f() { cat >/dev/null; test $1 != get || echo password=%s; }; f"
`, strings.TrimSuffix(host, ":443"), c.placeholder(c.Secrets[first].Name))
	}
	return config
}
