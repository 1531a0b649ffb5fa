// Package safetext makes untrusted text safe to print on a terminal.
//
// Control characters, invisible ones (such as right-to-left overrides and
// fillers) and bytes that are not UTF-8 become Go escapes. Applying a function twice
// changes nothing more. Letters that merely look alike are left alone.
package safetext

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line escapes s so that it stays on one line and moves no cursor.
func Line(s string) string { return escape(s, "") }

// Block is like Line, but keeps line feeds and tabs.
func Block(s string) string { return escape(s, "\n\t") }

func escape(s, keep string) string {
	var b strings.Builder
	for whole := s; len(s) > 0; {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case Visible(r) || strings.ContainsRune(keep, r) || shapes(whole[:len(whole)-len(s)], r, s[size:]):
			b.WriteRune(r)
		default:
			quoted := strconv.QuoteRuneToASCII(r)
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// Clip shortens s to at most limit characters, the last being an ellipsis.
func Clip(s string, limit int) string {
	if utf8.RuneCountInString(s) <= limit {
		return s
	}
	cut := 0
	for range limit - 1 {
		_, size := utf8.DecodeRuneInString(s[cut:])
		cut += size
	}
	return s[:cut] + "…"
}

// Shell joins words into a line that a POSIX shell splits into the same words.
// It quotes, but does not escape for a terminal: pass the result to Line.
func Shell(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if word == "" || strings.ContainsFunc(word, specialToShell) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		quoted[i] = word
	}
	return strings.Join(quoted, " ")
}

func specialToShell(r rune) bool {
	alphanumeric := r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
	return !alphanumeric && !strings.ContainsRune("@%+=:,./_-", r)
}
