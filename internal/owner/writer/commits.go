package writer

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/git"
	"agentuser/internal/sys/pathinfo"
	"agentuser/internal/sys/tree"
)

// quarantine is a folder among the objects, named so that git gc removes a stale one.
const quarantine = "tmp_objdir-agentuser"

// commits brings a draft's commits into the project's repository. Nothing is
// ever checked out from them: files arrive only as the changes that were shown.
type commits struct {
	repo    git.Repo
	tip     string
	project *tree.Dir
	rules   change.Rules
}

// receive stores the export's pack and returns the branch that holds its tip.
func (c *commits) receive(ctx context.Context, parts *change.Importer, draft string) (branch string, err error) {
	if id, err := hex.DecodeString(c.tip); err != nil || (len(id) != 20 && len(id) != 32) {
		return "", fmt.Errorf("%.80q is no commit id", c.tip)
	}
	pack, err := parts.Next()
	if err == nil {
		err = c.store(ctx, pack)
	}
	if err == nil {
		err = c.storeLFS(parts)
	}
	if err != nil {
		return "", err
	}
	return c.name(ctx, "agent/"+draft)
}

// store takes in a pack as a git server does: in a quarantine, until git has
// hashed and checked each object and found the history complete.
func (c *commits) store(ctx context.Context, pack io.Reader) error {
	objects, err := c.openObjects()
	if err != nil {
		return err
	}
	defer objects.Close()
	pinned := filepath.Join(byHandle(objects.FD()), quarantine)
	if err := os.RemoveAll(pinned); err != nil {
		return err
	}
	defer os.RemoveAll(pinned)
	incoming, err := makeFolders(objects, quarantine, "pack")
	if err != nil {
		return err
	}
	defer incoming.Close()
	packs, err := makeFolders(objects, "pack")
	if err != nil {
		return err
	}
	defer packs.Close()
	held, path := c.repo, filepath.Join(c.repo.Common, "objects")
	held.Env = []string{"GIT_OBJECT_DIRECTORY=" + filepath.Join(path, quarantine), git.Alternate(path)}
	if _, err := held.Output(ctx, pack, "index-pack", "--stdin", "--strict"); err != nil {
		if _, cut := io.Copy(io.Discard, pack); cut != nil {
			return draftjob.ErrCutShort
		}
		return err
	}
	if id, err := held.Commit(ctx, c.tip); err != nil || id != c.tip {
		return errors.Join(err, fmt.Errorf("%s is not among them", c.tip))
	}
	connected := []string{"rev-list", "--objects", "--quiet", c.tip, "--not", "--all", "--"}
	if _, err := c.repo.Output(ctx, nil, connected...); err == nil {
		return nil // an earlier apply has stored them
	} else if _, err := held.Output(ctx, nil, connected...); err != nil {
		return err
	}
	stored, err := incoming.Names()
	if err != nil {
		return err
	}
	for _, name := range slices.Backward(stored) { // the .idx, by which git finds a pack, goes last
		if err := unix.Renameat(incoming.FD(), name, packs.FD(), name); err != nil {
			return err
		}
	}
	return nil
}

// name points a branch at the tip. If that would drop commits from it, or it is
// checked out, the next free name of base-2, base-3 and so on is used.
func (c *commits) name(ctx context.Context, base string) (string, error) {
	head, err := c.repo.Commit(ctx, "HEAD")
	if err != nil {
		return "", err
	}
	worktrees, err := c.repo.Output(ctx, nil, "worktree", "list", "--porcelain")
	if err != nil {
		return "", err
	}
	for n, branch := 2, base; ; n, branch = n+1, fmt.Sprintf("%s-%d", base, n) {
		ref := "refs/heads/" + branch
		old, err := c.repo.Commit(ctx, ref)
		if err != nil || old == c.tip {
			return branch, err
		}
		if old != "" {
			inDraft, err1 := c.repo.Contains(ctx, c.tip, old)
			merged, err2 := c.repo.Contains(ctx, head, old)
			if err := errors.Join(err1, err2); err != nil {
				return "", err
			} else if (!inDraft && !merged) || strings.Contains(worktrees+"\n", "\nbranch "+ref+"\n") {
				continue
			}
		}
		_, err = c.repo.Output(ctx, nil, "update-ref", "--no-deref", "-m", "agentuser draft apply", ref, c.tip, old)
		return branch, err
	}
}

// forward moves the current branch and the index to the tip, and returns that
// branch or the reason why it stays.
func (c *commits) forward(ctx context.Context, partial bool) (branch, reason string, err error) {
	if partial {
		return "", "only part of the draft was applied", nil
	}
	ref, err1 := c.repo.Branch(ctx)
	head, err2 := c.repo.Commit(ctx, "HEAD")
	if err := errors.Join(err1, err2); err != nil {
		return "", "", err
	} else if ref == "" {
		return "", "no branch is checked out", nil
	}
	branch = strings.TrimPrefix(ref, "refs/heads/")
	for _, name := range []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"} {
		if _, err := os.Lstat(filepath.Join(c.repo.Dir, name)); !errors.Is(err, fs.ErrNotExist) {
			return "", "a merge or rebase is under way", nil
		}
	}
	from := head
	if head == "" {
		from, err = c.repo.Output(ctx, nil, "hash-object", "-t", "tree", "--stdin")
	} else {
		reason, err = c.diverges(ctx, head)
	}
	if err != nil || reason != "" {
		return "", reason, err
	}
	if path, err := c.unreviewed(ctx, from); err != nil || path != "" {
		return "", fmt.Sprintf("the commits hold a version of %q that was not applied", path), err
	}
	if staged, err := c.stagedInTheWay(ctx, from); err != nil {
		return "", "", err
	} else if staged {
		return "", "you have staged changes to the same files", nil
	}
	// The two-tree merge keeps what the owner has staged, and can be repeated.
	if _, err := c.repo.Output(ctx, nil, "read-tree", "-m", "-i", from, c.tip); err != nil {
		return "", "", err
	}
	_, err = c.repo.Output(ctx, nil, "update-ref", "-m", "agentuser draft apply: fast-forward", ref, c.tip, head)
	return branch, "", err
}

// stagedInTheWay reports whether the index has a version of its own of a path that
// the commits change, or a file where they need a folder, or the reverse. git
// read-tree refuses the first with the status of any failure, and in the other
// cases drops one side without a word.
func (c *commits) stagedInTheWay(ctx context.Context, from string) (bool, error) {
	incoming, err1 := c.differing(ctx, "diff-tree", "-r", from, c.tip)
	staged, err2 := c.differing(ctx, "diff-index", "--cached", from)
	unlikeTip, err3 := c.differing(ctx, "diff-index", "--cached", c.tip)
	if err := errors.Join(err1, err2, err3); err != nil {
		return false, err
	}
	maps.DeleteFunc(staged, func(path string, _ bool) bool { return !unlikeTip[path] })
	return anyWithin(staged, incoming) || anyWithin(incoming, staged), nil
}

// differing returns the paths that one of git's diff commands lists.
func (c *commits) differing(ctx context.Context, diff ...string) (map[string]bool, error) {
	out, err := c.repo.Output(ctx, nil, append(diff, "-z", "--name-only", "--no-renames", "--ignore-submodules=none", "--")...)
	paths := map[string]bool{}
	for _, path := range git.Fields(out) {
		paths[path] = true
	}
	return paths, err
}

// anyWithin reports whether one of paths is among others, or lies beneath one of them.
func anyWithin(paths, others map[string]bool) bool {
	for path := range paths {
		if pathinfo.WithinSet(path, others) {
			return true
		}
	}
	return false
}

// diverges says why head should not move to the tip, or returns "".
func (c *commits) diverges(ctx context.Context, head string) (string, error) {
	if behind, err := c.repo.Contains(ctx, c.tip, head); err != nil || !behind {
		return "the current branch has commits that the draft lacks", err
	}
	// The draft may build on commits that the owner has since reset or switched away from.
	arriving, err1 := c.repo.Output(ctx, nil, "rev-list", c.tip, "^"+head, "--")
	visited, err2 := c.repo.Output(ctx, nil, "rev-list", "--walk-reflogs", "--max-count=1000", "HEAD", "--")
	if slices.ContainsFunc(strings.Fields(visited), func(id string) bool { return strings.Contains(arriving, id) }) {
		return "the draft builds on commits that the project has left", nil
	}
	return "", errors.Join(err1, err2)
}

// unreviewed returns a protected path whose committed content the project does
// not have. Once on the current branch, any `git stash` would check it out.
func (c *commits) unreviewed(ctx context.Context, from string) (change.Path, error) {
	out, err := c.repo.Output(ctx, nil, "diff-tree", "-r", "-z", "--raw", "--no-renames", "--no-abbrev", from, c.tip, "--")
	if err != nil {
		return "", err
	}
	for entry := range slices.Chunk(git.Fields(out), 2) {
		// ":old-mode new-mode old-id new-id status", then the path.
		fields, path := strings.Fields(entry[0]), change.Path(entry[len(entry)-1])
		if len(fields) != 5 {
			return "", fmt.Errorf("git diff-tree printed %q", entry[0])
		}
		kind := map[string]tree.Kind{"100644": tree.File, "100755": tree.File, "120000": tree.Link, "160000": tree.Folder}[fields[1]]
		if !c.rules.Runs(path, tree.File, kind, c.project) && c.rules.LeavesOut(path, kind) == "" {
			continue
		}
		if same, err := c.has(ctx, path, kind, fields[3]); err != nil || !same {
			return path, err
		}
	}
	return "", nil
}

// has reports whether the project has kind at path, with the content of blob.
func (c *commits) has(ctx context.Context, path change.Path, kind tree.Kind, blob string) (same bool, err error) {
	err = c.project.In(string(path), func(dir *tree.Dir, name string) error {
		info, err := dir.Stat(name)
		if err != nil || info.Kind != kind || kind == tree.Absent || kind == tree.Folder {
			same = info.Kind == kind && kind == tree.Absent
			return err
		}
		var content io.Reader
		if kind == tree.Link {
			target, err := dir.Target(name)
			if content = strings.NewReader(target); err != nil {
				return err
			}
		} else {
			f, err := dir.Read(name)
			if content = f; err != nil {
				return err
			}
			defer f.Close()
		}
		id, err := c.repo.Output(ctx, content, "hash-object", "--no-filters", "--stdin")
		same = id == blob
		return err
	})
	return same, err
}
