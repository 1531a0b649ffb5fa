package drafts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/draftjob"
	"agentuser/internal/model/job"
	"agentuser/internal/root/draft"
	"agentuser/internal/sys/safepath"
)

// Enter implements draft.Steps.
func (s *Store) Enter(step job.DraftStep, lowers draft.Lowers) (namespace *os.File, made bool, err error) {
	dir := s.dir(step.Draft)
	if _, err = created(dir); errors.Is(err, ErrNotFound) {
		made, err = true, s.create(dir)
	}
	if err != nil {
		return nil, false, err
	}
	o, err := mountWritable(dir, lowers)
	if err == nil {
		return o.Namespace, made, nil
	} else if made {
		err = errors.Join(err, s.Helper.Remove(dir))
	}
	return nil, false, err
}

func mountWritable(dir string, lowers draft.Lowers) (*draft.Overlay, error) {
	// A marker that a crash has left stays: an earlier time is the safe one.
	if err := os.Symlink("-", filepath.Join(dir, "entered")); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := errors.Join(mergeObjects(dir, draft.Tree, ".git/objects"), mergeObjects(dir, draft.Git, "objects")); err != nil {
		return nil, err
	}
	return mountOverlay(dir, lowers, writable)
}

// mergeObjects lets the draft see what the owner's git has since put in folders of
// objects that the draft made first. The kernel marks a new folder as opaque. Objects
// are named by their content, so those of the two sides cannot clash.
func mergeObjects(dir string, layer draft.Layer, objects string) error {
	top, err := safepath.OpenExact(filepath.Join(dir, string(layer), "upper", objects))
	if err != nil {
		return nil //nolint:nilerr // the draft has written no object, or has put something else there
	}
	defer top.Close()
	for i := range 256 {
		fd, err := unix.Openat(int(top.Fd()), fmt.Sprintf("%02x", i), unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		err = unix.Fremovexattr(fd, opaqueMark)
		if _ = unix.Close(fd); err != nil && !errors.Is(err, unix.ENODATA) {
			return fmt.Errorf("merge the draft's git objects with the project's: %w", err)
		}
	}
	return nil
}

// Leave implements draft.Steps.
func (s *Store) Leave(step job.DraftStep, namespace *os.File) (err error) {
	if step.Use.Sessions == 0 {
		err = s.work(step.Use, &draft.Overlay{Dir: s.dir(step.Draft), Namespace: namespace}, draftjob.DraftTask{Op: draftjob.TakeInventory})
	}
	if step.Discard {
		return s.discard(step.Draft, step.Use)
	}
	return err
}
