// Package draft keeps copy-on-write copies of projects. It is the part of drafts
// that runs as root: it mounts overlays, notes which paths they touch, and
// removes them. It reads no file's content and follows no link of a draft's or
// a project's.
//
// The rest runs without privilege. Package reader compares a draft with its
// project inside a sandbox, and package writer applies the result as the owner.
//
// A draft's folder, which only root can enter, holds:
//
//	format        a link to the format's number; its time is the draft's creation
//	entered       a link whose time starts the run of sessions not yet in the ledger
//	ledger.json   the stamps
//	tree/, git/   the overlays of the project and of a worktree's common directory
package draft

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"agentuser/internal/model/change"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/rmtree"
	"agentuser/internal/sys/tree"
)

// MaxDrafts is how many drafts one project may have.
const MaxDrafts = 200

const format = "1"

// ErrNotFound means that the project has no draft of the name.
var ErrNotFound = errors.New("no such draft")

// ErrInUse means that a session, a forward or a command is using the draft.
var ErrInUse = errors.New("in use")

// CheckName accepts the names that a project may have. Each is also a valid
// last part of a git branch's name.
func CheckName(name string) error { return record.CheckName(name) }

// Store knows which drafts are in use, so a machine has one: the monitor's. The
// zero value is ready, and its methods may be called concurrently.
type Store struct {
	mu       sync.Mutex
	states   map[string]*state // by folder; only while held
	applying map[string]bool   // by project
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

// hold returns the draft's state, which stays the same until letGo.
func (s *Store) hold(project, name string) (*state, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	dir := filepath.Join(layout.Drafts(project), name)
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

func (s *Store) letGo(d *state) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.holders--; d.holders == 0 {
		delete(s.states, d.dir)
	}
}

// Sessions is how many handles of a draft are open.
func (s *Store) Sessions(project, name string) int {
	d, err := s.hold(project, name)
	if err != nil {
		return 0
	}
	defer s.letGo(d)
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.users
}

// BeginApply refuses a second apply to one project until end is called.
func (s *Store) BeginApply(project string) (end func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.applying[project] {
		return nil, hint.Errorf("a draft is being applied to %s already", project).Next("Try again when that has finished.")
	}
	if s.applying == nil {
		s.applying = map[string]bool{}
	}
	s.applying[project] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.applying, project)
	}, nil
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
func create(dir string) error {
	project := filepath.Base(filepath.Dir(dir))
	if others, err := Names(project); err != nil {
		return err
	} else if len(others) >= MaxDrafts {
		return hint.Errorf("%s has %d drafts, which is the limit", project, len(others)).
			Next("Remove one with: agentuser draft discard %s DRAFT", project)
	}
	if err := rmtree.Remove(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.Symlink(format, filepath.Join(dir, "format"))
}

// Discard removes a draft and its /tmp, unless it is in use. After a kill, the
// draft is whole or gone, and another Discard frees the space.
func (s *Store) Discard(project, name string) error {
	d, err := s.hold(project, name)
	if err != nil {
		return err
	}
	defer s.letGo(d)
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.users > 0:
		return hint.Errorf("the draft %s is %w", name, ErrInUse).Next("End its sessions first. See them with: agentuser ps")
	case d.viewers > 0:
		return hint.Errorf("the draft %s is %w by a diff or an apply", name, ErrInUse).Next("Try again when that has finished.")
	}
	if _, err := os.Lstat(d.dir); err != nil {
		_, err = created(d.dir)
		return err
	}
	if err := rmtree.Remove(layout.Tmp(project, name)); err != nil {
		return err
	}
	return errors.Join(rmtree.Remove(filepath.Join(d.dir, "format")), rmtree.Remove(d.dir))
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

// Info is what can be said of a draft without comparing it with its project.
type Info struct {
	Name    string
	Created time.Time
	Size    int64 // on disk, without its /tmp
	// Unapplied says that the draft has files or branches of its own. It errs
	// towards true: a draft that was applied while in use keeps its copies.
	Unapplied bool
}

// List describes a project's drafts, sorted by name. It needs no monitor.
func List(project string) ([]Info, error) {
	names, err := Names(project)
	if err != nil {
		return nil, err
	}
	var infos []Info
	for _, name := range names {
		info, err := describe(filepath.Join(layout.Drafts(project), name))
		if errors.Is(err, ErrNotFound) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("draft %s: %w", name, err)
		}
		infos = append(infos, info)
	}
	return infos, nil
}

func describe(dir string) (info Info, err error) {
	info.Name = filepath.Base(dir)
	if info.Created, err = created(dir); err != nil {
		return info, err
	}
	for layer, prefix := range map[Layer]string{Tree: "", Git: ".git/"} {
		err := walkUpper(dir, layer, func(parent *tree.Dir, name, path string, entry tree.Info) (bool, error) {
			path = prefix + path
			info.Size += entry.Disk
			if strings.HasPrefix(path, ".git/refs/") && entry.Kind == tree.File {
				info.Unapplied = true
			} else if !info.Unapplied && !change.Path(path).Within(".git") {
				whole, err := isWhole(parent, name, entry)
				info.Unapplied = whole
				return true, err
			}
			return true, nil
		})
		if err != nil {
			return info, err
		}
	}
	return info, nil
}
