package cast

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	esc = '\x1b'
	// maxSequence is the longest sequence that is passed on.
	maxSequence = 128
)

// screen lets through only what draws: text, colours, cursor movement, erasing
// and scrolling. It works from a list of what is harmless, so nothing sets the
// clipboard or the title, makes a link, moves a window, changes what keys send
// or has the terminal answer. A sequence is written whole or not at all, so the
// terminal is never left inside one.
type screen struct {
	state     state
	sequence  []byte // since the escape character
	changed   bool   // whether any sequence was passed on
	alternate bool   // whether the alternate screen is on
}

type state int

const (
	inText state = iota
	inEscape
	inControl // after CSI
	inString  // OSC, DCS, APC and their kin, up to a terminator
)

func (s *screen) filter(text string) []byte {
	out := make([]byte, 0, len(text))
	for _, r := range text {
		switch {
		case r == esc:
			s.state, s.sequence = inEscape, s.sequence[:0]
		case r == 0x18 || r == 0x1a || r == 0x9c || r == '\a' && s.state == inString: // these end a sequence
			s.state = inText
		case s.state == inString:
		case r == '\b' || r == '\t' || r == '\n' || r == '\r':
			out = append(out, byte(r))
		case unicode.IsControl(r):
		case s.state == inText || r >= utf8.RuneSelf:
			s.state, out = inText, utf8.AppendRune(out, r)
		default:
			out = s.extend(out, byte(r))
		}
	}
	return out
}

// extend adds a character to the sequence, and if that completes it, judges it.
func (s *screen) extend(out []byte, c byte) []byte {
	if len(s.sequence) <= maxSequence {
		s.sequence = append(s.sequence, c)
	}
	first := len(s.sequence) == 1
	switch {
	case first && c == '[':
		s.state = inControl
	case first && strings.ContainsRune("]PX^_k", rune(c)):
		s.state = inString
	case s.state == inEscape && c >= '0', s.state == inControl && c >= '@':
		s.state = inText
		if sequence := string(s.sequence); len(sequence) <= maxSequence && s.draws(sequence) {
			s.changed = true
			return append(append(out, esc), sequence...)
		}
	}
	return out
}

// draws reports whether a sequence, given without its escape character, is harmless.
func (s *screen) draws(sequence string) bool {
	switch sequence {
	case "7", "8", "D", "E", "M", "(0", "(B": // save and restore the cursor, move it, draw lines
		return true
	case "[?7h", "[?7l", "[?25h", "[?25l", "[4h", "[4l": // wrap, show the cursor, insert
		return true
	case "[?47h", "[?1047h", "[?1049h", "[?47l", "[?1047l", "[?1049l":
		s.alternate = strings.HasSuffix(sequence, "h")
		return true
	}
	control, ok := strings.CutPrefix(sequence, "[")
	if !ok {
		return false
	}
	parameters, final := control[:len(control)-1], control[len(control)-1:]
	switch {
	case strings.Trim(parameters, "0123456789;:") != "":
		return false
	case final == "J": // 3 would erase the viewer's scrollback
		return parameters == "" || parameters == "0" || parameters == "1" || parameters == "2"
	case final == "m":
		return true
	default: // at most two counts, and small ones: some terminals hang on a huge one
		down, across, _ := strings.Cut(parameters, ";")
		return len(down) <= 4 && len(across) <= 4 && strings.ContainsAny(final, "@ABCDEFGHKLMPSTXZ`abdefrsu")
	}
}

// restore returns what undoes every mode that draws lets through.
func (s *screen) restore() string {
	if !s.changed {
		return ""
	}
	// Resetting the scrolling region moves the cursor, hence the 7 and 8.
	const modes = "\x1b7\x1b[r\x1b8\x1b[0m\x1b(B\x1b[4l\x1b[?7h\x1b[?25h"
	if s.alternate {
		return "\x1b[?1049l" + modes
	}
	return modes
}
