package history

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/tree"
)

// others is what of the project's repository is used from outside the project: by
// drafts, and by worktrees in other folders. An undo takes nothing from them.
type others struct {
	objects bool
	// linked says that the repository is another checkout's.
	linked bool
	// own has their folders and branches, by the path from the project's top.
	own change.Set
}

// findOthers reads files that an agent may have forged. All that can come of it is
// that something stays, and is named.
func (s *store) findOthers() *others {
	o := &others{objects: len(s.Drafts) > 0, linked: s.Project.GitCommonDir != "", own: change.Set{}}
	repository, err := tree.OpenExact(cmp.Or(s.Project.GitCommonDir, filepath.Join(s.Project.Dir, ".git")))
	if err != nil {
		return o
	}
	defer repository.Close()
	line := func(path string) string {
		text, _ := change.ReadStart(repository, change.Path(path), unix.PathMax)
		return strings.TrimSpace(string(text))
	}
	checkedOut := func(head string) {
		if branch, ok := strings.CutPrefix(line(head), "ref: "); ok {
			o.own[change.Path(".git/"+branch)], o.own[change.Path(".git/logs/"+branch)] = true, true
		}
		o.objects = true
	}
	if o.linked {
		checkedOut("HEAD")
	}
	worktrees, _ := repository.Enter("worktrees")
	defer worktrees.Close()
	names, _ := worktrees.Names()
	for _, name := range names {
		own := "worktrees/" + name
		at := line(own + "/gitdir")
		if !filepath.IsAbs(at) {
			at = filepath.Join(cmp.Or(s.Project.GitCommonDir, filepath.Join(s.Project.Dir, ".git")), own, at)
		}
		if _, err := os.Lstat(at); err == nil && !safepath.Within(at, s.Project.Dir) && !safepath.Within(at, cmp.Or(s.Project.GitCommonDir, s.Project.Dir)) {
			o.own[change.Path(".git/"+own)] = true
			checkedOut(own + "/HEAD")
		}
	}
	return o
}

// usedElsewhere is no reason to tell anybody: an object too many changes nothing.
const usedElsewhere = "objects that a draft or another worktree may need"

// need says why a step would harm them, or returns "". What is missing is put back.
func (o *others) need(s step) string {
	dir, names := s.shown.GitDir()
	const theirs = "another worktree's"
	switch {
	case dir != ".git" || len(names) == 0:
	case s.Old.Kind == tree.Absent && s.Name != "MERGE_HEAD":
	case o.own[s.shown]:
		return theirs
	case names[0] == "objects":
		if o.objects && len(names) == 3 && names[1] != "info" && s.Old.Kind == tree.File && s.New.Kind == tree.Absent {
			return usedElsewhere
		}
	case o.linked && (s.shown == ".git/logs/HEAD" || !slices.Contains([]string{"refs", "logs", "packed-refs", "reftable", "worktrees", "shallow", "config", "hooks", "info"}, names[0])):
		return theirs
	}
	return ""
}
