// Package hardlinks gives a project its own copies of the packages that are installed
// in it. pnpm, uv, bun and conda install a file as a hard link into one store for all
// of their user's projects, so that a change to it in one is a change in all.
//
// The copies take room on the disk, unless the filesystem has reflinks.
//
// It runs as the owner, in a folder that an agent may be changing. It follows no
// link, and what it reads goes nowhere but to the same name.
package hardlinks

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/sparse"
	"agentuser/internal/sys/tree"
)

// Bounds on the search for folders of packages.
const (
	maxDepth   = 3 // as in apps/web/node_modules
	maxFolders = 2000
	maxSigns   = 200
)

// minFree is the room that copies must leave on the disk.
const minFree = 1 << 30

// Find returns the folders of a project that hold installed packages, and the paths that change
// when something more is installed. Both are relative to the project.
func Find(project string) (folders, signs []string) {
	top, err := tree.OpenExact(project)
	if err != nil {
		return nil, nil // no session starts there either
	}
	defer top.Close()
	folders, signs = findInstalls(top)
	return folders, signs[:min(len(signs), maxSigns)]
}

// Separate replaces with a copy each of the caller's files in the folders that also has a name
// outside the project, and returns how many there were. Links within the project stay,
// as pnpm keeps a workspace's packages current through them.
func Separate(ctx context.Context, project string, folders []string) (copied int, err error) {
	top, err := tree.OpenExact(project)
	if err != nil {
		return 0, err
	}
	defer top.Close()
	linked := map[string]tree.Info{}
	names := map[uint64]uint32{}
	isInside := func(_ string, info tree.Info) bool { return names[info.Inode] >= info.Links }
	for _, folder := range folders {
		err := eachLinked(ctx, top, folder, func(path string, info tree.Info) {
			linked[path] = info
			names[info.Inode]++
		})
		if err != nil {
			return 0, err
		}
	}
	// Only if that leaves a doubt is the whole project read.
	if maps.DeleteFunc(linked, isInside); len(linked) == 0 {
		return 0, nil
	}
	clear(names)
	if err := eachLinked(ctx, top, ".", func(_ string, info tree.Info) { names[info.Inode]++ }); err != nil {
		return 0, err
	}
	maps.DeleteFunc(linked, isInside)
	return copyAll(ctx, top, linked)
}

func findInstalls(top *tree.Dir) (folders, signs []string) {
	signs = []string{"node_modules", ".venv", "venv"}
	for queue, read := []string{"."}, 0; len(queue) > 0 && read < maxFolders; queue, read = queue[1:], read+1 {
		folder := queue[0]
		subfolders, names := list(top, folder)
		sign := func(names ...string) {
			for _, name := range names {
				signs = append(signs, path.Join(folder, name))
			}
		}
		if folder != "." && (slices.Contains(names, "pyvenv.cfg") || slices.Contains(names, "conda-meta")) {
			folders = append(folders, folder)
			sign("conda-meta", "pyvenv.cfg")
			versions, _ := list(top, path.Join(folder, "lib"))
			for _, version := range slices.DeleteFunc(versions, func(name string) bool { return !strings.HasPrefix(name, "py") }) {
				sign(path.Join("lib", version, "site-packages"))
			}
			continue
		}
		if slices.Contains(names, "pyproject.toml") {
			sign(".venv")
		}
		if slices.Contains(names, "package.json") {
			sign("node_modules/.modules.yaml", "bun.lock")
		}
		for _, name := range subfolders {
			if sub := path.Join(folder, name); name == "node_modules" {
				folders = append(folders, sub)
			} else if name != ".git" && strings.Count(sub, "/") < maxDepth {
				queue = append(queue, sub)
			}
		}
	}
	return folders, signs
}

// list returns nothing for a folder that cannot be read.
func list(top *tree.Dir, folder string) (subfolders, names []string) {
	dir, err := top.Enter(folder)
	if err != nil {
		return nil, nil
	}
	defer dir.Close()
	_ = tree.Walker[struct{}]{MaxDepth: 1, Visit: func(e tree.Entry[struct{}]) (bool, error) {
		if names = append(names, e.Name); e.Listed == tree.Folder {
			subfolders = append(subfolders, e.Name)
		}
		return false, nil
	}}.Run(context.Background(), dir, struct{}{})
	slices.Sort(subfolders)
	return subfolders, names
}

// eachLinked calls found for each of the caller's files beneath folder that has several
// names. What the owner cannot read is skipped, as the agent cannot reach it either.
func eachLinked(ctx context.Context, top *tree.Dir, folder string, found func(path string, info tree.Info)) error {
	dir, err := top.Enter(folder)
	if err != nil {
		return nil //nolint:nilerr // a mount point, which no sandbox has
	}
	defer dir.Close()
	uid := uint32(os.Geteuid())
	err = tree.Walker[string]{
		MaxDepth: 256,
		Visit: func(e tree.Entry[string]) (bool, error) {
			if e.Listed == tree.File {
				if info, err := e.Parent.Stat(e.Name); err == nil && info.Kind == tree.File && info.Links > 1 && info.UID == uid {
					found(path.Join(e.State, e.Name), info)
				}
			}
			return e.Listed == tree.Folder, nil
		},
		Enter: func(e tree.Entry[string], _ *tree.Dir) (string, error) { return path.Join(e.State, e.Name), nil },
		Leave: func(tree.Entry[string], error) error { return nil },
	}.Run(ctx, dir, folder)
	if errors.Is(err, unix.EACCES) {
		return nil
	}
	return err
}

// copyAll goes on after a failure, unless the disk is full, and returns the first.
func copyAll(ctx context.Context, top *tree.Dir, files map[string]tree.Info) (copied int, failure error) {
	cursor := tree.Cursor{Top: top}
	defer cursor.Close()
	for _, file := range slices.Sorted(maps.Keys(files)) {
		err := cursor.In(file, replace)
		switch {
		case err == nil:
			copied++
		case failure == nil && !errors.Is(err, unix.ENOENT):
			failure = fmt.Errorf("%.200q: %w", file, err)
		}
		if ctx.Err() != nil {
			return copied, context.Cause(ctx)
		} else if errors.Is(err, errNoRoom) || errors.Is(err, unix.EDQUOT) {
			break
		}
	}
	return copied, failure
}

var (
	errChanged = errors.New("it changed while it was copied")
	errNoRoom  = fmt.Errorf("less than %d GiB would be left on the disk", minFree>>30)
)

// replace keeps the mode and the time, by which Python knows that its compiled files
// are current. The copy has no name until it is whole.
func replace(dir *tree.Dir, name string) error {
	from, err := dir.Read(name)
	if err != nil {
		return err
	}
	defer from.Close()
	before, err := tree.StatFile(from)
	if err != nil {
		return err
	}
	var disk unix.Statfs_t
	if unix.Fstatfs(dir.FD(), &disk) == nil && int64(disk.Bavail)*disk.Bsize-before.Disk < minFree {
		return errNoRoom
	}
	fd, err := unix.Openat(dir.FD(), ".", unix.O_WRONLY|unix.O_TMPFILE|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	to := os.NewFile(uintptr(fd), fmt.Sprint("/proc/self/fd/", fd))
	defer to.Close()
	modified := time.Unix(0, before.Modified)
	if err := errors.Join(sparse.Copy(to, from, before.Size), unix.Fchmod(fd, before.Perm()), os.Chtimes(to.Name(), modified, modified)); err != nil {
		return err
	}
	if now, err := dir.Stat(name); err != nil || now.Inode != before.Inode || now.Modified != before.Modified || now.Size != before.Size {
		return errChanged
	}
	whole := ".agentuser-" + rand.Text()
	if err := unix.Linkat(unix.AT_FDCWD, to.Name(), dir.FD(), whole, unix.AT_SYMLINK_FOLLOW); err != nil {
		return err
	}
	if err := unix.Renameat(dir.FD(), whole, dir.FD(), name); err != nil {
		return errors.Join(err, unix.Unlinkat(dir.FD(), whole, 0))
	}
	return nil
}
