package inject

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
)

// encodingsToRead narrows a request's Accept-Encoding to what decode knows.
func encodingsToRead(header http.Header) {
	offers := strings.Split(strings.Join(header.Values("Accept-Encoding"), ","), ",")
	known := slices.DeleteFunc(slices.Clone(offers), func(offer string) bool {
		name, _, _ := strings.Cut(offer, ";")
		return !slices.Contains([]string{"", "identity", "gzip", "deflate"}, strings.ToLower(strings.TrimSpace(name)))
	})
	if len(known) == 0 {
		header.Set("Accept-Encoding", "identity")
	} else if len(known) < len(offers) {
		header.Set("Accept-Encoding", strings.TrimSpace(strings.Join(known, ",")))
	}
}

// concealResponse conceals values in the headers, the trailers and, as servers
// like to quote a key that they refuse, the body of an error.
func (x *exchange) concealResponse(res *http.Response) error {
	x.concealHeader(res.Header)
	x.concealHeader(res.Trailer)
	if res.StatusCode == http.StatusSwitchingProtocols {
		res.Status = "" // the one case in which the server's own words are passed on
		return nil
	}
	body := &concealedBody{Reader: res.Body, Closer: res.Body, exchange: x, response: res}
	if res.StatusCode >= http.StatusBadRequest && res.Request.Method != http.MethodHead && len(x.echoes) > 0 {
		body.Reader = &maskedReader{source: decode(res), exchange: x}
	}
	res.Body = body
	return nil
}

// decode returns a body without its Content-Encoding, and corrects the headers.
// A body that cannot be decoded cannot be searched, so a note takes its place.
func decode(res *http.Response) (plain io.Reader) {
	err := errors.ErrUnsupported
	switch strings.ToLower(strings.Join(res.Header.Values("Content-Encoding"), ",")) {
	case "", "identity":
		return res.Body
	case "gzip", "x-gzip":
		plain, err = gzip.NewReader(res.Body)
	case "deflate":
		plain, err = zlib.NewReader(res.Body)
	}
	if err != nil {
		plain = strings.NewReader(prefix + "the server's message is withheld, as it could not be searched for the secret\n")
		res.Header.Set("Content-Type", "text/plain")
	}
	res.Header.Del("Content-Encoding")
	res.Header.Del("Content-Length")
	res.ContentLength = -1
	return plain
}

// concealedBody conceals the trailers once they have come.
type concealedBody struct {
	io.Reader
	io.Closer
	exchange *exchange
	response *http.Response
}

func (b *concealedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		b.exchange.concealHeader(b.response.Trailer)
	}
	return n, err
}

// maskedReader masks values however the source's reads divide them. It always
// holds back as many bytes as the longest has. Holding back only an end that might
// start a value would let the sandbox guess the value, byte by byte, from the delay.
type maskedReader struct {
	source   io.Reader
	exchange *exchange
	held     bytes.Buffer
	err      error
}

func (m *maskedReader) Read(p []byte) (int, error) {
	longest := len(m.exchange.echoes[0].hidden)
	for m.err == nil && m.held.Len() <= longest && len(p) > 0 {
		var n int
		n, m.err = m.source.Read(p)
		m.held.Write(p[:n])
		m.exchange.mask(m.held.Bytes())
	}
	if errors.Is(m.err, io.EOF) {
		return m.held.Read(p)
	} else if m.err != nil {
		return 0, m.err
	}
	return m.held.Read(p[:min(len(p), max(m.held.Len()-longest, 0))])
}
