package writer

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/sys/tree"
)

// A spare is a name that an apply borrows, in the project's folder, for the instant
// in which it replaces or removes a file. What the owner saves in that instant lands
// there too, so the name itself says which files may be deleted from it.

// fingerprint leaves out the change time, which moves with a rename, and with the
// removal of another hard link.
func fingerprint(i tree.Info) string {
	sum := sha256.Sum256(fmt.Appendln(nil, i.Kind, i.Inode, i.Mode, i.Size, i.Modified))
	return fmt.Sprintf("%x", sum[:8])
}

// linkFingerprint is for a link that is yet to be made.
func linkFingerprint(target string) string {
	sum := sha256.Sum256([]byte(target))
	return fmt.Sprintf("%x", sum[:8])
}

func unchanged(dir *tree.Dir, name string, was tree.Info) bool {
	is, err := dir.Stat(name)
	return err == nil && fingerprint(is) == fingerprint(was)
}

func spareFor(disposable ...tree.Info) string {
	parts := []string{change.Spare, rand.Text()[:8]}
	for _, info := range disposable {
		parts = append(parts, fingerprint(info))
	}
	return strings.Join(parts, "-")
}

// sweep removes the spares of a killed apply, and returns those that may be the owner's.
func (f *Files) sweep() (kept []string, err error) {
	names, err := f.project.Names()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if !strings.HasPrefix(name, change.Spare) {
			continue
		}
		disposable := strings.Split(name, "-")
		is, err := f.project.Stat(name)
		target, notLink := f.project.Target(name)
		ours := err == nil && slices.Contains(disposable, fingerprint(is)) || notLink == nil && slices.Contains(disposable, linkFingerprint(target))
		if !ours || unix.Unlinkat(f.project.FD(), name, 0) != nil {
			kept = append(kept, name)
		}
	}
	return kept, nil
}

func savedIn(spare string) error {
	return fmt.Errorf("%w, and a version of yours is in %s", ErrOvertaken, spare)
}

// exchange puts the spare in the place of name. It looks at the old file again
// afterwards and swaps back, so even a save in that instant is not lost.
func (f *Files) exchange(spare string, dir *tree.Dir, name string, was tree.Info) error {
	swap := func(flags uint) error { return unix.Renameat2(f.project.FD(), spare, dir.FD(), name, flags) }
	made, err := f.project.Stat(spare)
	if err != nil {
		return err
	}
	err = ErrOvertaken
	if unchanged(dir, name, was) {
		switch err = swap(unix.RENAME_EXCHANGE); {
		case errors.Is(err, unix.EINVAL): // the filesystem cannot exchange
			if err = swap(0); err == nil {
				return nil
			}
		case err == nil && !unchanged(f.project, spare, was):
			if swap(unix.RENAME_EXCHANGE) != nil || !unchanged(f.project, spare, made) {
				return savedIn(spare)
			}
			err = ErrOvertaken
		}
	}
	return errors.Join(overtaken(err), unix.Unlinkat(f.project.FD(), spare, 0))
}

// remove deletes what was found at name, unless it has changed.
func (f *Files) remove(dir *tree.Dir, name string, was tree.Info) error {
	switch {
	case was.Kind == tree.Absent:
		return nil
	case was.Kind == tree.Folder:
		return overtaken(unix.Unlinkat(dir.FD(), name, unix.AT_REMOVEDIR))
	case !unchanged(dir, name, was):
		return ErrOvertaken
	}
	spare := spareFor(was)
	if err := unix.Renameat(dir.FD(), name, f.project.FD(), spare); err != nil {
		return overtaken(err)
	}
	if unchanged(f.project, spare, was) {
		return unix.Unlinkat(f.project.FD(), spare, 0)
	}
	if unix.Renameat2(f.project.FD(), spare, dir.FD(), name, unix.RENAME_NOREPLACE) != nil {
		return savedIn(spare)
	}
	return ErrOvertaken
}
