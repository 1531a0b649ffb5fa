package store

import (
	"os"
	"path/filepath"

	"agentuser/internal/model/journal"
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
