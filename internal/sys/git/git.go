// Package git runs git's plumbing on a real repository for the reader and the
// writer of drafts, with hooks and everything else that starts programs off.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// TimeLimit bounds one command, which a named pipe could otherwise stop for ever.
const TimeLimit = 10 * time.Minute

// Repo is a repository. Its paths are absolute.
type Repo struct {
	Dir    string // the git directory
	Common string // differs from Dir in a linked worktree
	// Tree is the work tree. Without one, git finds none of the project's files,
	// and so runs no filter on them.
	Tree string
	Env  []string // beyond the process's own
}

// Open returns the repository whose top is project, or nil if it is not the top
// of one. common is the recorded common directory of a linked worktree: a .git
// that points anywhere else is refused.
func Open(ctx context.Context, project, common string) (*Repo, error) {
	dotGit := filepath.Join(project, ".git")
	if _, err := os.Lstat(dotGit); errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	out, err := Repo{Dir: dotGit, Tree: project}.Output(ctx, nil, "rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir")
	if err != nil {
		return nil, err
	}
	var r Repo
	r.Dir, r.Common, _ = strings.Cut(out, "\n")
	if (r.Common != dotGit && r.Common != common) || !strings.HasPrefix(r.Dir+"/", r.Common+"/") {
		return nil, fmt.Errorf("the project's .git leads to %q, which was not recorded at provisioning", r.Common)
	}
	return &r, nil
}

// Command prepares a git command. It gets a process group of its own, so that it
// finishes and releases its locks if the caller's group is killed.
func (r Repo) Command(ctx context.Context, args ...string) *exec.Cmd {
	where := r.Tree
	if where == "" {
		where = r.Dir
	}
	cmd := exec.CommandContext(ctx, "git", slices.Concat([]string{
		"--git-dir=" + r.Dir, "--work-tree=" + where, "--no-replace-objects",
		"-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=", "-c", "core.commitGraph=false",
		"-c", "pack.useBitmaps=false", "-c", "protocol.allow=never", "-c", "submodule.recurse=false",
	}, args)...)
	cmd.Dir = where
	cmd.Env = slices.Concat(os.Environ(), []string{"LC_ALL=C", "GIT_NO_LAZY_FETCH=1", "GIT_FLUSH=0"}, r.Env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = time.Second
	return cmd
}

// Output runs a command and returns what it printed, less the last line feed.
// An error quotes git.
func (r Repo) Output(ctx context.Context, input io.Reader, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, TimeLimit)
	defer cancel()
	cmd := r.Command(ctx, args...)
	cmd.Stdin = input
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("git %s: %s (%w)", args[0], bytes.TrimSpace(exit.Stderr), err)
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

// SaidNo reports whether err is the exit status 1 with which a query answers no.
func SaidNo(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 1
}

// Ask runs a query whose exit status 1 means that there is no answer.
func (r Repo) Ask(ctx context.Context, input io.Reader, args ...string) (string, error) {
	out, err := r.Output(ctx, input, args...)
	if SaidNo(err) {
		return "", nil
	}
	return out, err
}

// Commit returns the id of the commit that name stands for, or "".
func (r Repo) Commit(ctx context.Context, name string) (string, error) {
	return r.Ask(ctx, nil, "rev-parse", "--quiet", "--verify", name+"^{commit}")
}

// Branch returns the full name of the current branch, or "" if HEAD is detached.
func (r Repo) Branch(ctx context.Context) (string, error) {
	return r.Ask(ctx, nil, "symbolic-ref", "--quiet", "HEAD")
}

// Contains reports whether the history of tip holds commit. An empty tip is an
// empty history.
func (r Repo) Contains(ctx context.Context, tip, commit string) (bool, error) {
	if tip == "" || tip == commit {
		return tip == commit, nil
	}
	_, err := r.Output(ctx, nil, "merge-base", "--is-ancestor", commit, tip)
	if SaidNo(err) {
		return false, nil
	}
	return err == nil, err
}

// Fields splits output in which a NUL ends each field.
func Fields(out string) []string {
	fields := strings.Split(out, "\x00")
	return fields[:len(fields)-1]
}

// Alternate is the variable that lets git find objects in one more folder.
func Alternate(objects string) string {
	return `GIT_ALTERNATE_OBJECT_DIRECTORIES="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(objects) + `"`
}
