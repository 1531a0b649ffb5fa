package record

import (
	"fmt"
	"iter"
	"strings"
)

// Index lists the projects' own folders, in a form that is quick to search at each login.
func Index(projects []*Project) (index []byte) {
	for _, p := range projects {
		index = fmt.Appendf(index, "%s\x00%s\x00%s\x00", p.Name, p.Dir, p.GitCommonDir)
	}
	return index
}

// Indexed is one project in an Index.
type Indexed struct{ Name, Dir, GitCommonDir string }

// ReadIndex goes through an Index.
func ReadIndex(index []byte) iter.Seq[Indexed] {
	return func(yield func(Indexed) bool) {
		fields := strings.Split(string(index), "\x00")
		for len(fields) > 3 && yield(Indexed{fields[0], fields[1], fields[2]}) {
			fields = fields[3:]
		}
	}
}
