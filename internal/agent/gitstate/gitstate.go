// Package gitstate gives a draft its own copy of what git keeps of the work in a
// repository: refs, the index, HEAD. Otherwise the draft would see the owner's git
// at work, and go on seeing a lock that is long gone.
//
// The copy is a layer between the project and the draft. Objects, hooks and whatever
// else a .git holds are not copied: their folders lead on to the project's.
// It has the agent's access to files, so it copies nothing that the agent could not read.
//
// As the copy is a layer, what the draft has done to git is just what its upper layer
// holds, and .git is no mount point.
//
// Submodules are copied too. Nested repositories are copied only if the session has waited for the
// draft's base, as that scan is what finds them. A copy is renewed when the draft is next entered,
// unless the draft has staged, committed or moved anything in that repository. It follows the
// owner's again once all its work has been applied and fast-forwarded, and nothing is staged.
package gitstate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/task"
	"agentuser/internal/sys/tree"
	"agentuser/internal/sys/wire"
)

// Handler must be given to child.Main.
func Handler() child.Handler {
	return task.Handler(draftjob.CopyGitState, func(_ context.Context, call *task.Call, order draftjob.GitCopy) (draftjob.Marking, error) {
		return Copy(order, call.Files[0], call.Files[1])
	})
}

// attempts bounds how often a repository is copied because it has changed meanwhile.
const attempts = 5

// copies is the file that has the survey of each repository, as of its copy.
const copies = "copies.json"

type copier struct {
	state   string // only this job writes there
	project *tree.Dir
	common  bool
	marking draftjob.Marking
}

// Copy brings the copies in state up to date, and returns the marks that the new ones need.
func Copy(order draftjob.GitCopy, state, project *os.File) (draftjob.Marking, error) {
	top, err := tree.Open(project)
	if err != nil {
		return draftjob.Marking{}, err
	}
	defer top.Close()
	c := &copier{state: fmt.Sprint("/proc/self/fd/", state.Fd()), project: top, common: order.Common}
	known := map[change.Path]string{}
	if data, err := os.ReadFile(filepath.Join(c.state, copies)); err == nil {
		_ = json.Unmarshal(data, &known) // a damaged list counts as empty
	}
	now := maps.Clone(known)
	repositories := slices.Concat(wire.Strings[change.Path](order.Repositories), slices.Collect(maps.Keys(known)), []change.Path{".git"})
	slices.Sort(repositories)
	for _, path := range slices.Compact(repositories) {
		if order.Common && path != ".git" {
			continue
		}
		keep := order.KeepAll || slices.Contains(order.Own, wire.Text(path))
		// A full disk must not keep out whoever comes to clean up.
		if now[path], err = c.renew(path, known[path], keep); errors.Is(err, unix.ENOSPC) {
			return c.marking, nil
		} else if err != nil {
			return draftjob.Marking{}, fmt.Errorf("copy the state of %q for the draft: %w", path, err)
		}
	}
	if maps.DeleteFunc(now, func(_ change.Path, survey string) bool { return survey == "" }); !maps.Equal(now, known) {
		data, _ := json.Marshal(now)                                  // only text
		_ = os.WriteFile(filepath.Join(c.state, copies), data, 0o600) // without it, those that may be are copied again
	}
	return c.marking, nil
}

// renew copies one repository unless it is as it was, and returns its survey, or "" if there is none.
// A copy that stays is marked again, in case root was killed before it had done so.
func (c *copier) renew(path change.Path, was string, keep bool) (is string, err error) {
	if c.common {
		path = ""
	}
	incoming, target := filepath.Join(c.state, "incoming"), filepath.Join(c.state, "layer", string(path))
	_, missing := os.Lstat(filepath.Join(target, "HEAD"))
	if keep && missing == nil {
		return was, c.mark(path, target)
	}
	source, _ := c.project.Enter(cmp.Or(string(path), ".")) // what the agent cannot enter needs no copy
	defer source.Close()
	entries, is := survey(source)
	if is == was && missing == nil {
		return is, c.mark(path, target)
	} else if is == "" && was == "" {
		return "", nil
	}
	for range attempts {
		if err := errors.Join(os.RemoveAll(incoming), write(incoming, source, entries)); err != nil {
			return "", err
		}
		again, now := survey(source)
		if now == is {
			break
		}
		if entries, is = again, now; is == "" {
			break
		}
	}
	if err := os.RemoveAll(target); err != nil {
		return "", err
	}
	if is == "" && !c.common {
		for above := path.Parent(); above != ""; above = above.Parent() {
			_ = os.Remove(filepath.Join(c.state, "layer", string(above))) // unless it holds another
		}
		return "", nil
	}
	if err := errors.Join(c.makeParents(path.Parent()), os.Rename(incoming, target)); err != nil {
		return "", err
	}
	return is, c.mark(path, target)
}

// makeParents gives the folders above a nested repository the modes that the project's have.
func (c *copier) makeParents(path change.Path) error {
	if path == "" {
		return nil
	}
	at := filepath.Join(c.state, "layer", string(path))
	info, err := c.project.Find(string(path))
	return errors.Join(err, c.makeParents(path.Parent()), os.MkdirAll(at, 0o700), unix.Chmod(at, info.Perm()|0o700))
}

// mark hides the project's repository behind the copy at target, but for the shared folders.
func (c *copier) mark(path change.Path, target string) error {
	copied, err := tree.OpenPath(target)
	if err != nil {
		return err
	}
	defer copied.Close()
	entries, _ := survey(copied)
	for _, e := range entries {
		if e.shared {
			c.marking.Follow = append(c.marking.Follow, wire.Text(path.Join(e.path)))
		} else if c.common && e.Kind == tree.Folder && !strings.Contains(e.path, "/") {
			c.marking.Opaque = append(c.marking.Opaque, wire.Text(e.path))
		}
	}
	if !c.common {
		c.marking.Opaque = append(c.marking.Opaque, wire.Text(path))
		return nil
	}
	// The top of a layer cannot be opaque. A linked worktree's git looks at only these files there.
	for _, name := range []string{"packed-refs", "packed-refs.lock", "packed-refs.new", "config.lock", "shallow", "shallow.lock", "gc.pid", "gc.pid.lock", "gc.log", "gc.log.lock"} {
		if err := unix.Mknodat(copied.FD(), name, unix.S_IFCHR, 0); err != nil && !errors.Is(err, unix.EEXIST) { // a whiteout
			return os.NewSyscallError("mknod", err)
		}
	}
	return nil
}
