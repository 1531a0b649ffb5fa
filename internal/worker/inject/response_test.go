package inject

import (
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"agentuser/internal/model/secret"
)

// echoEncoded answers /STATUS/ENCODING with the request's key.
func echoEncoded(w http.ResponseWriter, r *http.Request) {
	var status int
	var encoding string
	_, _ = fmt.Sscanf(r.URL.Path, "/%d/%s", &status, &encoding)
	w.Header().Set("Content-Encoding", encoding)
	w.Header().Set("Asked", r.Header.Get("Accept-Encoding"))
	w.WriteHeader(status)
	var packer io.WriteCloser = gzip.NewWriter(w)
	if encoding == "deflate" {
		packer = zlib.NewWriter(w)
	}
	_, _ = io.WriteString(packer, "wrong key: "+r.Header.Get("Authorization"))
	_ = packer.Close()
}

func TestValueInACompressedErrorIsConcealed(t *testing.T) {
	overBoth(t, echoEncoded, func(t *testing.T, r *rig) {
		unpacked, err := gzip.NewReader(r.send(r.request("GET", "/200/gzip", nil)).Body)
		must(t, err)
		if text, _ := io.ReadAll(unpacked); !strings.Contains(string(text), value) {
			t.Fatalf("the control, which is no error, has %q", text)
		}
		masked := "wrong key: Bearer " + strings.Repeat("*", len(value))
		for encoding, want := range map[string]string{"gzip": masked, "GZIP": masked, "deflate": masked, "br": "withheld", "gzip,gzip": "withheld"} {
			res, body := r.do(r.request("GET", "/401/"+encoding, nil))
			if res.StatusCode != http.StatusUnauthorized || res.Header.Get("Content-Encoding") != "" || !strings.Contains(body, want) {
				t.Errorf("%s: %s, %v, %q", encoding, res.Status, res.Header, body)
			}
		}
	})
}

func TestServerIsOfferedOnlyEncodingsThatCanBeSearched(t *testing.T) {
	r := newRig(t, true, echoEncoded)
	for offered, want := range map[string]string{"": "", "gzip, deflate": "gzip, deflate", "br, gzip;q=0.5, zstd, *": "gzip;q=0.5", "br": "identity"} {
		req := r.request("GET", "/200/gzip", nil)
		req.Header.Set("Accept-Encoding", offered)
		if got := r.send(req).Header.Get("Asked"); got != want {
			t.Errorf("%q became %q, want %q", offered, got, want)
		}
	}
}

func TestValueIsMaskedHoweverItsBodyIsDivided(t *testing.T) {
	x := newExchange([]secret.Swap{{Secret: secret.Secret{Value: value}, Placeholder: "placeholder"}})
	text := strings.Repeat("some text "+value, 3)
	must(t, iotest.TestReader(&maskedReader{source: iotest.OneByteReader(strings.NewReader(text)), exchange: &x},
		[]byte(strings.ReplaceAll(text, value, strings.Repeat("*", len(value))))))
}
