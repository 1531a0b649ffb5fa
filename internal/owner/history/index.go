package history

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"agentuser/internal/model/api"
	"agentuser/internal/model/change"
	"agentuser/internal/owner/snapshot"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

const (
	indexName = "index.json"
	format    = 1
)

// index is all that a store knows besides its objects.
type index struct {
	Version int      `json:"version"`
	States  []*state `json:"states"` // oldest first
	// Used is about what the objects take, and Dropped how many states have gone since they were swept.
	Used    int64 `json:"used"`
	Dropped int   `json:"dropped"`
	// Refused says that the last state was not taken, so the next is measured first.
	Refused bool `json:"refused,omitempty"`
}

// state is a checkpoint or, with Draft, the base of a run of sessions in a draft.
type state struct {
	api.Checkpoint
	// Tree is the project's folder, and Common a linked worktree's common directory.
	Tree   snapshot.Digest `json:"tree"`
	Common snapshot.Digest `json:"common,omitzero"`
	// TopMode is that of the project's folder.
	TopMode change.Mode `json:"top_mode"`
	// Began is the file time at which its scan began.
	Began int64 `json:"began"`
	// Hide is what the policy hid then.
	Hide    []change.Path      `json:"hide,omitempty"`
	Omitted []snapshot.Omitted `json:"omitted,omitempty"`

	// Lasted is for how long work went on from it, and Lost how many of its files that changed or removed.
	Lasted time.Duration `json:"lasted,omitempty"`
	Lost   int           `json:"lost,omitempty"`
	// Wanted says that the owner has asked for it.
	Wanted bool `json:"wanted,omitempty"`
	// Used is when a session last began with it.
	Used time.Time `json:"used"`

	Draft string `json:"draft,omitempty"`
	Since int64  `json:"since,omitempty"`
	// Late says that the run had begun, and Afterwards that it had ended. TopModified is the project folder's time after the scan.
	Late        bool  `json:"late,omitempty"`
	Afterwards  bool  `json:"afterwards,omitempty"`
	TopModified int64 `json:"top_modified,omitempty"`
}

func (s *store) load() error {
	name := filepath.Join(layout.CheckpointStore(s.Project.Name), indexName)
	data, err := os.ReadFile(s.objects.Path(indexName))
	if errors.Is(err, fs.ErrNotExist) {
		s.index.Version = format
		return nil
	} else if err != nil {
		return err
	}
	if err := json.Unmarshal(data, &s.index); err != nil {
		return hint.Errorf("%s is damaged: %w", name, err).Next("Restore it from a backup. Or give up the checkpoints: have root remove its folder.")
	} else if s.index.Version != format {
		return hint.Errorf("%s has format %d, and this release reads format %d", name, s.index.Version, format).Next("Install the release that wrote it, or a later one.")
	}
	return nil
}

func (s *store) write() error {
	return atomicfile.WriteJSON(s.objects.Path(indexName), s.index, 0o600)
}

// checkpoints returns the states that are no bases, oldest first.
func (x *index) checkpoints() []*state {
	return slices.DeleteFunc(slices.Clone(x.States), func(st *state) bool { return st.Draft != "" })
}

func (x *index) list() []api.Checkpoint {
	list := []api.Checkpoint{}
	for _, st := range slices.Backward(x.checkpoints()) {
		list = append(list, st.Checkpoint)
	}
	return list
}

// newest returns the last of states, or an empty one.
func newest(states []*state) *state {
	if len(states) == 0 {
		return new(state)
	}
	return states[len(states)-1]
}

// find takes a checkpoint's id or a session's.
func (s *store) find(id string) (*state, error) {
	for _, st := range s.index.checkpoints() {
		if st.ID == id || slices.Contains(st.Sessions, id) {
			return st, nil
		}
	}
	return nil, hint.Errorf("%s has no checkpoint %.40q, and none from before a session of that id", s.Project.Name, id).
		Next("See them with: agentuser checkpoint list %s", s.Project.Name)
}
