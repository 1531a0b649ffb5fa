package cast

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"agentuser/internal/sys/safetext"
)

const (
	extension = ".cast"
	// blockSize is what even the smallest recording takes on disk.
	blockSize = 4 << 10
)

// Store keeps recordings, in a folder for each project. When a project's are
// too large together, its oldest finished ones make room. One process may write
// to a store; it is safe for concurrent use.
type Store struct {
	dir                      string
	maxRecording, maxProject int64

	mu       sync.Mutex
	projects map[string]*project
}

type project struct {
	dir  string
	used int64           // never less than the truth
	open map[string]bool // by path
}

// NewStore returns the store in dir, which only root may control.
func NewStore(dir string) *Store {
	return &Store{dir: dir, maxRecording: 64 << 20, maxProject: 1 << 30, projects: map[string]*project{}}
}

func checkName(name string) error {
	const allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."
	if name == "" || len(name) > 128 || name[0] == '.' || strings.Trim(name, allowed) != "" {
		return fmt.Errorf("%q cannot name a recording", safetext.Clip(name, 40))
	}
	return nil
}

// Create starts the recording of a session. The project's name must tell it
// apart from earlier projects, as a journal.Stream does.
func (s *Store) Create(projectName, session string, h Header) (*Writer, error) {
	if err := cmp.Or(checkName(projectName), checkName(session)); err != nil {
		return nil, err
	}
	w := &Writer{store: s, start: time.Now()}
	if err := s.open(w, projectName, session); err != nil {
		return nil, fmt.Errorf("start the recording: %w", err)
	}
	err := w.put(encode(header{
		Version: 2, Width: cmp.Or(h.Width, 80), Height: cmp.Or(h.Height, 24), Timestamp: w.start.Unix(),
		Command: safetext.Clip(h.Command, 4096), Env: map[string]string{"TERM": safetext.Clip(h.Term, 256)},
	}))
	if err != nil {
		return nil, fmt.Errorf("start the recording: %w", errors.Join(err, os.Remove(w.file.Name()), w.Close()))
	}
	return w, nil
}

func (s *Store) open(w *Writer, projectName, session string) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.projects[projectName]
	if p == nil {
		// Taken for full, so that the first write has it measured.
		p = &project{dir: filepath.Join(s.dir, projectName), used: s.maxProject, open: map[string]bool{}}
		s.projects[projectName] = p
	}
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(p.dir, session+extension)
	if w.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600); err != nil {
		return err
	}
	w.project, p.open[path], p.used = p, true, p.used+blockSize
	return nil
}

func (s *Store) finish(p *project, path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(p.open, path)
}

// reserve makes room for n more bytes.
func (s *Store) reserve(p *project, n int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.used+n > s.maxProject {
		// A little more than is needed, so that the folder is seldom read.
		if err := p.shrink(s.maxProject - s.maxProject/64 - n); err != nil {
			return err
		}
	}
	if p.used+n > s.maxProject {
		return fmt.Errorf("the project's running sessions have recorded %d MiB together", s.maxProject>>20)
	}
	p.used += n
	return nil
}

// shrink measures the folder, and removes finished recordings down to goal.
func (p *project) shrink(goal int64) error {
	entries, err := os.ReadDir(p.dir)
	if err != nil {
		return err
	}
	var recordings []fs.FileInfo
	p.used = 0
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(info.Name(), extension) {
			recordings = append(recordings, info)
			p.used += info.Size() + blockSize
		}
	}
	slices.SortFunc(recordings, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range recordings {
		if path := filepath.Join(p.dir, info.Name()); p.used > goal && !p.open[path] && os.Remove(path) == nil {
			p.used -= info.Size() + blockSize
		}
	}
	return nil
}
