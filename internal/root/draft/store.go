// Package draft keeps copy-on-write copies of projects. It is the part of drafts
// that runs as root: it mounts overlays, and knows which are in use. It lists no
// folder and reads no file of a draft's or a project's.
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
//	tree/, git/   the overlays of the project and of a worktree's common directory
package draft

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"agentuser/internal/model/job"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

// MaxDrafts is how many drafts one project may have.
const MaxDrafts = 200

const format = "1"

// ErrNotFound means that the project has no draft of the name.
var ErrNotFound = errors.New("no such draft")

var errInUse = errors.New("in use")

// Store knows which of a project's drafts are in use, so only its keeper may
// mount or change them. Its methods may be called concurrently.
type Store struct {
	Project string
	Helper  Helper

	mu     sync.Mutex
	states map[string]*state // by folder; only while held
}

// state is one draft while somebody holds it.
type state struct {
	dir     string
	holders int // guarded by Store.mu

	mu      sync.Mutex
	live    *overlay // mounted while users > 0
	users   int
	viewers int
	entries int // counts every Mount
}

// hold returns the draft's state, which stays the same until release.
func (s *Store) hold(name string) (*state, error) {
	if err := record.CheckName(name); err != nil {
		return nil, err
	}
	dir := filepath.Join(layout.Drafts(s.Project), name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.states == nil {
		s.states = map[string]*state{}
	}
	if s.states[dir] == nil {
		s.states[dir] = &state{dir: dir}
	}
	s.states[dir].holders++
	return s.states[dir], nil
}

func (s *Store) release(d *state) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.holders--; d.holders == 0 {
		delete(s.states, d.dir)
	}
}

// Sessions is how many handles of a draft are open.
func (s *Store) Sessions(name string) int {
	d, err := s.hold(name)
	if err != nil {
		return 0
	}
	defer s.release(d)
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.users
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
	} else if len(others) >= MaxDrafts {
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

// Discard removes a draft and its /tmp, unless it is in use. After a kill, the
// draft is whole or gone, and another Discard frees the space.
func (s *Store) Discard(name string) error {
	d, err := s.hold(name)
	if err != nil {
		return err
	}
	defer s.release(d)
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.users > 0:
		return hint.Errorf("the draft %s is %w", name, errInUse).Next("End its sessions first. See them with: agentuser ps")
	case d.viewers > 0:
		return hint.Errorf("the draft %s is %w by a diff or an apply", name, errInUse).Next("Try again when that has finished.")
	}
	if _, err := os.Lstat(d.dir); err != nil {
		_, err = created(d.dir)
		return err
	}
	if err := s.Helper.Remove(layout.Tmp(s.Project, name)); err != nil {
		return err
	}
	return errors.Join(ignoreMissing(os.Remove(filepath.Join(d.dir, "format"))), s.Helper.Remove(d.dir))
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
func (s *Store) Describe(name string) (made time.Time, found job.DraftResult, err error) {
	dir := filepath.Join(layout.Drafts(s.Project), name)
	if made, err = created(dir); err == nil {
		found, err = s.Helper(dir, job.DraftTask{Op: job.Describe})
	}
	return made, found, err
}
