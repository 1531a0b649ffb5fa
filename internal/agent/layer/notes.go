package layer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/stamp"
)

// A layer is the path of its folder.
type layer string

func (l layer) path(names ...string) string { return filepath.Join(string(l), filepath.Join(names...)) }

// The notes.
const (
	baseNote   = "base.json"
	seededNote = "seeded.json"
)

const baseVersion = 1

// base describes the machine that the upper folders were made on. A layer without one is new.
type base struct {
	Version int
	// Since is when the upper folders were last compared with the machine, in nanoseconds.
	Since int64
	// Packages holds the version of each that the machine had installed.
	Packages map[string]string
	// Held lists those that it had on hold.
	Held []string `json:",omitempty"`
}

// seeded says what the seeds were made from. It exists only while they are complete.
type seeded struct {
	Key     string
	Sources stamp.Files
}

func (l layer) readBase() (b base, found bool, err error) {
	if found, err = l.readNote(baseNote, &b); found && err == nil && b.Version != baseVersion {
		err = fmt.Errorf("it has format %d, and this agentuser knows %d", b.Version, baseVersion)
	}
	return b, found, err
}

func (l layer) readNote(name string, into any) (found bool, _ error) {
	data, err := os.ReadFile(l.path(system.Notes, name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return true, fmt.Errorf("read %s: %w", name, err)
	}
	return true, nil
}

func (l layer) writeNote(name string, value any) error {
	return atomicfile.WriteJSON(l.path(system.Notes, name), value, 0o600)
}

func (l layer) removeNote(name string) error { return os.RemoveAll(l.path(system.Notes, name)) }
