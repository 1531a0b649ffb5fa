package drafts

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/draftjob"
	"agentuser/internal/sys/tree"
	"agentuser/internal/sys/wire"
)

// The attributes with which overlayfs marks a folder.
const opaqueMark, redirectMark = "trusted.overlay.opaque", "trusted.overlay.redirect"

// MarksOf reads overlayfs's marks of an open folder, for a helper.
func MarksOf(dir *os.File) (draftjob.Marks, error) {
	var failure error
	value := make([]byte, unix.PathMax)
	read := func(name string) string {
		n, err := unix.Fgetxattr(int(dir.Fd()), name, value)
		if !errors.Is(err, unix.ENODATA) {
			failure = errors.Join(failure, err)
		}
		return string(value[:max(n, 0)])
	}
	marks := draftjob.Marks{Opaque: read(opaqueMark) != "", Redirect: wire.Text(read(redirectMark))}
	return marks, failure
}

// mark changes the marks of folders in a layer, as a helper has asked. No mark can
// make a path show anything but what the project has at that same path.
func mark(layer string, marking draftjob.Marking) error {
	top, err := tree.OpenPath(layer)
	if err != nil {
		return err
	}
	defer top.Close()
	each := func(paths []wire.Text, change func(fd int, path string) error) error {
		for _, path := range paths {
			dir, err := top.Enter(string(path))
			if dir == nil {
				return errors.Join(err, fmt.Errorf("the draft has no folder %q", path))
			}
			f, err := dir.Readable()
			if dir.Close(); err == nil {
				err = errors.Join(change(int(f.Fd()), string(path)), f.Close())
			}
			if err != nil {
				return fmt.Errorf("mark the draft's folder %q: %w", path, err)
			}
		}
		return nil
	}
	if err := each(marking.Follow, func(fd int, path string) error { return unix.Fsetxattr(fd, redirectMark, []byte("/"+path), 0) }); err != nil {
		return err
	}
	if err := each(marking.Opaque, func(fd int, _ string) error { return unix.Fsetxattr(fd, opaqueMark, []byte("y"), 0) }); err != nil {
		return err
	}
	if err := each(marking.Merge, func(fd int, _ string) error { return unix.Fremovexattr(fd, opaqueMark) }); err != nil {
		return err
	}
	return each(marking.Plain, func(fd int, _ string) error { return unix.Fremovexattr(fd, redirectMark) })
}
