package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"agentuser/internal/sys/hint"
)

// A stream on disk is numbered segments, which are never renamed, and a head
// file, which says where the chain starts and ends and is the lock.

// Segment is the name of one of the stream's segments.
func (s Stream) Segment(n int) string { return fmt.Sprintf("%s.%06d.jsonl", s, n) }

// HeadFile is the name of the stream's head file.
func (s Stream) HeadFile() string { return s.String() + ".head" }

// Head is the content of a head file. The zero value stands for one that is
// empty or unreadable.
type Head struct {
	Version int    `json:"v"`
	Oldest  int    `json:"oldest"` // segment
	Newest  int    `json:"newest"` // segment
	Size    int64  `json:"size"`   // of the newest segment
	First   uint64 `json:"first"`  // number of the oldest segment's first line
	Seq     uint64 `json:"seq"`    // number of the last line
	Hash    string `json:"hash"`   // of the last line
}

// HeadSize is fixed, so that an update is one write that needs no new block:
// it cannot be torn, and it works on a full disk.
const HeadSize = 256

// ReadHead reads an open head file.
func ReadHead(file *os.File) (Head, error) {
	data := make([]byte, HeadSize)
	n, err := file.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return Head{}, err
	}
	var h Head
	readable := json.Unmarshal(data[:n], &h) == nil
	if h.Version > Version {
		return Head{}, hint.Errorf("%s has format %d, and this agentuser knows format %d", file.Name(), h.Version, Version).
			Next("Install the newer agentuser again.")
	}
	if !readable || h.Version != Version || h.Oldest < 1 || h.Newest < h.Oldest {
		return Head{}, nil
	}
	return h, nil
}

// Streams finds the streams among the names of files, each with its segments' numbers in order.
func Streams(names []string) map[Stream][]int {
	found := map[Stream][]int{}
	for _, name := range names {
		stream, rest, ok := CutStream(name)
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
	return found
}

// CutStream splits a file name into its stream and what follows the next dot.
func CutStream(name string) (stream Stream, rest string, ok bool) {
	project, rest, _ := strings.Cut(name, ".")
	if project == machineName {
		return Machine(), rest, true
	}
	number, rest, _ := strings.Cut(rest, ".")
	uid, err := strconv.ParseUint(number, 10, 32)
	stream = Of(project, uint32(uid))
	return stream, rest, err == nil && project != "" && stream.Check() == nil
}
