package main

import (
	"fmt"
	"strconv"
)

// walkProgress shows how far the walk of a large tree has come: on a terminal in
// one line that is rewritten, elsewhere in a line now and then.
type walkProgress struct {
	app   *app
	verb  string
	shown int64
}

func (p *walkProgress) update(visited int64) {
	const largeTree, quietStep = 10_000, 100_000
	switch {
	case visited < largeTree:
	case isTerminal(p.app.err):
		p.shown = visited
		_, _ = fmt.Fprintf(p.app.err, "\r%s: %s entries\x1b[K", p.verb, thousands(visited))
	case p.shown == 0 || visited >= p.shown+quietStep:
		p.shown = visited
		p.app.notef("%s: %s entries\n", p.verb, thousands(visited))
	}
}

func (p *walkProgress) clear() {
	if p.shown > 0 && isTerminal(p.app.err) {
		_, _ = fmt.Fprint(p.app.err, "\r\x1b[K")
	}
}

// thousands writes a count as 1,234,567.
func thousands(n int64) string {
	text := strconv.FormatInt(n, 10)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
