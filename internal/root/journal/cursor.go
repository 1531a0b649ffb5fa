package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"
)

// cursor is a reader's place in one stream. It holds no descriptor and one
// small chunk, so that thousands can be merged.
type cursor struct {
	files
	wanted func(Entry) bool
	// permitted is asked after each chunk is read, so that however long a reader
	// stalls, it gets no line that was written after its access ended.
	permitted func() bool

	current int    // segment
	later   []int  // segments known to follow it
	offset  int64  // of the first byte not yet in lines
	lines   []byte // whole lines, read but not parsed
	entry   Entry  // what next found
}

// next finds the next wanted entry. After false it may be called again later.
func (c *cursor) next(ctx context.Context) (bool, error) {
	for ctx.Err() == nil {
		for len(c.lines) > 0 {
			var line []byte
			line, c.lines, _ = bytes.Cut(c.lines, []byte("\n"))
			if e, ok := c.parse(line); ok {
				c.entry = e
				return true, nil
			}
		}
		// Asked first: once there is a later segment, this one is complete.
		if len(c.later) == 0 {
			if _, err := os.Stat(c.segment(c.current + 1)); err == nil {
				c.later = []int{c.current + 1}
			}
		}
		lines, offset, err := readLines(c.segment(c.current), c.offset)
		switch {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return false, err
		case offset > c.offset && !c.permitted():
			return false, nil
		case offset > c.offset:
			c.lines, c.offset = lines, offset
		case len(c.later) > 0:
			c.current, c.later, c.offset = c.later[0], c.later[1:], 0
		default:
			c.lines = nil
			return false, nil
		}
	}
	return false, ctx.Err()
}

// parse passes over damaged lines, which are Verify's to report.
func (c *cursor) parse(line []byte) (e Entry, wanted bool) {
	err := json.Unmarshal(line, &e)
	return e, err == nil && c.wanted(e)
}

// learn tells the cursor which segments exist now.
func (c *cursor) learn(segments []int) {
	after, _ := slices.BinarySearch(segments, c.current+1)
	c.later = segments[after:]
}

// skipBefore passes over segments that were last written before t.
func (c *cursor) skipBefore(t time.Time) {
	t = t.Add(-time.Second) // files are stamped by a coarser clock
	for len(c.later) > 0 {
		if info, err := os.Stat(c.segment(c.current)); err != nil || !info.ModTime().Before(t) {
			return
		}
		c.current, c.later = c.later[0], c.later[1:]
	}
}

// skipToLast moves a new cursor to the nth wanted entry from the end, reading
// backwards, so that the cost does not grow with the history.
func (c *cursor) skipToLast(ctx context.Context, n int) error {
	segments := append([]int{c.current}, c.later...)
	for _, segment := range slices.Backward(segments) {
		offset, err := searchBackward(c.segment(segment), func(line []byte) bool {
			if _, wanted := c.parse(line); wanted {
				n--
			}
			return n == 0 || ctx.Err() != nil
		})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if n == 0 {
			c.current, c.offset = segment, offset
			c.learn(segments)
			return nil
		}
	}
	return nil
}

// readLines returns some whole lines from offset on, and the offset after
// them. It passes over text that is too long to be a line.
func readLines(path string, offset int64) ([]byte, int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, offset, err
	}
	defer file.Close()
	for _, size := range []int{8 << 10, maxLine} {
		chunk := make([]byte, size)
		n, err := file.ReadAt(chunk, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, offset, err
		}
		if end := bytes.LastIndexByte(chunk[:n], '\n') + 1; end > 0 || n < size {
			return chunk[:end], offset + int64(end), nil
		}
	}
	return nil, offset + maxLine, nil
}

// searchBackward calls found with a file's lines, last first, and returns the
// offset of the one that it accepts.
func searchBackward(path string, found func(line []byte) bool) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	start, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, err
	}
	var text []byte // from start to the end of the next line to try
	for start > 0 {
		chunk := make([]byte, min(start, 32<<10))
		start -= int64(len(chunk))
		if _, err := file.ReadAt(chunk, start); err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		text = slices.Concat(chunk, text[:min(len(text), maxLine)])
		for cut := bytes.LastIndexByte(text, '\n'); cut >= 0; cut = bytes.LastIndexByte(text, '\n') {
			if found(text[cut+1:]) {
				return start + int64(cut) + 1, nil
			}
			text = text[:cut]
		}
	}
	found(text)
	return 0, nil
}
