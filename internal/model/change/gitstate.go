package change

import (
	"slices"
	"strings"
)

// GitDir splits a path in a repository into the .git that holds it, and the names beneath that.
func (p Path) GitDir() (dir Path, names []string) {
	all := strings.Split(string(p), "/")
	i := slices.Index(all, ".git")
	if i < 0 {
		return "", nil
	}
	return Path(strings.Join(all[:i+1], "/")), all[i+1:]
}

// MayHoldCommits reports whether the touch can be what keeps a commit that the
// project lacks: a branch, tag, stash or HEAD, or a whole repository.
func (t Touch) MayHoldCommits() bool {
	dir, names := t.Path.GitDir()
	if dir == "" || !t.Whole || strings.Contains(string(t.Path)+"/", "/refs/remotes/") {
		return false
	}
	return len(names) == 0 || slices.ContainsFunc(names, func(name string) bool {
		return slices.Contains([]string{"HEAD", "refs", "packed-refs", "reftable"}, name)
	}) || slices.ContainsFunc(names[max(len(names)-2, 0):], func(name string) bool { return name == "modules" || name == "worktrees" })
}

// IsGitState reports whether the touch is part of what git keeps of the work in a
// repository, and so no setting and no object.
func (t Touch) IsGitState() bool {
	dir, names := t.Path.GitDir()
	return dir != "" && t.Whole && (len(names) == 0 || !slices.Contains([]string{"config", "hooks", "info", "objects", "lfs"}, names[0]))
}
