package provision

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/pathinfo"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
)

// findCommonDir returns the git directory that dir shares as a linked worktree,
// or "" if it needs none from outside. An error says why one was not accepted.
//
// A .git file can arrive in any archive and point anywhere. So the pointer
// counts only if the repository that it names lists dir as its worktree.
func findCommonDir(owner people.User, dir string) (common string, err error) {
	err = osthread.AsUser(owner, func() error {
		dotGit := filepath.Join(dir, ".git")
		if info, err := os.Lstat(dotGit); err != nil || !info.Mode().IsRegular() {
			return nil //nolint:nilerr // without such a file it is no worktree
		}
		gitDir, err := readPointer(dotGit, "gitdir: ")
		if err != nil || safepath.Within(gitDir, dir) {
			return err
		}
		target, err := readPointer(filepath.Join(gitDir, "commondir"), "")
		if err != nil || filepath.Dir(gitDir) != filepath.Join(target, "worktrees") {
			return fmt.Errorf("%s is not a worktree's git directory", gitDir)
		}
		if back, err := readPointer(filepath.Join(gitDir, "gitdir"), ""); err != nil || back != dotGit {
			return fmt.Errorf("%s does not list this folder as a worktree", target)
		}
		if safepath.Within(dir, target) {
			return fmt.Errorf("%s holds the project, and perhaps other checkouts", target)
		}
		if info, err := os.Stat(target); err != nil || pathinfo.Owner(info) != owner.UID {
			return fmt.Errorf("%s does not belong to %s", target, owner.Name)
		}
		common = target
		return nil
	})
	return common, err
}

// readPointer returns the real path that one of git's one-line files names.
func readPointer(file, prefix string) (string, error) {
	f, err := os.OpenFile(file, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", errors.Join(err, fmt.Errorf("%s is not a plain file", file))
	}
	text, err := io.ReadAll(io.LimitReader(f, syscall.PathMax))
	if err != nil {
		return "", err
	}
	path, ok := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), prefix)
	if !ok {
		return "", fmt.Errorf("%s does not name a git directory", file)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(file), path)
	}
	return filepath.EvalSymlinks(path)
}
