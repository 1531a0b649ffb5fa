// Package render writes the report on a draft or a checkpoint for a person, in the style of git.
//
// Every line is escaped before it is coloured, and every line of a file's text
// keeps its sign, so a draft can neither steer a terminal nor fake a heading.
package render

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/plural"
	"agentuser/internal/sys/safetext"
	"agentuser/internal/sys/tree"
)

// Options say how to write.
type Options struct {
	Color bool
	Stat  bool // a line for each file instead of its patch
	Most  int  // of those lines, unless it is zero
}

type style string

const (
	plain  style = ""
	bold   style = "1"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
	alarm  style = "1;31"
)

type printer struct {
	out   *bufio.Writer
	color bool
}

// paint escapes text, which keeps its tabs, and gives it a style.
func (p printer) paint(s style, text string) string {
	text = strings.ReplaceAll(safetext.Block(text), "\n", `\n`)
	if !p.color || s == plain || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[m"
}

func (p printer) line(s style, format string, args ...any) {
	_, _ = fmt.Fprintln(p.out, p.paint(s, fmt.Sprintf(format, args...))) // Flush reports it
}

// Write writes r. It writes nothing for a report that is empty.
func Write(w io.Writer, r change.Report, opts Options) error {
	p := printer{bufio.NewWriter(w), opts.Color}
	p.list(r, alarm, "Can run on the owner's side:", func(c change.Change) (string, bool) { return c.LeftOut, c.Runs })
	p.list(r, alarm, "Conflicts:", func(c change.Change) (string, bool) { return c.Conflict, c.Conflict != "" })
	p.list(r, yellow, "Never applied:", func(c change.Change) (string, bool) { return c.LeftOut, c.LeftOut != "" && !c.Runs })
	p.list(r, yellow, "Changed on both sides, and will be merged:", func(c change.Change) (string, bool) { return "", c.Merged })
	if len(r.IgnoredDeletions) > 0 {
		p.line(alarm, "Git-ignored files that would be deleted from the project:")
		_, _ = fmt.Fprintln(p.out, Deletions(r.IgnoredDeletions))
	}
	p.commits(r.Commits)
	if opts.Stat {
		p.stat(r.Changes, cmp.Or(opts.Most, math.MaxInt))
	} else {
		for _, c := range r.Changes {
			p.patch(c)
		}
	}
	p.ignored(r)
	p.git(r.Git)
	p.leftOut(r.LeftOut)
	for _, note := range r.Notes {
		p.line(yellow, "%s", note)
	}
	return p.out.Flush()
}

// Plural is a number with its noun.
func Plural(n int, noun string) string { return plural.Of(n, noun, noun+"s") }

// Name is the path of a change as a person reads it. It is escaped.
func Name(c change.Change) string {
	slash := ""
	if cmp.Or(c.New.Kind, c.Old.Kind) == tree.Folder {
		slash = "/"
	}
	if c.From != "" {
		return quote(c.From, "", slash) + " => " + quote(c.Path, "", slash)
	}
	return quote(c.Path, "", slash)
}

// quote puts a path that needs escapes in double quotes, as git does.
func quote(path change.Path, prefix, suffix string) string {
	text := prefix + string(path) + suffix
	if safetext.Line(text) != text || strings.ContainsAny(text, `"\`) || strings.TrimSpace(text) != text {
		return strconv.Quote(text)
	}
	return text
}

func (p printer) list(r change.Report, s style, heading string, pick func(change.Change) (why string, listed bool)) {
	found := false
	for _, c := range r.Changes {
		why, listed := pick(c)
		if !listed {
			continue
		} else if !found {
			found = true
			p.line(s, "%s", heading)
		}
		switch {
		case why == "":
		case c.Runs && why == c.LeftOut:
			why = " (never applied: " + why + ")"
		default:
			why = " (" + why + ")"
		}
		p.line(plain, "  %-8s  %s%s", c.Status, Name(c), why)
	}
	if found {
		p.line(plain, "")
	}
}

func (p printer) commits(commits change.Commits) {
	if commits.Count == 0 {
		return
	}
	p.line(bold, "%s:", Plural(commits.Count, "commit"))
	for _, c := range commits.Newest {
		_, _ = fmt.Fprintf(p.out, "  %s %s\n", p.paint(yellow, fmt.Sprintf("%.10s", c.ID)), p.paint(plain, c.Subject+" ("+c.Author+")"))
	}
	if more := commits.Count - len(commits.Newest); more > 0 {
		p.line(plain, "  and %d more", more)
	}
	p.line(plain, "")
}

func (p printer) ignored(r change.Report) {
	if len(r.Ignored) == 0 {
		return
	}
	const shown = 8
	var places []string
	for _, fold := range r.Ignored[:min(len(r.Ignored), shown)] {
		places = append(places, fmt.Sprintf("%s (%d)", quote(fold.Path, "", ""), fold.Files))
	}
	if more := len(r.Ignored) - shown; more > 0 {
		places = append(places, "and "+Plural(more, "more place"))
	}
	p.line(yellow, "%s not shown (see --ignored): %s", Plural(r.IgnoredFiles(), "git-ignored file"), strings.Join(places, ", "))
}

// modes returns both sides' modes as git writes them. Git knows only 644 and
// 755, and so hides the group bits that an ACL adds. Where that would hide the
// change itself, or that anybody may write, the real bits are given.
func modes(c change.Change) (before, after string) {
	format := func(s change.Side, exact bool) string {
		mode := s.Mode
		if !exact && mode&0o100 != 0 {
			mode = 0o755
		} else if !exact {
			mode = 0o644
		}
		switch s.Kind {
		case tree.File:
			return fmt.Sprintf("100%03o", mode)
		case tree.Link:
			return "120000"
		case tree.Folder:
			return fmt.Sprintf("040%03o", s.Mode)
		}
		return "000000"
	}
	hidesChange := c.Old.Kind == c.New.Kind && (c.Old.Mode^c.New.Mode)&^0o111 != 0 || c.Old.Mode != c.New.Mode && format(c.Old, false) == format(c.New, false)
	exact := hidesChange || (c.New.Kind == tree.File && c.New.Mode&0o002 != 0)
	return format(c.Old, exact), format(c.New, exact)
}

func (p printer) patch(c change.Change) {
	if c.LeftOut != "" && c.Patch == "" {
		return
	}
	from := cmp.Or(c.From, c.Path)
	a, b := quote(from, "a/", ""), quote(c.Path, "b/", "")
	p.line(bold, "diff --git %s %s", a, b)
	noun := "file"
	if cmp.Or(c.New.Kind, c.Old.Kind) == tree.Folder {
		noun = "folder"
	}
	switch before, after := modes(c); {
	case c.Status == change.Added:
		a = "/dev/null"
		p.line(bold, "new %s mode %s", noun, after)
	case c.Status == change.Deleted:
		b = "/dev/null"
		p.line(bold, "deleted %s mode %s", noun, before)
	case before != after:
		p.line(bold, "old mode %s", before)
		p.line(bold, "new mode %s", after)
	}
	if c.Status == change.Renamed {
		p.line(bold, "rename from %s", quote(from, "", ""))
		p.line(bold, "rename to %s", quote(c.Path, "", ""))
	}
	switch {
	case c.Status == change.Renamed && noun == "folder":
		p.line(plain, "Folder renamed, with %s unchanged", Plural(c.Files, "file"))
	case c.Binary:
		p.line(plain, "Binary files %s and %s differ (%d -> %d bytes)", a, b, c.Old.Size, c.New.Size)
	case c.NoPatch == change.IsHidden:
		p.line(yellow, "Files %s and %s differ; not shown: %s", a, b, c.NoPatch)
	case c.NoPatch != "":
		p.line(yellow, "Files %s and %s differ (%d -> %d bytes); not shown: %s", a, b, c.Old.Size, c.New.Size, c.NoPatch)
	case c.Patch != "":
		p.line(bold, "--- %s", a)
		p.line(bold, "+++ %s", b)
	}
	styles := map[byte]style{'+': green, '-': red, '@': cyan}
	for line := range strings.Lines(c.Patch) {
		p.line(styles[line[0]], "%s", strings.TrimSuffix(line, "\n"))
	}
}

func (p printer) stat(changes []change.Change, lines int) {
	const barWidth, nameWidth = 40, 50
	var width, most int
	for _, c := range changes {
		if c.LeftOut == "" {
			width, most = max(width, min(utf8.RuneCountInString(Name(c)), nameWidth)), max(most, c.Insertions+c.Deletions)
		}
	}
	bar := func(sign string, n int) string {
		if most > barWidth {
			n = (n*barWidth + most - 1) / most
		}
		return strings.Repeat(sign, min(max(n, 0), barWidth))
	}
	for _, c := range changes {
		if c.LeftOut != "" {
			continue
		}
		if lines--; lines < 0 {
			continue
		}
		detail := p.paint(plain, summary(c))
		if c.Insertions+c.Deletions > 0 {
			detail = strings.TrimSpace(fmt.Sprintf("%d %s%s %s", c.Insertions+c.Deletions, p.paint(green, bar("+", c.Insertions)), p.paint(red, bar("-", c.Deletions)), detail))
		}
		_, _ = fmt.Fprintf(p.out, " %-*s | %s\n", width, Name(c), detail)
	}
	if lines < 0 {
		p.line(plain, " and %d more", -lines)
	}
	if totals := Totals(changes); totals != "" {
		p.line(plain, " %s", totals)
	}
}

// Totals counts files and lines, as git does. It is empty if no file changes.
func Totals(changes []change.Change) string {
	var files, insertions, deletions int
	for _, c := range changes {
		if c.LeftOut == "" {
			files, insertions, deletions = files+max(c.Files, 1), insertions+c.Insertions, deletions+c.Deletions
		}
	}
	if files == 0 {
		return ""
	}
	return fmt.Sprintf("%s changed, %s(+), %s(-)", Plural(files, "file"), Plural(insertions, "insertion"), Plural(deletions, "deletion"))
}

// summary says what a count of lines does not.
func summary(c change.Change) string {
	var words []string
	if c.NoPatch == change.IsHidden {
		words = append(words, "(hidden)")
	} else if c.Binary || c.NoPatch != "" {
		words = append(words, fmt.Sprintf("Bin %d -> %d bytes", c.Old.Size, c.New.Size))
	}
	if before, after := modes(c); c.Status == change.Added || c.Status == change.Deleted {
		words = append(words, "("+string(c.Status)+")")
	} else if before != after {
		words = append(words, "(mode "+before+" => "+after+")")
	}
	if c.New.Kind == tree.Link {
		words = append(words, "(link to "+quote(c.New.Target, "", "")+")")
	} else if c.Files > 0 {
		words = append(words, "("+Plural(c.Files, "file")+")")
	}
	if len(words) == 0 && c.Insertions+c.Deletions == 0 {
		return "0"
	}
	return strings.Join(words, " ")
}
