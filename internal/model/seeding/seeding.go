// Package seeding names the two jobs that start an agent's home with its owner's
// instructions and preferences. The owner reads them and the agent writes them, so
// neither can lead the other, or root, to another file.
package seeding

import (
	"agentuser/internal/sys/child"
)

// Collect runs as the owner. Its input is the folders where agents can write.
const Collect child.Job[[]string, Bundle] = "seed"

// Plant runs as the agent, and its one file is the agent's home. It adds what is
// missing, changes nothing else, and returns notes on what it could not write.
const Plant child.Job[[]File, []string] = "plant"

// MostNotes bounds the notes of each job.
const MostNotes = 5

// Bundle is what was read from an owner's home.
type Bundle struct {
	Files []File `json:"files"`
	// Notes are sentences about what was left out, and why.
	Notes []string `json:"notes"`
}

// File is one file of a Bundle.
type File struct {
	Path       string `json:"path"` // relative to a home
	Data       []byte `json:"data"`
	Executable bool   `json:"executable,omitempty"`
}
