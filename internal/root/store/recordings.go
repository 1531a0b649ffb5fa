package store

import (
	"os"
	"path/filepath"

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

// NoRecording is the same whether the recording is absent or another's.
func NoRecording(session string) error {
	return hint.Errorf("none of your projects has a recording of session %.40q", session).
		Next("Terminal sessions are recorded if the policy has record = true. See their ids with: agentuser log --kind session")
}
