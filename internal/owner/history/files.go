package history

import (
	"cmp"
	"io/fs"
	"os"
	"strings"

	"agentuser/internal/model/change"
	"agentuser/internal/owner/snapshot"
	"agentuser/internal/sys/tree"
)

// inCommon returns path within a linked worktree's common directory, which is shown as its .git.
func (s *store) inCommon(path string) (string, bool) {
	if s.Project.GitCommonDir == "" {
		return path, false
	}
	return strings.CutPrefix(path, ".git/")
}

// liveFiles are the project's own.
type liveFiles struct{ *store }

func (s *store) live() liveFiles { return liveFiles{s} }

// Read implements change.Files.
func (l liveFiles) Read(path string) (*os.File, error) {
	dir := l.Project.Dir
	path, common := l.inCommon(path)
	if common {
		dir = l.Project.GitCommonDir
	}
	top, err := tree.OpenExact(dir)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	return top.Read(path)
}

// savedFiles are a state's.
type savedFiles struct {
	*store
	of *state
}

func (s *store) saved(st *state) savedFiles { return savedFiles{s, st} }

func (f savedFiles) find(path change.Path) (snapshot.Entry, error) {
	if within, common := f.inCommon(string(path)); common {
		return f.objects.Find(f.of.Common, within)
	}
	return f.objects.Find(f.of.Tree, string(path))
}

// Read implements change.Files.
func (f savedFiles) Read(path string) (*os.File, error) {
	e, err := f.find(change.Path(path))
	if err != nil || e.Kind != tree.File || !e.Holds() {
		return nil, cmp.Or(err, fs.ErrNotExist)
	}
	return f.objects.Read(e.Object)
}
