package secret

import (
	"encoding/pem"
	"slices"

	"agentuser/internal/sys/layout"
)

// GitConfig makes git offer a secret's placeholder to that secret's hosts.
const GitConfig = layout.TrustMount + "/" + gitFile

const (
	authorityFile = "authority.pem"
	bundleFile    = layout.TrustBundle
	javaFile      = "bundle.jks"
	gitFile       = "gitconfig"
)

// TrustVariables make the usual TLS libraries trust the project's authority.
func TrustVariables() map[string]string {
	const bundle = layout.TrustMount + "/" + bundleFile
	return map[string]string{
		"AWS_CA_BUNDLE":                    bundle,
		"CARGO_HTTP_CAINFO":                bundle,
		"CURL_CA_BUNDLE":                   bundle,
		"DENO_CERT":                        bundle,
		"GIT_SSL_CAINFO":                   bundle,
		"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": bundle,
		"JAVA_TOOL_OPTIONS":                "-Djavax.net.ssl.trustStore=" + layout.TrustMount + "/" + javaFile,
		"NODE_EXTRA_CA_CERTS":              bundle,
		"PIP_CERT":                         bundle,
		"REQUESTS_CA_BUNDLE":               bundle,
		"SSL_CERT_FILE":                    bundle,
	}
}

// Env returns the variables with which a session uses the secrets, and none for
// a project without secrets. They hold no value and no key.
func (s *Store) Env() map[string]string {
	secrets := s.inForce()
	if len(secrets) == 0 {
		return nil
	}
	env := TrustVariables()
	for _, secret := range secrets {
		env[secret.Name] = s.c.placeholder(secret.Name)
	}
	return env
}

// TrustFiles returns, by name, the files that a sandbox finds in
// layout.TrustMount. system is the machine's own authorities, as PEM.
func (s *Store) TrustFiles(system []byte) map[string][]byte {
	var ours []byte
	if certificate := s.c.Authority.Certificate; len(certificate) > 0 {
		ours = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	}
	bundle := slices.Concat(ours, system)
	return map[string][]byte{authorityFile: ours, bundleFile: bundle, javaFile: javaKeyStore(bundle), gitFile: s.gitConfig()}
}
