package inject

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"agentuser/internal/model/secret"
)

// minConcealed is the length below which a value is not looked for in
// responses, where it would be found by chance.
const minConcealed = 6

// exchange swaps placeholders for values in one request, and back in its response.
type exchange struct {
	swaps []secret.Swap
	// echoes are the forms in which a value may come back, longest first.
	echoes []echo
}

type echo struct{ hidden, shown string }

func newExchange(swaps []secret.Swap) exchange {
	x := exchange{swaps: swaps}
	for _, s := range swaps {
		if value := string(s.Value); len(value) >= minConcealed {
			x.expect(value, s.Placeholder)
			x.expect(base64.RawStdEncoding.EncodeToString([]byte(value)), base64.RawStdEncoding.EncodeToString([]byte(s.Placeholder)))
		}
	}
	return x
}

// expect notes text to conceal, both as it is and as part of a URL.
func (x *exchange) expect(hidden, shown string) {
	x.echoes = append(x.echoes, echo{hidden, shown})
	if escaped := url.QueryEscape(hidden); escaped != hidden {
		x.echoes = append(x.echoes, echo{escaped, url.QueryEscape(shown)})
	}
	slices.SortStableFunc(x.echoes, func(a, b echo) int { return cmp.Compare(len(b.hidden), len(a.hidden)) })
}

// reveal puts values in a request's credential headers.
func (x *exchange) reveal(header http.Header) {
	for name, values := range header {
		usual := name == "Authorization" || name == "X-Api-Key" || name == "X-Goog-Api-Key"
		var pairs []string
		for _, s := range x.swaps {
			if usual || name == s.Header {
				pairs = append(pairs, s.Placeholder, string(s.Value))
			}
		}
		if len(pairs) == 0 {
			continue
		}
		// One pass, so that a value is never taken for a placeholder. A header
		// gets a bounded number of them, or it could grow a hundredfold.
		replacer := strings.NewReplacer(pairs...)
		for i, value := range values[:min(len(values), 4)] {
			if len(value) <= 1024 {
				values[i] = x.revealIn(value, replacer)
			}
		}
	}
}

func (x *exchange) revealIn(value string, replacer *strings.Replacer) string {
	scheme, shown, _ := strings.Cut(value, " ")
	shown = strings.TrimSpace(shown)
	plain, err := base64.StdEncoding.DecodeString(shown)
	if !strings.EqualFold(scheme, "Basic") || err != nil {
		return replacer.Replace(value)
	}
	swapped := replacer.Replace(string(plain))
	if swapped == string(plain) {
		return value
	}
	hidden := base64.StdEncoding.EncodeToString([]byte(swapped))
	x.expect(hidden, shown)
	x.expect(strings.TrimRight(hidden, "="), strings.TrimRight(shown, "="))
	return scheme + " " + hidden
}

// concealHeader puts placeholders back wherever a header holds a value.
func (x *exchange) concealHeader(header http.Header) {
	for name, values := range header {
		for _, e := range x.echoes {
			if len(name) >= len(e.hidden) && strings.Contains(strings.ToLower(name), strings.ToLower(e.hidden)) {
				delete(header, name)
			}
			for i := range values {
				values[i] = strings.ReplaceAll(values[i], e.hidden, e.shown)
			}
		}
	}
}

// mask overwrites values with asterisks, which keeps the length.
func (x *exchange) mask(text []byte) {
	for _, e := range x.echoes {
		if bytes.Contains(text, []byte(e.hidden)) {
			copy(text, bytes.ReplaceAll(text, []byte(e.hidden), bytes.Repeat([]byte("*"), len(e.hidden))))
		}
	}
}

// explain words a failure for the sandbox. Package http quotes what it cannot
// parse, which may be a piece of a value, so the text stops at the first quote.
func (x *exchange) explain(err error) string {
	text := []byte(err.Error())
	x.mask(text)
	reason, _, _ := strings.Cut(string(text), `"`)
	reason, _, _ = strings.Cut(reason, "malformed")
	return "the request failed on its way to the server: " + strings.TrimRight(reason, ": ")
}
