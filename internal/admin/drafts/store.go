// Package drafts makes, compares, applies and removes drafts, as a root child of
// the project's keeper. It mounts overlays and joins processes. It lists no folder
// and reads no file of a draft's or a project's.
//
// The rest runs without privilege. Package draftfiles notes which paths a draft
// touches, package reader compares it with its project inside a sandbox, and
// package writer applies the result as the owner.
//
// A draft's folder, which only root can enter, holds:
//
//	format        a link to the format's number; its time is the draft's creation
//	entered       a link whose time starts the run of sessions not yet in the inventory
//	ledger.json   the stamps of the inventory
//	tree/, git/   the overlays of the project and of a worktree's common directory,
//	              with the draft's copy of git's state
//	trash/        copies that an apply has made needless
//	home/         the overlay of the agent's home
package drafts

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"agentuser/internal/admin/checkpoints"
	"agentuser/internal/model/draftjob"
	"agentuser/internal/model/job"
	"agentuser/internal/model/record"
	"agentuser/internal/root/draft"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

const format = "1"

// ErrNotFound means that the project has no draft of the name.
var ErrNotFound = errors.New("no such draft")

var errInUse = errors.New("in use")

// Store is one project's drafts. Use it from one goroutine.
type Store struct {
	Project string
	Helper  Helper
	// Checkpoints has the states that drafts began with, and CopyGit does a draftjob.CopyGitState.
	Checkpoints checkpoints.Store
	CopyGit     func(order draftjob.GitCopy, state, project *os.File) (draftjob.Marking, error)
	// Hold asks the project's keeper. Enter, Leave and Describe do without.
	Hold func(job.DraftHold) (job.DraftUse, *os.File, error)
}

// NewStore returns a Store whose work is done by children.
func NewStore(scope job.Scope) *Store {
	s := &Store{Project: scope.Project.Name, Helper: NewHelper(scope.Helper), Checkpoints: checkpoints.Store{Scope: scope}}
	s.CopyGit = func(order draftjob.GitCopy, state, project *os.File) (draftjob.Marking, error) {
		as := scope.Helper
		as.FilesOf = new(scope.Project.Agent())
		return draftjob.CopyGitState.Run(context.Background(), as, order, child.Options{Files: []*os.File{state, project}})
	}
	return s
}

func (s *Store) dir(name string) string { return filepath.Join(layout.Drafts(s.Project), name) }

// locked calls f while no session enters or leaves the draft. live is their overlay, if it has any.
func (s *Store) locked(name string, f func(use job.DraftUse, live *draft.Overlay) error) error {
	if err := record.CheckName(name); err != nil {
		return err
	}
	defer s.release()
	use, namespace, err := s.Hold(job.DraftHold{Draft: name})
	if err != nil {
		return err
	} else if namespace == nil {
		return f(use, nil)
	}
	defer namespace.Close()
	return f(use, &draft.Overlay{Dir: s.dir(name), Namespace: namespace})
}

// release gives up the latest hold. If that fails, the keeper is gone.
func (s *Store) release() { _, _, _ = s.Hold(job.DraftHold{}) }

// Sessions is how many a draft has.
func (s *Store) Sessions(name string) (n int, err error) {
	err = s.locked(name, func(use job.DraftUse, _ *draft.Overlay) error {
		n = use.Sessions
		return nil
	})
	return n, err
}

// created checks that the draft in dir exists and that this release can read it.
func created(dir string) (time.Time, error) {
	marker := filepath.Join(dir, "format")
	project, name := filepath.Base(filepath.Dir(dir)), filepath.Base(dir)
	got, err := os.Readlink(marker)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return time.Time{}, hint.Errorf("%w: %s", ErrNotFound, name).Next("See the drafts with: agentuser draft list %s", project)
	case err != nil:
		return time.Time{}, err
	case got != format:
		return time.Time{}, hint.Errorf("the draft %s has format %s, and this release reads format %s", name, got, format).
			Next("Install the release that made it, or a later one.")
	}
	info, err := os.Lstat(marker)
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

// create makes the draft in dir. Without its marker a folder is what an
// interrupted Discard has left.
func (s *Store) create(dir string) error {
	project := s.Project
	if others, err := Names(project); err != nil {
		return err
	} else if len(others) >= draft.MaxDrafts {
		return hint.Errorf("%s has %d drafts, which is the limit", project, len(others)).
			Next("Remove one with: agentuser draft discard %s DRAFT", project)
	}
	if err := s.Helper.Remove(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.Symlink(format, filepath.Join(dir, "format"))
}

// Discard removes a draft with its /tmp, its installs and its containers, unless it is in use.
// After a kill, its changes are whole or gone, and another Discard frees the space.
func (s *Store) Discard(name string) error {
	return s.locked(name, func(use job.DraftUse, _ *draft.Overlay) error { return s.discard(name, use) })
}

func (s *Store) discard(name string, use job.DraftUse) error {
	dir := s.dir(name)
	switch {
	case use.Sessions > 0:
		return hint.Errorf("the draft %s is %w", name, errInUse).Next("End its sessions first. See them with: agentuser ps")
	case use.Viewers > 0:
		return hint.Errorf("the draft %s is %w by a diff or an apply", name, errInUse).Next("Try again when that has finished.")
	}
	if _, err := os.Lstat(dir); err != nil {
		_, err = created(dir)
		return err
	}
	for _, own := range []string{layout.Tmp(s.Project, name), layout.System(s.Project, name)} {
		if err := s.Helper.Remove(own); err != nil {
			return err
		}
	}
	return errors.Join(ignoreMissing(os.Remove(filepath.Join(dir, "format"))), s.Helper.Remove(dir))
}

// Names lists a project's drafts, sorted.
func Names(project string) ([]string, error) {
	entries, err := os.ReadDir(layout.Drafts(project))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if _, err := os.Lstat(filepath.Join(layout.Drafts(project), entry.Name(), "format")); err == nil {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// Describe says what can be said of a draft without comparing it with its project.
// Unapplied errs towards true: a draft that was applied while in use keeps its copies.
func (s *Store) Describe(name string) (made time.Time, found draftjob.DraftResult, err error) {
	dir := s.dir(name)
	if made, err = created(dir); err == nil {
		found, err = s.Helper(dir, draftjob.DraftTask{Op: draftjob.Describe})
	}
	return made, found, err
}

// RemoveHomes removes the drafts' layers over the home, which hold the owner's logins.
func (s *Store) RemoveHomes() error {
	names, err := Names(s.Project)
	for _, name := range names {
		err = errors.Join(err, s.Helper.Remove(filepath.Join(s.dir(name), string(draft.Home))))
	}
	return err
}

// NoteReowned keeps a change of the project's owner from making conflicts of all that its drafts have changed.
func (s *Store) NoteReowned() error {
	names, err := Names(s.Project)
	for _, name := range names {
		_, failure := s.Helper(s.dir(name), draftjob.DraftTask{Op: draftjob.NoteReowned})
		err = errors.Join(err, failure)
	}
	return err
}
