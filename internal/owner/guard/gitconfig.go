package guard

import "strings"

// A setting is one variable of a git configuration file. Section and key are in
// lower case; start and end enclose its text, without the line's end.
type setting struct {
	section, subsection, key, value string
	start, end                      int
}

func (s setting) is(section, key string) bool { return s.section == section && s.key == key }

// parseGitConfig reads the syntax of git-config(1). Where git would give up on a
// file, this skips a line, so it finds at least the settings that git does.
func parseGitConfig(text string) (settings []setting) {
	p := configParser{text: text}
	if bom := "\xef\xbb\xbf"; strings.HasPrefix(text, bom) {
		p.at = len(bom)
	}
	var section, subsection string
	for p.at < len(text) {
		switch c := text[p.at]; {
		case isSpace(c):
			p.at++
		case c == '[':
			section, subsection = p.header()
		case isKeyChar(c):
			s := setting{section: section, subsection: subsection, start: p.at}
			s.key = strings.ToLower(p.span(isKeyChar))
			p.span(isBlank)
			if p.skip("=") {
				s.value = p.value()
			}
			s.end = p.at
			settings = append(settings, s)
		default:
			p.skipLine()
		}
	}
	return settings
}

type configParser struct {
	text string
	at   int
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' || c == '\r' }
func isSpace(c byte) bool { return isBlank(c) || c == '\n' }
func isKeyChar(c byte) bool {
	return c == '-' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

func (p *configParser) span(in func(byte) bool) string {
	start := p.at
	for p.at < len(p.text) && in(p.text[p.at]) {
		p.at++
	}
	return p.text[start:p.at]
}

func (p *configParser) skip(prefix string) bool {
	found := strings.HasPrefix(p.text[p.at:], prefix)
	if found {
		p.at += len(prefix)
	}
	return found
}

func (p *configParser) skipLine() { p.span(func(c byte) bool { return c != '\n' }) }

// next takes a byte, unless the line has ended.
func (p *configParser) next() (c byte, ok bool) {
	rest := p.text[p.at:]
	if rest == "" || rest[0] == '\n' || strings.HasPrefix(rest, "\r\n") {
		return 0, false
	}
	p.at++
	return rest[0], true
}

// header reads [section], [section "subsection"] or the older [section.subsection].
func (p *configParser) header() (section, subsection string) {
	p.skip("[")
	name := strings.ToLower(p.span(func(c byte) bool { return isKeyChar(c) || c == '.' }))
	section, subsection, _ = strings.Cut(name, ".")
	p.span(isBlank)
	if p.skip(`"`) {
		var quoted []byte
		for c, ok := p.next(); ok && c != '"'; c, ok = p.next() {
			if c == '\\' {
				c, _ = p.next()
			}
			quoted = append(quoted, c)
		}
		subsection = string(quoted)
	}
	p.skip("]")
	return section, subsection
}

func (p *configParser) value() string {
	var out []byte
	quoted, keep := false, 0 // blanks past keep are trailing ones so far
	for c, ok := p.next(); ok; c, ok = p.next() {
		switch {
		case !quoted && (c == '#' || c == ';'):
			p.skipLine()
			return string(out[:keep])
		case !quoted && isBlank(c):
			if len(out) > 0 {
				out = append(out, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c != '\\':
			out = append(out, c)
		case p.skip("\n") || p.skip("\r\n"):
		default:
			if c, ok = p.next(); ok {
				out = append(out, unescape(c))
			}
		}
		keep = len(out)
	}
	return string(out[:keep])
}

func unescape(c byte) byte {
	if i := strings.IndexByte("ntb", c); i >= 0 {
		return "\n\t\b"[i]
	}
	return c
}

// withoutWorkTree returns a configuration file less its core.worktree.
func withoutWorkTree(text string) string {
	var out strings.Builder
	from := 0
	for _, s := range parseGitConfig(text) {
		if s.is("core", "worktree") && s.subsection == "" {
			out.WriteString(text[from:s.start])
			from = s.end
		}
	}
	return out.String() + text[from:]
}
