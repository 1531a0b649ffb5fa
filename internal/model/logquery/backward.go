package logquery

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"

	"agentuser/internal/model/journal"
)

// SearchBackward calls found with a file's lines, last first, and returns the
// offset of the one that it accepts.
func SearchBackward(file *os.File, found func(line []byte) bool) (int64, error) {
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
		text = slices.Concat(chunk, text[:min(len(text), journal.MaxLine)])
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
