package gitstate

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/sparse"
	"agentuser/internal/sys/tree"
)

// entry is something in a git directory.
type entry struct {
	tree.Info
	path string
	// shared marks a folder that leads on to the project's.
	shared bool
}

// isState reports whether a folder at the top of a git directory is copied.
func isState(name string) bool {
	return slices.Contains([]string{"refs", "logs", "reftable", "info", "rebase-merge", "rebase-apply", "sequencer", "worktrees", "modules"}, name)
}

// isTransient reports whether a file exists only while one of the owner's commands runs.
func isTransient(name string) bool {
	return strings.HasSuffix(name, ".lock") || name == "gc.pid" || name == "packed-refs.new"
}

// survey lists what a copy has, a folder before its content, and sums that up. Of
// a folder that is missing or cannot be read, the sum is "".
func survey(top *tree.Dir) (entries []entry, sum string) {
	if top == nil {
		return nil, ""
	}
	hash := sha256.New()
	var walk func(dir *tree.Dir, prefix string, plain bool) bool
	walk = func(dir *tree.Dir, prefix string, plain bool) bool {
		names, err := dir.Names()
		head, _ := dir.Stat("HEAD")
		isGitDir := prefix == "" || !plain && head.Kind == tree.File // a submodule's, or a worktree's
		for _, name := range names {
			info, _ := dir.Stat(name)
			e := entry{Info: info, path: prefix + name, shared: info.Kind == tree.Folder && isGitDir && !isState(name)}
			switch {
			case len(e.path) > unix.PathMax/2:
			case info.Kind == tree.Folder:
				entries = append(entries, e)
				fmt.Fprintf(hash, "%q\n", e.path)
				if sub, _ := dir.Enter(name); sub != nil {
					if !e.shared {
						walk(sub, e.path+"/", plain || isGitDir && name != "worktrees" && name != "modules")
					}
					sub.Close()
				}
			case (info.Kind == tree.File || info.Kind == tree.Link) && !isTransient(name):
				entries = append(entries, e)
				fmt.Fprintf(hash, "%q %v\n", e.path, info)
			}
		}
		return err == nil
	}
	if !walk(top, "", false) {
		return nil, ""
	}
	return entries, hex.EncodeToString(hash.Sum(nil))
}

// write makes the folder to, with copies of entries. One that has gone, or is
// closed to the agent, is left out.
func write(to string, source *tree.Dir, entries []entry) error {
	if err := os.Mkdir(to, 0o755); err != nil {
		return err
	}
	from := tree.Cursor{Top: source}
	defer from.Close()
	for _, e := range entries {
		var err error
		target := filepath.Join(to, e.path)
		_ = from.In(e.path, func(dir *tree.Dir, name string) error {
			switch {
			case e.Kind == tree.Folder:
				err = os.Mkdir(target, 0o755)
			case dir == nil:
			case e.Kind == tree.Link:
				if link, gone := dir.Target(name); gone == nil {
					err = os.Symlink(link, target)
				}
			default:
				err = copyFile(target, dir, name)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// copyFile keeps the time, by which git tells whether its index can be trusted.
func copyFile(target string, dir *tree.Dir, name string) error {
	from, err := dir.Read(name)
	if err != nil {
		return nil //nolint:nilerr // see write
	}
	defer from.Close()
	info, err := tree.StatFile(from)
	if err != nil {
		return err
	}
	to, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(info.Perm()|0o600))
	if err != nil {
		return err
	}
	return errors.Join(sparse.Copy(to, from, info.Size), to.Close(), os.Chtimes(target, time.Time{}, time.Unix(0, info.Modified)))
}
