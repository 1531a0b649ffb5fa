package draftfiles

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/tree"
	"agentuser/internal/sys/wire"
)

// smallCopy is the size up to which a draft in use gets its own copy of a renamed folder at an
// apply. A process that is inside a larger one finds none of its files afterwards.
const smallCopy = 32 << 20

// redirects lists the folders that show another of the project's than their parent's
// would, each before those that it holds.
func (d Draft) redirects() (renames []change.Rename, err error) {
	var held tally
	origins := map[change.Path]change.Path{}
	upper, err := tree.OpenPath(filepath.Join(d.Dir, treeLayer, "upper"))
	if err != nil {
		return nil, err
	}
	defer upper.Close()
	err = upper.WalkFolders("", func(parent *tree.Dir, name, at string, info tree.Info) (bool, error) {
		path := change.Path(at)
		if info.Kind != tree.Folder || path == ".git" {
			return false, nil
		}
		marks, err := d.marks(parent, name)
		if err != nil || marks.Redirect == "" {
			return true, err
		}
		from, absolute := strings.CutPrefix(string(marks.Redirect), "/")
		if origins[path] = change.Path(from); !absolute {
			origins[path] = cmp.Or(change.Origin(origins, path), path).Parent().Join(from)
		}
		renames = append(renames, change.Rename{Path: path, From: origins[path]})
		return true, held.add(at)
	})
	return renames, err
}

// renamed leaves out the folders that show the project's of the same path.
func (d Draft) renamed() ([]change.Rename, error) {
	renames, err := d.redirects()
	return slices.DeleteFunc(renames, func(r change.Rename) bool { return r.From == r.Path }), err
}

// untie gives the draft, which is mounted at top, its own copy of what it would
// otherwise lose, and returns the marks that end its dependence on the old names.
func (d Draft) untie(project *tree.Dir, top *os.File) (marking draftjob.Marking, err error) {
	merged, err := tree.Open(top)
	if err != nil {
		return marking, err
	}
	defer merged.Close()
	measure := func(all bool) (size int64, err error) {
		err = d.eachBorrowed(project, merged, all, func(_ *tree.Dir, _ string, info tree.Info) error { size += info.Disk; return nil })
		return size, err
	}
	// A process that is inside such a folder goes on looking under the old name. So if it costs little, it gets copies.
	size, err := measure(d.InUse)
	all := d.InUse && size <= min(smallCopy, d.Room)
	if err == nil && d.InUse && !all {
		size, err = measure(false)
	}
	if err != nil {
		return marking, err
	} else if size > max(d.Room, 0) {
		return marking, hint.Errorf("the draft would need its own copy of %d MiB in folders that it has renamed, which passes the disk limit", size>>20).
			Next("Apply the old and the new name together, without skipping files. Or raise `disk` under [limits].")
	}
	// Changing nothing is enough to make the overlay copy.
	if err := d.eachBorrowed(project, merged, all, func(dir *tree.Dir, name string, _ tree.Info) error {
		return unix.Fchownat(dir.FD(), name, -1, -1, unix.AT_SYMLINK_NOFOLLOW)
	}); err != nil {
		return marking, err
	}
	redirects, err := d.redirects()
	moved, copied := wire.Strings[change.Path](d.Untie.Moved), wire.Strings[change.Path](d.Untie.Copied)
	for _, r := range slices.Backward(redirects) {
		if r.Path.Within(copied...) {
			marking.Plain = append(marking.Plain, wire.Text(r.Path))
		} else if r.Path.Within(moved...) {
			marking.Follow = append(marking.Follow, wire.Text(r.Path))
		}
	}
	marking.Opaque = d.Untie.Copied
	return marking, err
}

// eachBorrowed visits what the folders to be untied show, and the draft has no copy of.
// Unless all is set, it passes over what has been moved to the new name in the project.
func (d Draft) eachBorrowed(project, merged *tree.Dir, all bool, visit func(dir *tree.Dir, name string, info tree.Info) error) error {
	upper, err := tree.OpenPath(filepath.Join(d.Dir, treeLayer, "upper"))
	if err != nil {
		return err
	}
	defer upper.Close()
	own, applied := &tree.Cursor{Top: upper}, &tree.Cursor{Top: project}
	defer own.Close()
	defer applied.Close()
	for i, folder := range slices.Concat(d.Untie.Moved, d.Untie.Copied) {
		dir, err := merged.Enter(string(folder))
		if err == nil {
			err = dir.Walk(string(folder)+"/", func(parent *tree.Dir, name, path string, info tree.Info) (bool, error) {
				if has, err := own.Find(path); err != nil || has.Kind != tree.Absent {
					return true, err
				} else if has, _ := applied.Find(path); !all && i < len(d.Untie.Moved) && has.Kind == info.Kind && (has.Kind != tree.File || has.Inode == info.Inode) {
					return true, nil
				}
				return true, visit(parent, name, info)
			})
			dir.Close()
		}
		if err != nil {
			return fmt.Errorf("copy the renamed folder %q into the draft: %w", folder, err)
		}
	}
	return nil
}
