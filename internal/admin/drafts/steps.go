package drafts

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"agentuser/internal/model/draftjob"
	"agentuser/internal/model/job"
	"agentuser/internal/root/draft"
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
	return mountOverlay(dir, lowers, writable)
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
