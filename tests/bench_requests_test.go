//go:build bench

package tests

import (
	"testing"
)

// benchReadOnly is benchDownload from a host in network.read_only, so the filter decrypts and encrypts every byte.
func benchReadOnly(t *testing.T, r *benchTable) {
	h, p := newGibibyteHost(t), newProject(t)
	p.setReadOnly(h.name)
	for _, version := range []string{"1.1", "2"} {
		script := downloadScript(h, version)
		s := interleave(7,
			func() float64 { return downloadRate(p.ssh(script), version) },
			func() float64 { return downloadRate(p.sh(script), version) },
		)
		r.compare("1 GiB from a read-only host, HTTP/"+version, inByteRate, s[0], "direct", s[1], atLeast(0.6))
	}
}
