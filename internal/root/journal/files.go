package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/hint"
)

// files are one stream on disk: numbered segments, which are never renamed,
// and a head file, which says where the chain starts and ends and is the lock.
type files struct {
	dir    string
	stream Stream
}

func (f files) segment(n int) string {
	return filepath.Join(f.dir, fmt.Sprintf("%s.%06d.jsonl", f.stream, n))
}

func (f files) headPath() string { return filepath.Join(f.dir, f.stream.String()+".head") }

// lock opens the head file and waits for its flock, which lasts until Close.
func (f files) lock(flag, how int) (*os.File, error) {
	file, err := os.OpenFile(f.headPath(), flag, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		switch err := unix.Flock(int(file.Fd()), how); {
		case err == nil:
			return file, nil
		case !errors.Is(err, unix.EINTR):
			return nil, errors.Join(&fs.PathError{Op: "lock", Path: file.Name(), Err: err}, file.Close())
		}
	}
}

// head is the content of a head file. The zero value stands for one that is
// empty or unreadable.
type head struct {
	Version int    `json:"v"`
	Oldest  int    `json:"oldest"` // segment
	Newest  int    `json:"newest"` // segment
	Size    int64  `json:"size"`   // of the newest segment
	First   uint64 `json:"first"`  // number of the oldest segment's first line
	Seq     uint64 `json:"seq"`    // number of the last line
	Hash    string `json:"hash"`   // of the last line
}

// headSize is fixed, so that an update is one write that needs no new block:
// it cannot be torn, and it works on a full disk.
const headSize = 256

func readHead(file *os.File) (head, error) {
	data := make([]byte, headSize)
	n, err := file.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return head{}, err
	}
	var h head
	readable := json.Unmarshal(data[:n], &h) == nil
	if h.Version > version {
		return head{}, hint.Errorf("%s has format %d, and this agentuser knows format %d", file.Name(), h.Version, version).
			Next("Install the newer agentuser again.")
	}
	if !readable || h.Version != version || h.Oldest < 1 || h.Newest < h.Oldest {
		return head{}, nil
	}
	return h, nil
}

func writeHead(file *os.File, h head) error {
	data, err := json.Marshal(h)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(fmt.Appendf(nil, "%-*s\n", headSize-1, data), 0)
	return err
}

// scan finds the streams in dir, each with its segments' numbers in order.
func scan(dir string) (map[Stream][]int, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	found := map[Stream][]int{}
	for _, entry := range entries {
		stream, rest, ok := cutStream(entry.Name())
		if !ok {
			continue
		}
		number, isSegment := strings.CutSuffix(rest, ".jsonl")
		if n, err := strconv.Atoi(number); isSegment && err == nil && n > 0 {
			found[stream] = append(found[stream], n)
		} else if _, known := found[stream]; rest == "head" && !known {
			found[stream] = nil
		}
	}
	for _, numbers := range found {
		slices.Sort(numbers)
	}
	return found, nil
}

// ParseStream undoes Stream.String.
func ParseStream(name string) (Stream, bool) {
	stream, rest, ok := cutStream(name)
	return stream, ok && rest == ""
}

// cutStream splits a file name into its stream and what follows the next dot.
func cutStream(name string) (stream Stream, rest string, ok bool) {
	project, rest, _ := strings.Cut(name, ".")
	if project == machineName {
		return Machine(), rest, true
	}
	number, rest, _ := strings.Cut(rest, ".")
	uid, err := strconv.ParseUint(number, 10, 32)
	stream = Of(project, uint32(uid))
	return stream, rest, err == nil && project != "" && stream.check() == nil
}
