package policy

import (
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// The methods in this file return the source's text with one change, and touch
// no byte that they need not. Document parses the result before it keeps it.

func (s *source) find(key []string) (entry, bool) {
	i := slices.IndexFunc(s.entries, func(e entry) bool { return slices.Equal(e.key, key) })
	if i < 0 {
		return entry{}, false
	}
	return s.entries[i], true
}

// withValue replaces a key's value, or adds the key to the innermost table that exists.
func (s *source) withValue(key []string, literal string) string {
	if e, ok := s.find(key); ok {
		return s.text[:e.start] + literal + s.text[e.end:]
	}
	for depth := len(key) - 1; depth > 0; depth-- {
		pair := dotted(key[depth:]) + " = " + literal
		switch table, ok := s.find(key[:depth]); {
		case ok && table.kind == unstable.Table:
			return insertLine(s.text, s.placeUnder(table, dotted(key[depth:])), pair)
		case ok && table.kind == unstable.InlineTable:
			if slices.ContainsFunc(s.entries, func(e entry) bool { return e.at > table.start && e.at < table.end }) {
				pair += ","
			}
			return s.text[:table.start+1] + " " + pair + s.text[table.start+1:]
		}
	}
	// A table that dotted keys made at the root can only grow in the same way.
	for _, e := range s.entries {
		if e.within == 0 && e.kind != unstable.Table && e.key[0] == key[0] {
			return insertLine(s.text, lineEnd(s.text, e.end), dotted(key)+" = "+literal)
		}
	}
	return insertLine(s.text, len(s.text), "\n["+key[0]+"]\n"+dotted(key[1:])+" = "+literal)
}

// placeUnder finds where a new key goes: after its commented-out default if the
// table has one, else after the table's last key.
func (s *source) placeUnder(header entry, name string) int {
	last, end := header.end, len(s.text)
	for _, e := range s.entries {
		if e.at > header.at && e.kind == unstable.Table {
			end = e.at
			break
		}
		last = max(last, e.end)
	}
	if i := strings.Index(s.text[header.end:end], "\n# "+name+" = "); i >= 0 {
		at := lineEnd(s.text, header.end+i+1)
		for strings.HasPrefix(s.text[at:], "#   ") || strings.HasPrefix(s.text[at:], "# ]") {
			at = lineEnd(s.text, at)
		}
		if !slices.ContainsFunc(s.entries, func(e entry) bool { return e.start < at && at < e.end }) {
			return at
		}
	}
	return lineEnd(s.text, last)
}

// withItems appends to a list that the text has.
func (s *source) withItems(key, items []string) string {
	list, _ := s.find(key)
	var added []string
	for _, item := range items {
		added = append(added, quote(item))
	}
	if !strings.Contains(s.text[list.start:list.end], "\n") { // so it holds no comment
		var present []string
		for _, item := range list.items {
			present = append(present, s.text[item.start:item.end])
		}
		return s.text[:list.start] + bracket(append(present, added...)) + s.text[list.end:]
	}

	head, tail, indent := s.text[:list.end-1], s.text[list.end-1:], "  "
	if len(list.items) > 0 {
		last := list.items[len(list.items)-1]
		if nextComma(s.text, last.end) < 0 {
			head = head[:last.end] + "," + head[last.end:]
		}
		if before := s.text[lineStart(s.text, last.start):last.start]; isBlank(before) {
			indent = before
		}
	}
	if start := lineStart(head, len(head)); isBlank(head[start:]) {
		head, tail = head[:start], head[start:]+tail
	}
	return insertLine(head+tail, len(head), indent+strings.Join(added, ",\n"+indent)+",")
}

// withoutItems drops entries from a list that the text has. Their comments stay.
func (s *source) withoutItems(key []string, drop func(item string) bool) string {
	list, _ := s.find(key)
	text := s.text
	for _, item := range slices.Backward(list.items) {
		if !drop(item.data) {
			continue
		}
		start := item.start
		if comma := nextComma(text, item.end); comma >= 0 {
			text = text[:comma] + text[comma+1:]
		} else if before := strings.TrimRight(text[:start], " \t"); strings.HasSuffix(before, ",") {
			start = len(before) - 1
		}
		rest := text[item.end:]
		if start == item.start {
			rest = strings.TrimLeft(rest, " \t")
		}
		if line := lineStart(text, start); isBlank(text[line:start]) && strings.HasPrefix(rest, "\n") {
			start, rest = line, rest[1:]
		}
		text = text[:start] + rest
	}
	return text
}

// nextComma finds the comma that follows a list's entry, past space and comments, or -1.
func nextComma(text string, at int) int {
	for at < len(text) {
		switch text[at] {
		case ',':
			return at
		case '#':
			at = lineEnd(text, at)
		case ' ', '\t', '\n':
			at++
		default:
			return -1
		}
	}
	return -1
}

func insertLine(text string, at int, line string) string {
	if at > 0 && text[at-1] != '\n' {
		line = "\n" + line
	}
	return text[:at] + line + "\n" + text[at:]
}

func lineStart(text string, at int) int { return strings.LastIndexByte(text[:at], '\n') + 1 }

// lineEnd is the offset after the line feed.
func lineEnd(text string, at int) int {
	if i := strings.IndexByte(text[at:], '\n'); i >= 0 {
		return at + i + 1
	}
	return len(text)
}

func isBlank(text string) bool { return strings.Trim(text, " \t") == "" }
