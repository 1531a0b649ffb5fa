// Package usertext decodes text that a person saved or piped.
package usertext

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader drops a byte order mark, and converts to UTF-8 if the mark says
// UTF-16. All other bytes pass unchanged, so the caller can refuse invalid ones.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}
