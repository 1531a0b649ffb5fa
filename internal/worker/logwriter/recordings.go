package logwriter

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"agentuser/internal/model/cast"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/logchain"
	"agentuser/internal/sys/hint"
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
	access logchain.Access
	stream journal.Stream
	limit  int64

	mu   sync.Mutex
	used int64           // never less than the truth, but for room that is promised and not yet used
	open map[string]bool // by name
}

func openRecordings(access logchain.Access, stream journal.Stream) *recordings {
	// They are taken for full, so that the first reserve measures them.
	return &recordings{access: access, stream: stream, limit: maxRecordings, used: maxRecordings, open: map[string]bool{}}
}

func (r *recordings) do(op job.LogOp, name string, flags int) ([]job.LogFile, *os.File, error) {
	return r.access(job.LogAccess{Op: op, Stream: r.stream, Recording: true, Name: name, Flags: flags})
}

func (r *recordings) remove(name string) error {
	_, _, err := r.do(job.LogRemove, name, 0)
	return err
}

// create makes an empty recording, which is kept until finish.
func (r *recordings) create(name string) (*os.File, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, file, err := r.do(job.LogOpen, name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND)
	if err == nil {
		r.open[name] = true
	}
	return file, err
}

// finish lets a recording make room for others.
func (r *recordings) finish(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, name)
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

// shrink measures the recordings, and removes finished ones down to goal.
func (r *recordings) shrink(goal int64) error {
	found, _, err := r.do(job.LogList, "", 0)
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(f job.LogFile) bool { return !strings.HasSuffix(f.Name, ".cast") })
	r.used = 0
	for _, f := range found {
		r.used += f.Size + blockSize
	}
	slices.SortFunc(found, func(a, b job.LogFile) int { return a.Modified.Compare(b.Modified) })
	for _, f := range found {
		if r.used > goal && !r.open[f.Name] && r.remove(f.Name) == nil {
			r.used -= f.Size + blockSize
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
	name := session + ".cast"
	file, err := r.create(name)
	if err != nil {
		return nil, errors.Join(err, console.Close(), far.Close())
	}
	go r.serve(console, name)
	return []*os.File{file, far}, nil
}

func (r *recordings) serve(console *wire.Conn, name string) {
	defer console.Close()
	defer r.finish(name)
	for {
		var request cast.RoomRequest
		err := console.Receive(&request)
		switch {
		case err != nil:
			return
		case request.Discard:
			err = r.remove(name)
		default:
			err = r.reserve(cast.RoomStep)
		}
		_ = console.Send(hint.Pack(err)) // the next read reports it
	}
}
