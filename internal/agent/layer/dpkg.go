package layer

import (
	"crypto/md5"
	"fmt"
	"iter"
	"strings"
)

// A pkg is what dpkg's status says of one package.
type pkg struct {
	name, architecture, version string
	// state is the last word of the field Status, such as "installed".
	state string
	held  bool
	// conffiles holds the MD5 sum of each as the package ships it, by path.
	conffiles map[string]string
}

// present reports whether the package's files are there, even if its install is unfinished.
func (p pkg) present() bool { return p.state != "not-installed" && p.state != "config-files" }

// ships reports whether a conffile has the content that came with the package.
func (p pkg) ships(path string, content []byte) bool {
	return p.conffiles[path] == fmt.Sprintf("%x", md5.Sum(content))
}

// status holds packages by the name that apt knows them by. That includes the architecture if it is a foreign one.
type status map[string]pkg

func parseStatus(text string) status {
	var packages []pkg
	native := ""
	for fields := range stanzas(text) {
		p := pkg{name: fields["Package"], architecture: fields["Architecture"], version: fields["Version"], conffiles: map[string]string{}}
		p.state = fields["Status"][strings.LastIndexByte(fields["Status"], ' ')+1:]
		p.held = strings.HasPrefix(fields["Status"], "hold ")
		for line := range strings.Lines(fields["Conffiles"]) {
			if path, sum := parseConffile(line); path != "" {
				p.conffiles[path] = sum
			}
		}
		if p.name == "dpkg" {
			native = p.architecture
		}
		if p.name != "" {
			packages = append(packages, p)
		}
	}
	s := status{}
	for _, p := range packages {
		if native == "" || p.architecture == native || p.architecture == "all" || p.architecture == "" {
			s[p.name] = p
		} else {
			s[p.name+":"+p.architecture] = p
		}
	}
	return s
}

// parseConffile reads a line of the field Conffiles.
func parseConffile(line string) (path, sum string) {
	line = strings.TrimSuffix(strings.TrimSuffix(strings.TrimSpace(line), " remove-on-upgrade"), " obsolete")
	cut := strings.LastIndexByte(line, ' ')
	return line[:max(cut, 0)], line[cut+1:]
}

// versions returns those of the packages that are present.
func (s status) versions() map[string]string {
	versions := map[string]string{}
	for name, p := range s {
		if p.present() {
			versions[name] = p.version
		}
	}
	return versions
}

// held returns the names of the packages that are on hold.
func (s status) held() (names []string) {
	for name, p := range s {
		if p.held {
			names = append(names, name)
		}
	}
	return names
}

// automatic returns the packages that apt installed only because others need them, given its extended_states.
func (s status) automatic(text string) map[string]bool {
	automatic := map[string]bool{}
	for fields := range stanzas(text) {
		name := fields["Package"] + ":" + fields["Architecture"]
		if _, foreign := s[name]; !foreign {
			name = fields["Package"]
		}
		automatic[name] = fields["Auto-Installed"] == "1"
	}
	return automatic
}

// stanzas yields the fields of each paragraph of a control file. A value includes its further lines.
func stanzas(text string) iter.Seq[map[string]string] {
	return func(yield func(map[string]string) bool) {
		for paragraph := range strings.SplitSeq(text, "\n\n") {
			fields := map[string]string{}
			name, start, end := "", 0, 0
			for line := range strings.Lines(paragraph) {
				if line[0] != ' ' && line[0] != '\t' {
					name, _, _ = strings.Cut(line, ":")
					start = end + min(len(name)+1, len(line))
				}
				end += len(line)
				fields[name] = strings.TrimSpace(paragraph[start:end])
			}
			if !yield(fields) {
				return
			}
		}
	}
}

// A diversion makes dpkg put a package's file elsewhere.
type diversion struct{ from, to string }

// parseDiversions reads dpkg's file, which has three lines for each.
func parseDiversions(text string) (list []diversion) {
	for lines := strings.Split(text, "\n"); len(lines) >= 3; lines = lines[3:] {
		list = append(list, diversion{lines[0], lines[1]})
	}
	return list
}
