package journal

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"time"
)

// LastUse returns when a session of the project last started or ended, or the
// zero time if the log holds none. It reads backwards from the end.
func (j *Journal) LastUse(stream Stream) (time.Time, error) {
	if err := stream.check(); err != nil {
		return time.Time{}, err
	}
	f := files{j.dir, stream}
	headFile, err := os.Open(f.headPath())
	if errors.Is(err, fs.ErrNotExist) {
		return time.Time{}, nil
	} else if err != nil {
		return time.Time{}, err
	}
	defer headFile.Close()
	h, err := readHead(headFile)
	if err != nil {
		return time.Time{}, err
	}
	var last time.Time
	for n := h.Newest; n >= max(h.Oldest, 1) && last.IsZero(); n-- {
		_, err := searchBackward(f.segment(n), func(line []byte) bool {
			var e Entry
			if json.Unmarshal(line, &e) == nil && e.Kind == Session {
				last = e.Time
			}
			return !last.IsZero()
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return time.Time{}, err
		}
	}
	return last, nil
}

// Knows reports whether any project of this name, past or present, has a log.
func (j *Journal) Knows(project string) bool {
	streams, _ := scan(j.dir)
	for stream := range streams {
		if stream.Project == project {
			return true
		}
	}
	return false
}
