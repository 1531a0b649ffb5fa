package history

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/git"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/tree"
)

// others is what of the project's repository is used from outside the project: by
// drafts, and by worktrees in other folders. An undo takes nothing from them.
type others struct {
	objects bool
	// linked says that the repository is another checkout's.
	linked bool
	// own has their folders in .git, and branches those that they have checked out.
	own, branches change.Set
}

// findOthers reads files that an agent may have forged, so a worktree counts only if it points back.
func (s *store) findOthers() *others {
	o := &others{objects: len(s.Drafts) > 0, linked: s.Project.GitCommonDir != "", own: change.Set{}, branches: change.Set{}}
	common := cmp.Or(s.Project.GitCommonDir, filepath.Join(s.Project.Dir, ".git"))
	repository, err := tree.OpenExact(common)
	if err != nil {
		return o
	}
	defer repository.Close()
	line := func(path string) string {
		text, _ := change.ReadStart(repository, change.Path(path), unix.PathMax)
		return strings.TrimSpace(string(text))
	}
	checkedOut := func(head string) {
		if branch, ok := strings.CutPrefix(line(head), "ref: refs/heads/"); ok {
			o.branches[change.Path(".git/refs/heads/"+branch)], o.branches[change.Path(".git/logs/refs/heads/"+branch)] = true, true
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
		at := beside(filepath.Join(common, own), line(own+"/gitdir"))
		if !safepath.Within(at, s.Project.Dir) && !safepath.Within(at, common) && git.LeadsTo(at, filepath.Join(common, own)) {
			o.own[change.Path(".git/"+own)] = true
			checkedOut(own + "/HEAD")
		}
	}
	return o
}

// beside resolves a path that may be relative to dir.
func beside(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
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
	case o.own[s.shown], o.branches[s.shown] && s.Old.Kind == tree.File && s.New.Kind != tree.Folder:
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
