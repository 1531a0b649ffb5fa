package git

import (
	"io"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/tree"
)

// LeadsTo reports whether dotGit is the .git file of the worktree whose git directory
// is gitDir. It follows no link, and reads only a plain file.
func LeadsTo(dotGit, gitDir string) bool {
	worktree := filepath.Dir(dotGit)
	dir, err := tree.OpenExact(worktree)
	if err != nil {
		return false
	}
	defer dir.Close()
	if info, _ := dir.Stat(".git"); info.Kind != tree.File {
		return false
	}
	file, err := dir.Read(".git")
	if err != nil {
		return false
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, unix.PathMax))
	target := strings.TrimSpace(strings.TrimPrefix(string(text), "gitdir: "))
	if !filepath.IsAbs(target) {
		target = filepath.Join(worktree, target)
	}
	return filepath.Clean(target) == gitDir
}
