// Package safejson makes JSON that holds untrusted text safe to print on a terminal.
package safejson

import (
	"fmt"
	"unicode/utf16"
	"unicode/utf8"

	"agentuser/internal/sys/safetext"
)

// Escape rewrites encoded JSON so that it means the same and is safe to print:
// package json escapes only the control characters of ASCII.
func Escape(encoded []byte) []byte {
	safe := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if safetext.Visible(r) || r < ' ' { // the latter is layout between values
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return safe
}
