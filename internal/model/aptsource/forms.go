package aptsource

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// The forms are those of sources.list(5) and apt-transport-mirror(1). Each
// method here takes a file's text, and returns what a sandbox may have of it.

// oneLine matches a source's type, its options if it has any, its URI, and its suite with the components.
var oneLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(deb|deb-src)\s+(?:\[([^\]]*)\]\s*)?([^\s\[]\S*)\s+(\S.*)$`)
})

// lines reads the form with one source to a line.
func (r *reader) lines(path, text string) string {
	var out strings.Builder
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		place := fmt.Sprintf("%s:%d", path, i+1)
		parts := oneLine().FindStringSubmatch(line)
		if parts == nil {
			r.leaveOut(place, "it is not a source")
			continue
		}
		kind, options, uri, suite := parts[1], strings.TrimSpace(parts[2]), strings.Trim(parts[3], `"`), parts[4]
		if uri = r.source(place, uri); uri == "" {
			continue
		}
		for option := range strings.FieldsSeq(options) {
			if value, ok := strings.CutPrefix(option, "signed-by="); ok {
				r.signedBy(strings.Trim(value, `"`))
			}
		}
		if options != "" {
			kind += " [" + options + "]"
		}
		fmt.Fprintln(&out, kind, uri, suite)
	}
	return out.String()
}

// field is one of a stanza's. Its value starts after the colon, and may have several lines.
type field struct{ name, value string }

// stanzas reads the form deb822.
func (r *reader) stanzas(path, text string) string {
	var kept []string
	var fields []field
	var place string
	for i, line := range strings.Split(text+"\n", "\n") {
		switch {
		case strings.HasPrefix(line, "#"):
		case strings.TrimSpace(line) == "":
			if stanza := r.stanza(place, fields); stanza != "" {
				kept = append(kept, stanza)
			}
			fields = nil
		case fields != nil && (line[0] == ' ' || line[0] == '\t'):
			fields[len(fields)-1].value += "\n" + line
		default:
			if fields == nil {
				place = fmt.Sprintf("%s:%d", path, i+1)
			}
			name, value, _ := strings.Cut(line, ":")
			fields = append(fields, field{strings.TrimSpace(name), value})
		}
	}
	return strings.Join(kept, "\n")
}

// fieldName matches what can be the name of a field.
var fieldName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[\w-]+$`)
})

func (r *reader) stanza(place string, fields []field) string {
	values := map[string]string{}
	for _, f := range fields {
		values[strings.ToLower(f.name)] = strings.TrimSpace(f.value)
	}
	if fields == nil || slices.Contains([]string{"no", "false", "without", "off", "disable", "0"}, strings.ToLower(values["enabled"])) {
		return ""
	}
	if values["types"] == "" || values["uris"] == "" || values["suites"] == "" ||
		slices.ContainsFunc(fields, func(f field) bool { return !fieldName().MatchString(f.name) }) {
		r.leaveOut(place, "it is not a source")
		return ""
	}
	var uris []string
	for uri := range strings.FieldsSeq(values["uris"]) {
		if uri = r.source(place, uri); uri != "" {
			uris = append(uris, uri)
		}
	}
	if uris == nil {
		return ""
	}
	r.signedBy(values["signed-by"])

	var out strings.Builder
	for _, f := range fields {
		switch name := strings.ToLower(f.name); {
		case name == "uris":
			fmt.Fprintf(&out, "%s: %s\n", f.name, strings.Join(uris, " "))
		case !strings.HasPrefix(name, "x-"): // those are other programs' comments
			fmt.Fprintf(&out, "%s:%s\n", f.name, f.value)
		}
	}
	return out.String()
}

// mirrors reads a list of mirrors: on each line an address, and after a tab what is known of it.
func (r *reader) mirrors(path, text string) string {
	var out strings.Builder
	for i, line := range strings.Split(text, "\n") {
		words := strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		if words[0] = r.web(fmt.Sprintf("%s:%d", path, i+1), words[0]); words[0] != "" {
			fmt.Fprintln(&out, strings.Join(words, "\t"))
		}
	}
	return out.String()
}
