package report

import (
	"fmt"
	"io"
	"math"
	"strings"
	"unicode/utf8"

	"agentuser/internal/sys/safetext"
)

// Options say how to write a report.
type Options struct {
	// Width is where lines are cut, unless it is zero. A command to type is never cut.
	Width int
	// Height is the terminal's. Lists get shorter to fit in it, or in leastHeight if that is more.
	Height int
	// All lifts the bound on each list.
	All bool
}

const (
	labelWidth  = 12 // the left column's
	leastHeight = 48
	tightest    = 4
)

// screen collects the lines of one section.
type screen struct {
	Options
	tight int      // how many lines each list gives up
	lines []string // of the section that is being written
}

// Section is one part of a report. Its lines are escaped.
type Section struct {
	Label string   `json:"label"`
	Lines []string `json:"lines"`
}

// Write writes r for a person, with each section's label beside its first line. No text of a
// sandbox's can start in the left column, so none can pass for a section.
func Write(w io.Writer, r Report, opts Options) error {
	var text strings.Builder
	for _, section := range Sections(r, opts) {
		for _, line := range section.Lines {
			fmt.Fprintf(&text, "%-*s%s\n", labelWidth, section.Label, line)
			section.Label = ""
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// Sections returns what Write writes.
func Sections(r Report, opts Options) []Section {
	sections, height := layOut(r, opts, 0)
	for tight := 1; !opts.All && tight <= tightest && height >= max(opts.Height, leastHeight); tight++ {
		sections, height = layOut(r, opts, tight)
	}
	return sections
}

func layOut(r Report, opts Options, tight int) (sections []Section, height int) {
	for _, section := range []struct {
		label string
		write func(*screen, Report)
	}{
		{"Session", writeSession}, {"Look first", writeAttention}, {"Files", writeFiles}, {"Commits", writeCommits},
		{"Refused", writeRefusals}, {"Hosts", writeHosts}, {"Commands", writeCommands}, {"Output", writeOutput}, {"Next", writeNext},
	} {
		s := &screen{Options: opts, tight: tight}
		if section.write(s, r); len(s.lines) > 0 {
			sections, height = append(sections, Section{section.label, s.lines}), height+len(s.lines)
		}
	}
	return sections, height
}

// whole writes a line without cutting it.
func (s *screen) whole(text string) { s.lines = append(s.lines, safetext.Line(text)) }

// line writes text and then note. If they are too wide, text is cut, unless the note is long enough for a line of its own.
func (s *screen) line(text, note string) {
	text, note = safetext.Line(text), safetext.Line(note)
	width := max(s.Width-labelWidth, labelWidth)
	switch room := width - utf8.RuneCountInString(note); {
	case s.Width == 0 || utf8.RuneCountInString(text) <= room:
		s.whole(text + note)
	case room >= width/2:
		s.whole(safetext.Clip(text, room) + note)
	default:
		s.whole(safetext.Clip(text, width))
		s.whole(safetext.Clip("  "+strings.TrimLeft(note, ": "), width))
	}
}

// list writes parts with commas between them, on as many lines as they need.
func (s *screen) list(parts []string) {
	var line string
	for _, part := range parts {
		if line != "" && s.Width > 0 && labelWidth+len(line)+len(part)+len(", ,") > s.Width {
			s.line(line, ",")
			line = ""
		} else if line != "" {
			line += ", "
		}
		line += part
	}
	s.line(line, "")
}

// most is the bound on a list that usually has n lines.
func (s *screen) most(n int) int {
	if s.All {
		return math.MaxInt
	}
	return max(n-s.tight, 1)
}

// some writes the first n of items, and says how many of total are left out.
func some[T any](s *screen, items []T, n, total int, write func(T)) {
	if n = min(s.most(n), len(items)); total == n+1 && len(items) > n {
		n++ // the line that said so would take as much room
	}
	for _, item := range items[:n] {
		write(item)
	}
	if total > n {
		s.whole(fmt.Sprintf("and %d more", total-n))
	}
}
