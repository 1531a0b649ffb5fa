package logwriter

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"agentuser/internal/model/cast"
	"agentuser/internal/model/journal"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
)

const (
	// maxRecordings bounds all of a project's recordings together.
	maxRecordings = 1 << 30
	// blockSize is what even the smallest recording takes on disk.
	blockSize = 4 << 10
)

// recordings are one project's. When they are too large together, the oldest
// finished ones make room. It is safe for concurrent use.
type recordings struct {
	dir   string
	limit int64

	mu   sync.Mutex
	used int64           // never less than the truth, but for room that is promised and not yet used
	open map[string]bool // by path
}

// openRecordings returns those of a project, below the log's folder.
func openRecordings(logDir string, stream journal.Stream) *recordings {
	dir := filepath.Join(logDir, filepath.Base(layout.RecordingsDir), stream.String())
	// They are taken for full, so that the first reserve measures them.
	return &recordings{dir: dir, limit: maxRecordings, used: maxRecordings, open: map[string]bool{}}
}

// create makes the empty recording of a session, which is kept until finish.
func (r *recordings) create(session string) (*os.File, error) {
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

// finish lets a recording make room for others.
func (r *recordings) finish(path string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, path)
}

// reserve makes room for n more bytes.
func (r *recordings) reserve(n int64) error {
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
func (r *recordings) shrink(goal int64) error {
	entries, err := os.ReadDir(r.dir)
	if err != nil {
		return err
	}
	var found []fs.FileInfo
	r.used = 0
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(info.Name(), ".cast") {
			found = append(found, info)
			r.used += info.Size() + blockSize
		}
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range found {
		if path := filepath.Join(r.dir, info.Name()); r.used > goal && !r.open[path] && os.Remove(path) == nil {
			r.used -= info.Size() + blockSize
		}
	}
	return nil
}

// begin returns a session's empty recording, and the connection on which its console gets room.
func (r *recordings) begin(session string) ([]*os.File, error) {
	console, far, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	file, err := r.create(session)
	if err != nil {
		return nil, errors.Join(err, console.Close(), far.Close())
	}
	go r.serve(console, file.Name())
	return []*os.File{file, far}, nil
}

func (r *recordings) serve(console *wire.Conn, path string) {
	defer console.Close()
	defer r.finish(path)
	for {
		var request cast.RoomRequest
		err := console.Receive(&request)
		switch {
		case err != nil:
			return
		case request.Discard:
			err = os.Remove(path)
		default:
			err = r.reserve(cast.RoomStep)
		}
		_ = console.Send(hint.Pack(err)) // the next read reports it
	}
}
