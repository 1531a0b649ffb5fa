package drafts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"agentuser/internal/model/draftjob"
	"agentuser/internal/model/job"
	"agentuser/internal/model/savejob"
	"agentuser/internal/root/draft"
)

const (
	// smallTree is the most entries of a project whose state every draft's session waits for.
	smallTree = 5000
	// headStart lets a session that does not wait begin before the scan takes the processors.
	headStart = 50 * time.Millisecond
)

// Enter begins a run of sessions, and gives mounted the overlay's namespace. The state
// of a large project is saved after that, unless the session is patient.
func (s *Store) Enter(ctx context.Context, step job.DraftStep, lowers draft.Lowers, mounted func(*os.File, job.Entered) error) (err error) {
	dir := s.dir(step.Draft)
	var entered job.Entered
	base, git := savejob.Task{Op: savejob.SaveBase, Draft: step.Draft}, draftjob.GitCopy{}
	if _, err = created(dir); errors.Is(err, ErrNotFound) {
		entered.Made, err = true, s.create(dir)
	} else if err == nil {
		earlier, failure := s.Helper(dir, draftjob.DraftTask{Op: draftjob.Prepare})
		// A draft past the limits must still open. It then keeps all that it has.
		base.Runs, base.KeepRuns, git.Own, git.KeepAll = earlier.Runs, failure != nil, earlier.OwnGit, failure != nil
		for _, layer := range []draft.Layer{draft.Tree, draft.Git} {
			if folders := earlier.OpaqueObjects[string(layer)]; len(folders) > 0 {
				err = errors.Join(err, mark(filepath.Join(dir, string(layer), "upper"), draftjob.Marking{Merge: folders}))
			}
		}
	}
	if err != nil {
		return err
	}
	var crashed bool
	if base.Since, crashed, err = beginRun(dir); err != nil {
		return err
	}
	base.Late = crashed || !step.Patient && step.Project.Entries > smallTree
	var saved savejob.Result
	if !base.Late {
		if saved, err = s.Checkpoints.Do(ctx, base); err != nil {
			entered.NoBase = fmt.Sprintf("the project's state was not saved for this draft, so what you change meanwhile cannot be merged: %v", err)
		}
	}
	git.Repositories = saved.Repositories
	o, err := s.mountWritable(dir, lowers, git)
	if err != nil && entered.Made {
		return errors.Join(err, s.Helper.Remove(dir))
	} else if err != nil {
		return err
	}
	if err = mounted(o.Namespace, entered); err == nil && base.Late {
		time.Sleep(headStart)
		_, err = s.Checkpoints.Do(ctx, base)
	}
	return err
}

// beginRun returns the time of the run. A marker that a crash has left stays: an earlier time is the safe one.
func beginRun(dir string) (since int64, crashed bool, err error) {
	marker := filepath.Join(dir, "entered")
	if err = os.Symlink("-", marker); err != nil && !errors.Is(err, fs.ErrExist) {
		return 0, false, err
	}
	crashed = err != nil
	info, err := os.Lstat(marker)
	if err != nil {
		return 0, false, err
	}
	return info.ModTime().UnixNano(), crashed, nil
}

func (s *Store) mountWritable(dir string, lowers draft.Lowers, order draftjob.GitCopy) (*draft.Overlay, error) {
	layer := draft.Tree
	if order.Common = lowers[draft.Git] != nil; order.Common {
		layer = draft.Git
	}
	if err := s.copyGitState(filepath.Join(dir, string(layer)), lowers[layer], order); err != nil {
		return nil, err
	}
	return mountOverlay(dir, lowers, writable)
}

func (s *Store) copyGitState(layer string, project *os.File, order draftjob.GitCopy) error {
	path, top, agent := filepath.Join(layer, draftjob.GitStateDir), filepath.Join(layer, draftjob.GitStateLayer), s.Checkpoints.Project.Agent()
	if err := os.MkdirAll(top, 0o700); err != nil {
		return err
	}
	if err := errors.Join(os.Lchown(path, int(agent.UID), int(agent.GID)), os.Lchown(top, int(agent.UID), int(agent.GID))); err != nil {
		return err
	}
	state, err := os.Open(path)
	if err != nil {
		return err
	}
	defer state.Close()
	marking, err := s.CopyGit(order, state, project)
	if err != nil {
		return err
	}
	if info, err := os.Lstat(top); err != nil || !info.IsDir() {
		return errors.Join(err, errors.New("the draft's copy of git's state is no folder"))
	}
	return mark(top, marking)
}

// Leave follows a session.
func (s *Store) Leave(step job.DraftStep, namespace *os.File) (err error) {
	if step.Use.Sessions == 0 {
		err = s.work(step.Use, &draft.Overlay{Dir: s.dir(step.Draft), Namespace: namespace}, draftjob.DraftTask{Op: draftjob.TakeInventory})
	}
	if step.Discard {
		return s.discard(step.Draft, step.Use)
	}
	return err
}
