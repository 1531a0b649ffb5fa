package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

// source is a valid TOML text, flattened so that every way to spell a key
// (under a header, dotted, in an inline table) looks the same.
type source struct {
	name    string
	text    string
	entries []entry // in the text's order
}

// entry is a table's header or a key with its value.
type entry struct {
	key    []string // from the document's root
	within int      // how many parts of key belong to the enclosing table
	at     int      // where the key starts
	value
}

// value is a TOML value and its place in the text. A header has the kind Table.
type value struct {
	kind       unstable.Kind
	data       string // a string's content, or another scalar as written
	items      []value
	start, end int
}

// decode stores a file's values in their fields, and stops at the first fault.
func decode(name string, data []byte, fields []field) (*source, error) {
	text, err := Text(name, data)
	if err != nil {
		return nil, err
	}
	s := &source{name: name, text: text}
	var parser unstable.Parser
	var table []string
	for parser.Reset([]byte(text)); parser.NextExpression(); {
		node := parser.Expression()
		if node.Kind == unstable.KeyValue {
			err = s.addPair(table, node, fields)
		} else {
			header := value{kind: node.Kind}
			table, header.start, header.end = keyOf(node)
			err = s.add(entry{key: table, at: header.start, value: header}, fields)
		}
		if err != nil {
			return nil, err
		}
	}
	if fault, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		// The highlight is a slice of the input, and so ends where that does.
		return nil, s.syntaxError(s.lineAt(cap(parser.Data())-cap(fault.Highlight)), fault)
	}
	// Only this finds repeated keys. It comes last, as its time grows with the
	// square of the number of different keys.
	if err := toml.Unmarshal([]byte(text), new(map[string]any)); err != nil {
		line := 1
		if repeat, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = repeat.Position()
		}
		return nil, s.syntaxError(line, err)
	}
	return s, nil
}

func (s *source) add(e entry, fields []field) error {
	s.entries = append(s.entries, e)
	err := store(e, fields)
	if err == nil {
		return nil
	}
	if item, ok := errors.AsType[itemError](err); ok {
		e.at = item.at
	}
	return fmt.Errorf("%s:%d: %w", s.name, s.lineAt(e.at), err)
}

func (s *source) addPair(table []string, pair *unstable.Node, fields []field) error {
	key, at, keyEnd := keyOf(pair)
	e := entry{key: slices.Concat(table, key), within: len(table), at: at, value: valueOf(pair.Value())}
	// The parser gives no range for an array, but gives one for the pair.
	e.start = len(s.text) - len(strings.TrimLeft(s.text[keyEnd:], "= \t"))
	e.end = int(pair.Raw.Offset + pair.Raw.Length)
	for i, item := range e.items {
		if item.end == 0 {
			e.items[i].start = e.start
		}
	}
	err := s.add(e, fields)
	for children := pair.Value().Children(); err == nil && e.kind == unstable.InlineTable && children.Next(); {
		err = s.addPair(e.key, children.Node(), fields)
	}
	return err
}

func keyOf(node *unstable.Node) (key []string, start, end int) {
	for parts := node.Key(); parts.Next(); {
		part := parts.Node()
		if key == nil {
			start = int(part.Raw.Offset)
		}
		key, end = append(key, string(part.Data)), int(part.Raw.Offset+part.Raw.Length)
	}
	return key, start, end
}

func valueOf(node *unstable.Node) value {
	v := value{kind: node.Kind, data: string(node.Data), start: int(node.Raw.Offset), end: int(node.Raw.Offset + node.Raw.Length)}
	if node.Kind == unstable.Array {
		for children := node.Children(); children.Next(); {
			v.items = append(v.items, valueOf(children.Node()))
		}
	}
	return v
}

// syntaxError never quotes the line, which in config.toml may hold a password.
func (s *source) syntaxError(number int, err error) error {
	lines := strings.Split(s.text, "\n")
	line, _, _ := strings.Cut(lines[min(number, len(lines))-1], "#")
	message := safetext.Line(safetext.Clip(strings.TrimPrefix(err.Error(), "toml: "), 200))

	next := `This is TOML: text goes in double quotes, and a list is written ["a", "b"].`
	switch {
	case strings.Contains(message, "already"):
		next = "A table or key may appear only once: merge the two."
	case strings.ContainsAny(line, "“”„‘’"):
		next = `Replace the typographic quotes with plain ones (").`
	case strings.ContainsAny(line, "\u00a0\u200b\u202f\u3000\ufeff"):
		next = "The line holds an invisible character, as text pasted from a web page can: type it again."
	}
	return hint.Errorf("%s:%d: %s", s.name, number, message).Next("%s", next)
}

func (s *source) lineAt(offset int) int {
	return 1 + strings.Count(s.text[:min(offset, len(s.text))], "\n")
}
