// Package termfilter takes out of a program's output the control sequences that
// act outside a terminal's screen.
//
// It works from lists of what is harmless. What it passes on it writes anew from
// the parsed form, whole or not at all, so a terminal that would have parsed the
// original differently sees only what was judged.
package termfilter

import (
	"io"
	"slices"
	"unicode"
	"unicode/utf8"

	// This is the state machine alone. The package above it spends 50 ms on tables
	// of widths in every process, and reads some bytes inside a character as controls.
	"github.com/charmbracelet/x/ansi/parser"
)

// Level says how much is passed on. Each includes those before it.
type Level int

const (
	// Drawing is text, colours, cursor movement, erasing and scrolling.
	Drawing Level = iota
	// Modes adds what a program sets up to be used: keys, the mouse, links and the title.
	Modes
	// Live adds what makes sense only while the program waits: copying,
	// notifications, and questions whose answer has a fixed form.
	Live
	never
)

const (
	esc = '\x1b'
	// maxText bounds a sequence with text, such as one that copies, and maxSequence any other.
	maxText     = 1 << 20
	maxSequence = 128
)

// Writer filters one stream.
type Writer struct {
	// Level may be changed between writes.
	Level Level
	// Passed, if set, is told of each sequence that is passed on.
	Passed func(sequence []byte)

	to      io.Writer
	partial []byte // the start of a character whose end has not come yet
	out     []byte

	state  parser.State
	body   []byte // of the sequence so far
	naming bool   // inside GNU screen's sequence for a window's name, which the parser does not know
}

// NewWriter returns a Writer that writes to a terminal.
func NewWriter(terminal io.Writer, level Level) *Writer { return &Writer{Level: level, to: terminal} }

// Write writes once to the terminal, if anything is left of p. A byte that is
// not UTF-8 becomes U+FFFD, as some terminals take such bytes for controls.
func (w *Writer) Write(p []byte) (int, error) {
	text := p
	if len(w.partial) > 0 {
		text = slices.Concat(w.partial, p)
	}
	for w.out = w.out[:0]; utf8.FullRune(text); {
		r, size := utf8.DecodeRune(text)
		text = text[size:]
		switch {
		case w.state == parser.GroundState && !unicode.IsControl(r):
			if !w.naming {
				w.out = utf8.AppendRune(w.out, r)
			}
		case r < utf8.RuneSelf:
			w.advance(byte(r))
		case w.state == parser.OscStringState && !unicode.IsControl(r):
			w.collect(r)
		}
	}
	if w.partial = slices.Clone(text); len(w.out) == 0 {
		return len(p), nil
	}
	_, err := w.to.Write(w.out)
	return len(p), err
}

func (w *Writer) collect(r rune) {
	if len(w.body) <= maxText && !unicode.IsControl(r) {
		w.body = utf8.AppendRune(w.body, r)
	}
}

func (w *Writer) advance(c byte) {
	next, action := parser.Table.Transition(w.state, c)
	switch action {
	case parser.ExecuteAction:
		if w.naming = false; controlLevel(c) <= w.Level {
			w.out = append(w.out, c)
		}
	case parser.PrefixAction, parser.ParamAction, parser.CollectAction, parser.PutAction:
		w.collect(rune(c))
	case parser.DispatchAction:
		w.dispatch(c)
	}
	if w.state = next; next == parser.EscapeState {
		w.body = w.body[:0]
	}
}

// dispatch judges the sequence that last has ended.
func (w *Writer) dispatch(last byte) {
	body, end := string(w.body), string(rune(last))
	level, start := never, ""
	switch w.state {
	case parser.EscapeState, parser.EscapeIntermediateState:
		level, start = escapeLevel(body+end), "\x1b"
	case parser.CsiEntryState, parser.CsiParamState, parser.CsiIntermediateState:
		level, start = csiLevel(body+end), "\x1b["
	case parser.OscStringState:
		if level, start = oscLevel(body), "\x1b]"; last == esc { // a terminal answers with the end that it was given
			end = "\x1b\\"
		}
	}
	if w.naming = w.state == parser.EscapeState && last == 'k'; level > w.Level {
		return
	}
	before := len(w.out)
	if w.out = append(append(append(w.out, start...), body...), end...); w.Passed != nil {
		w.Passed(w.out[before:])
	}
}
