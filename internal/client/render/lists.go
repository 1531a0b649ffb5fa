package render

import (
	"fmt"
	"slices"
	"strings"

	"agentuser/internal/model/change"
)

// Deletions lists files, and folders with the number of their files, a line each. It is escaped.
func Deletions(deletions []change.Fold) string {
	var lines strings.Builder
	for _, d := range deletions {
		if d.Files == 1 {
			fmt.Fprintf(&lines, "  %s\n", quote(d.Path, "", ""))
		} else {
			fmt.Fprintf(&lines, "  %s (%s)\n", quote(d.Path, "", "/"), Plural(d.Files, "file"))
		}
	}
	return lines.String()
}

// git says what differs in repositories, in git's words where it has some.
func (p printer) git(sample change.Sample) {
	var parts []string
	for _, c := range sample.Changes {
		dir, names := c.Path.GitDir()
		path := strings.Join(names, "/")
		part, named := map[string]string{"HEAD": "what is checked out", "index": "what is staged", "packed-refs": "packed branches and tags", "refs/stash": "stashes"}[path]
		switch {
		case named:
		case strings.HasPrefix(path, "refs/heads/"):
			part = fmt.Sprintf("branch %s (%s)", strings.TrimPrefix(path, "refs/heads/"), c.Status)
		case strings.HasPrefix(path, "refs/tags/"):
			part = fmt.Sprintf("tag %s (%s)", strings.TrimPrefix(path, "refs/tags/"), c.Status)
		case len(names) > 1 && names[0] == "modules":
			part = "submodules"
		case len(names) > 1 && names[0] == "objects":
			part = "objects"
		default:
			part = "other state"
		}
		if dir != ".git" {
			part = "the repository " + string(dir.Parent())
		}
		parts = append(parts, part)
	}
	slices.Sort(parts)
	if parts = slices.Compact(parts); len(parts) > 20 || sample.Count > len(sample.Changes) {
		parts = append(parts[:min(len(parts), 20)], "and more")
	}
	if len(parts) > 0 {
		p.line(bold, "In git: %s", strings.Join(parts, ", "))
	}
}

func (p printer) leftOut(sample change.Sample) {
	const shown = 20
	if sample.Count == 0 {
		return
	}
	p.line(yellow, "Left out, so neither compared nor undone:")
	for _, c := range sample.Changes[:min(len(sample.Changes), shown)] {
		p.line(plain, "  %s (%s)", Name(c), c.LeftOut)
	}
	if more := sample.Count - min(len(sample.Changes), shown); more > 0 {
		p.line(plain, "  and %d more", more)
	}
}
