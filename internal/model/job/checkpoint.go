package job

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"agentuser/internal/model/control"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/people"
)

// A keeper has these done by a child that stays root, and starts a helper for the work.
const (
	// SaveBefore takes the checkpoint before a session, and returns its id.
	SaveBefore child.Job[SessionStart, string] = "save-before"
	// ReviewCheckpoints answers a request about checkpoints, as ReviewDrafts does.
	ReviewCheckpoints child.Job[Review, json.RawMessage] = "checkpoints"
)

// When says before which sessions a checkpoint is taken.
type When string

// The values of session.checkpoint.
const (
	Auto   When = "auto" // those that have a terminal, or start a known agent
	Always When = "always"
	Never  When = "never"
)

// Checkpoints is the part of a Plan that is about them.
type Checkpoints struct {
	When When
	// Agents are the programs of the known agents.
	Agents []string
	CheckpointLimits
	// Reserve is the free space to leave. Zero leaves the choice to DefaultReserve.
	Reserve int64
}

// CheckpointLimits bound one project's checkpoints.
type CheckpointLimits struct {
	Keep    int   `json:"keep"`
	Days    int   `json:"days"`
	Space   int64 `json:"space"`    // bytes, for all together
	MaxFile int64 `json:"max_file"` // bytes
}

// Wanted reports whether a session gets a checkpoint.
func (c Checkpoints) Wanted(l control.Launch) bool {
	if c.When != Auto || l.Terminal != nil {
		return c.When == Auto || c.When == Always
	}
	// An agent may come after a cd, in a shell's -c, by its path or as npx's package.
	words := strings.FieldsFuncSeq(string(l.Line)+" "+string(bytes.Join(l.Argv, []byte(" "))), func(r rune) bool {
		return strings.ContainsRune(" \t\n;&|()`'\"", r)
	})
	for word := range words {
		name, _, _ := strings.Cut(word[strings.LastIndexByte(word, '/')+1:], "@")
		if slices.Contains(c.Agents, strings.TrimSuffix(strings.TrimSuffix(name, "-code"), "-cli")) {
			return true
		}
	}
	return false
}

// Scope is what every child that works on a project's drafts or checkpoints is told.
type Scope struct {
	Project       *record.Project
	Owner         people.User
	Helper        child.Identity
	Hide, Protect []string
	Checkpoints   Checkpoints
	// Human is who it is done for.
	Human string
	// Open lists the sessions on the project's own folder.
	Open []string
}

// SessionStart is a session that is about to run its command.
type SessionStart struct {
	Scope
	ID, Command string
}
