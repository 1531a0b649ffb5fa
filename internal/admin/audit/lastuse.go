package audit

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"agentuser/internal/model/journal"
	"agentuser/internal/model/logfile"
	"agentuser/internal/model/logquery"
	"agentuser/internal/sys/layout"
)

// lastUse returns when a session of the project last started or ended, or the
// zero time if the log holds none. It reads backwards from the end.
func lastUse(stream journal.Stream) (last time.Time, err error) {
	var head logfile.Head
	err = withLogFile(stream.HeadFile(), func(file *os.File) (err error) {
		head, err = logfile.ReadHead(file)
		return err
	})
	for n := head.Newest; err == nil && n >= max(head.Oldest, 1) && last.IsZero(); n-- {
		err = withLogFile(stream.Segment(n), func(file *os.File) error {
			_, err := logquery.SearchBackward(file, func(line []byte) bool {
				var e journal.Entry
				if json.Unmarshal(line, &e) == nil && e.Kind == journal.Session {
					last = e.Time
				}
				return !last.IsZero()
			})
			return err
		})
	}
	return last, err
}

// withLogFile calls f with one of the log's files, if that exists.
func withLogFile(name string, f func(*os.File) error) error {
	file, err := os.Open(filepath.Join(layout.LogDir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	return f(file)
}
