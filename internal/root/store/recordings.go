package store

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"agentuser/internal/model/journal"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

// FindRecording returns whose recording a session's is, and its path, which is
// empty if there is none.
func FindRecording(session string) (journal.Stream, string) {
	projects, _ := os.ReadDir(layout.RecordingsDir) // without it, there is no recording
	for _, p := range projects {
		path := filepath.Join(layout.RecordingsDir, p.Name(), filepath.Base(session)+".cast")
		if stream, _, ok := journal.CutStream(p.Name()); ok && exists(path) {
			return stream, path
		}
	}
	return journal.Stream{}, ""
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

const (
	// maxRecordings bounds all of a project's recordings together.
	maxRecordings = 1 << 30
	// blockSize is what even the smallest recording takes on disk.
	blockSize = 4 << 10
)

// Recordings are one project's. When they are too large together, the oldest
// finished ones make room. It is safe for concurrent use.
type Recordings struct {
	dir   string
	limit int64

	mu   sync.Mutex
	used int64           // never less than the truth, but for room that is promised and not yet used
	open map[string]bool // by path
}

// OpenRecordings returns those of a project.
func OpenRecordings(stream journal.Stream) *Recordings {
	// They are taken for full, so that the first Reserve measures them.
	return &Recordings{dir: filepath.Join(layout.RecordingsDir, stream.String()), limit: maxRecordings, used: maxRecordings, open: map[string]bool{}}
}

// Create makes the empty recording of a session, which is kept until Finish.
func (r *Recordings) Create(session string) (*os.File, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(r.dir, session+".cast"), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err == nil {
		r.open[file.Name()] = true
	}
	return file, err
}

// Finish lets a recording make room for others.
func (r *Recordings) Finish(path string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, path)
}

// Reserve makes room for n more bytes.
func (r *Recordings) Reserve(n int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.used+n > r.limit {
		// A little more than is needed, so that the folder is seldom read.
		if err := r.shrink(r.limit - r.limit/64 - n); err != nil {
			return err
		}
	}
	if r.used+n > r.limit {
		return fmt.Errorf("the project's running sessions have recorded %d MiB together", r.limit>>20)
	}
	r.used += n
	return nil
}

// shrink measures the folder, and removes finished recordings down to goal.
func (r *Recordings) shrink(goal int64) error {
	entries, err := os.ReadDir(r.dir)
	if err != nil {
		return err
	}
	var recordings []fs.FileInfo
	r.used = 0
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(info.Name(), ".cast") {
			recordings = append(recordings, info)
			r.used += info.Size() + blockSize
		}
	}
	slices.SortFunc(recordings, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range recordings {
		if path := filepath.Join(r.dir, info.Name()); r.used > goal && !r.open[path] && os.Remove(path) == nil {
			r.used -= info.Size() + blockSize
		}
	}
	return nil
}

// NoRecording is the same whether the recording is absent or another's.
func NoRecording(session string) error {
	return hint.Errorf("none of your projects has a recording of session %.40q", session).
		Next("Terminal sessions are recorded if the policy has record = true. See their ids with: agentuser log --kind session")
}
