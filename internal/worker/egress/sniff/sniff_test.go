package sniff_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"agentuser/internal/model/netrule"
	"agentuser/internal/worker/egress/sniff"
)

var errRefused = errors.New("refused")

// outcome is what a server would get from a client, where only bad.test is refused.
type outcome struct {
	hosts  []string
	passed string
	end    string // relayed, refused or malformed
}

func forward(port uint16, client io.Reader) (o outcome) {
	var server bytes.Buffer
	stream := sniff.Stream{From: bufio.NewReader(client), To: &server, Port: port, Check: func(host string) error {
		if o.hosts = append(o.hosts, host); host == "bad.test" {
			return errRefused
		}
		return nil
	}}
	switch err := stream.Forward(); {
	case err == nil:
		_, _ = server.ReadFrom(stream.From)
		o.end = "relayed"
	case errors.Is(err, io.EOF):
		o.end = "relayed"
	case errors.Is(err, sniff.ErrMalformed):
		o.end = "malformed"
	default:
		o.end = err.Error()
	}
	o.passed = server.String()
	return o
}

func clientHello(config *tls.Config) string {
	client, server := net.Pipe()
	defer server.Close()
	config.InsecureSkipVerify = true
	go func() { _ = tls.Client(client, config).Handshake() }()
	var payload []byte
	for len(payload) < 4 || len(payload) < 4+int(payload[2])<<8+int(payload[3]) {
		record := make([]byte, 1<<17)
		n, _ := server.Read(record)
		payload = append(payload, record[5:n]...)
	}
	return string(payload)
}

// records wraps a handshake message in records of at most size bytes.
func records(message string, size int) string {
	var out []byte
	for part := range slices.Chunk([]byte(message), size) {
		out = append(append(out, 22, 3, 1, byte(len(part)>>8), byte(len(part))), part...)
	}
	return string(out)
}

func hello(name string) string { return records(clientHello(&tls.Config{ServerName: name}), 1<<14) }

// frames is cleartext HTTP/2 with one request for each host, whose headers are split in two.
func frames(hosts ...string) string {
	var out, block bytes.Buffer
	framer, encoder := http2.NewFramer(&out, nil), hpack.NewEncoder(&block)
	_ = framer.WriteSettings()
	for i, host := range hosts {
		block.Reset()
		_ = encoder.WriteField(hpack.HeaderField{Name: ":method", Value: "POST"})
		_ = encoder.WriteField(hpack.HeaderField{Name: ":authority", Value: host})
		id := uint32(2*i + 1)
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes()[:1]})
		_ = framer.WriteContinuation(id, true, block.Bytes()[1:])
		_ = framer.WriteData(id, true, []byte("body"))
	}
	return http2.ClientPreface + out.String()
}

func get(host string, headers ...string) string {
	return "GET / HTTP/1.1\r\nHost: " + host + "\r\n" + strings.Join(append(headers, "\r\n"), "\r\n")
}

type example struct {
	name    string
	port    uint16
	allowed string // reaches the server
	rest    string // does not reach it whole
	hosts   string
	end     string
}

func examples() []example {
	good, bad := get("good.test"), get("bad.test")
	chunked := get("good.test", "Transfer-Encoding: chunked")
	upgrade := get("good.test", "Connection: Upgrade", "Upgrade: websocket")
	padded := func(bytes int) string {
		return records(clientHello(&tls.Config{ServerName: "good.test", NextProtos: slices.Repeat([]string{strings.Repeat("p", 99)}, bytes/100)}), 1<<14)
	}
	return []example{
		{"TLS", 443, hello("GOOD.test") + "\x17\x03\x03 and the rest", "", "good.test", "relayed"},
		{"TLS for another host", 443, "", hello("bad.test"), "bad.test", "refused"},
		{"TLS on another port", 8443, "", hello("bad.test"), "bad.test", "refused"},
		{"a short record of version 3.0", 8443, "", "\x16\x03\x00" + records(clientHello(&tls.Config{ServerName: "bad.test"}), 200)[3:], "bad.test", "refused"},
		{"a record of version 2.0", 8443, "", "\x16\x02\x00" + hello("bad.test")[3:], "bad.test", "refused"},
		{"the same for an allowed host", 8443, "\x16\x02\x00" + hello("good.test")[3:], "", "good.test", "relayed"},
		{"a warning of version 3.0", 8443, "", "\x15\x03\x00\x00\x02\x01\x5a" + hello("bad.test"), "bad.test", "refused"},
		{"an empty record of version 3.0", 8443, "", "\x16\x03\x00\x00\x00" + hello("bad.test"), "", "malformed"},
		{"a name behind an address's zone", 443, "", strings.Replace(hello("xxx1x.bad.test"), "xxx1x", "1::1%", 1), "", "malformed"},
		{"TLS without a name", 443, hello(""), "", "", "relayed"},
		{"a hello in one-byte records", 443, "", records(clientHello(&tls.Config{ServerName: "bad.test"}), 1), "bad.test", "refused"},
		{"a hello behind a warning", 443, "", "\x15\x03\x01\x00\x02\x01\x5a" + hello("bad.test"), "bad.test", "refused"},
		{"a large hello", 443, padded(20_000), "", "good.test", "relayed"},
		{"an oversized hello", 443, "", padded(40_000), "", "malformed"},
		{"a hello behind an empty record", 443, "", "\x16\x03\x00\x00\x00" + hello("bad.test"), "", "malformed"},
		{"junk in a TLS record", 443, "", "\x16\x03\x01\x00\x04\x01\x00\x00\x00", "", "malformed"},
		{"a hello with a control character", 443, "", hello("a\x1b.test"), "", "malformed"},

		{"HTTP", 80, get("Good.Test.:80") + get("[2001:DB8::1]:80"), "", "good.test 2001:db8::1", "relayed"},
		{"a later request for another host", 80, good + good, bad, "good.test good.test bad.test", "refused"},
		{"a request behind empty lines", 8080, "", "\r\n\r\n" + bad, "bad.test", "refused"},
		{"no Host", 80, "GET / HTTP/1.0\r\n\r\n", "", "", "relayed"},
		{"a body that looks like a request", 80, get("good.test", "Content-Length: 34") + bad + good, "", "good.test good.test", "relayed"},
		{"chunks", 80, chunked + "22;x=y\r\n" + bad + "\r\n0\r\nSum: 1\r\n\r\n", bad, "good.test bad.test", "refused"},
		{"an absolute target", 80, "", "GET http://bad.test/ HTTP/1.1\r\nHost: good.test\r\n\r\n", "bad.test", "refused"},
		{"a target with a user", 80, "", "GET http://good.test:80@bad.test/ HTTP/1.1\r\n\r\n", "", "malformed"},
		{"CONNECT", 80, "", "CONNECT bad.test:443 HTTP/1.1\r\nHost: good.test\r\n\r\n", "bad.test", "refused"},
		{"TLS after CONNECT", 80, "CONNECT good.test:443 HTTP/1.1\r\n\r\n", hello("bad.test"), "good.test bad.test", "refused"},
		{"WebSocket", 80, upgrade + "\x81\x80mask" + bad, "", "good.test", "relayed"},
		{"a request after an ignored Upgrade", 80, upgrade, bad, "good.test bad.test", "refused"},
		{"two Hosts", 80, "", get("good.test", "Host: bad.test"), "", "malformed"},
		{"a space before the colon", 80, "", get("good.test", "Host : bad.test"), "", "malformed"},
		{"a folded header", 80, "", get("good.test", " bad.test"), "", "malformed"},
		{"a bare CR", 80, "", get("good.test", "A: b\rHost: bad.test"), "", "malformed"},
		{"two lengths", 80, "", get("good.test", "Content-Length: 3", "Transfer-Encoding: chunked"), "", "malformed"},
		{"a signed length", 80, "", get("good.test", "Content-Length: +3"), "", "malformed"},
		{"a long chunk", 80, chunked + "1\r\na", "b\r\n", "good.test", "malformed"},
		{"a chunk that ends in LF", 80, chunked, "1;x\na\r\n", "good.test", "malformed"},
		{"tabs in the request line", 8080, "", "GET\t/\thttp/1.1\r\nHost: bad.test\r\n\r\n", "", "malformed"},
		{"HTTP/0.9", 80, "", "GET http://bad.test/\r\n", "", "malformed"},
		{"junk after a request", 80, good, "\x00\r\n" + bad, "good.test", "malformed"},
		{"oversized headers", 80, "", get("good.test", "A: "+strings.Repeat("a", sniff.MaxHead)), "", "malformed"},
		{"an oversized target", 80, "", "GET /" + strings.Repeat("a", sniff.MaxHead) + " HTTP/1.1\r\n", "", "malformed"},

		{"HTTP/2", 50051, frames("good.test", "good.test"), "", "good.test good.test", "relayed"},
		{"a later HTTP/2 request", 80, frames("good.test"), frames("good.test", "bad.test")[len(frames("good.test")):], "good.test bad.test", "refused"},

		{"SSH", 443, "SSH-2.0-OpenSSH_9.2\r\n\x00\x00\x05", "", "", "relayed"},
		{"PostgreSQL", 5432, "\x00\x00\x00\x08\x04\xd2\x16\x2f", "", "", "relayed"},
		{"Redis", 6379, "GET key\r\n", "", "", "relayed"},
		{"a MongoDB message of 790 bytes", 27017, "\x16\x03\x00\x00\x01\x00\x00\x00", "", "", "relayed"},
		{"text without an end of line", 7, "ping me", "", "", "relayed"},
	}
}

func TestForward(t *testing.T) {
	for _, e := range examples() {
		for pace, split := range map[string]func(io.Reader) io.Reader{"whole": iotest.DataErrReader, "bytewise": iotest.OneByteReader} {
			got := forward(e.port, split(strings.NewReader(e.allowed+e.rest)))
			// Of a refused message, the server may see part of the first line.
			extra, complete := strings.CutPrefix(got.passed, e.allowed)
			if got.end != e.end || strings.Join(got.hosts, " ") != e.hosts || !complete || strings.Contains(strings.TrimLeft(extra, "\r\n"), "\n") {
				t.Errorf("%s, %s: %s after checking %q and passing %.200q", e.name, pace, got.end, got.hosts, got.passed)
			}
		}
	}
}

func TestBareLineFeedsReachTheServerAsCRLF(t *testing.T) {
	if got := forward(80, strings.NewReader("GET / HTTP/1.1\nHost: good.test\n\n")); got.passed != get("good.test") {
		t.Errorf("%+v", got)
	}
}

// FuzzForward holds the package against net/http: a server must find no
// request in what was passed whose host was not checked.
func FuzzForward(f *testing.F) {
	for _, e := range examples() {
		if input := e.allowed + e.rest; len(input) < 4096 {
			f.Add(input, e.port)
		}
	}
	f.Fuzz(func(t *testing.T, input string, port uint16) {
		got := forward(port, strings.NewReader(input))
		if split := forward(port, iotest.OneByteReader(strings.NewReader(input))); !slices.Equal(split.hosts, got.hosts) {
			t.Errorf("checked %q, but %q when split", got.hosts, split.hosts)
		}
		for server := bufio.NewReader(strings.NewReader(got.passed)); ; {
			request, err := http.ReadRequest(server)
			if err != nil || request.ProtoMajor != 1 {
				return
			}
			written, _, _ := netrule.SplitPort(request.Host)
			if host, _ := netrule.CanonicalHost(written); host == "bad.test" || !slices.Contains(got.hosts, host) {
				t.Fatalf("the server sees a request for %q; checked: %q", request.Host, got.hosts)
			}
			if _, err := io.Copy(io.Discard, request.Body); err != nil {
				return
			}
		}
	})
}
