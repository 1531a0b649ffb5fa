package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/atomicfile"
	"agentuser/internal/hint"
	"agentuser/internal/layout"
)

// ErrNotFound means that no project has the name.
var ErrNotFound = errors.New("no such project")

func path(name string) string { return filepath.Join(layout.RecordsDir, name+".json") }

// Load reads a project's record. It accepts any text as the name.
func Load(name string) (*Project, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, hint.Errorf("%w: %s", ErrNotFound, name).Next("See the projects with: agentuser list")
	} else if err != nil {
		return nil, err
	}
	var p Project
	if err := json.Unmarshal(data, &p); err != nil {
		return nil, hint.Errorf("%s is damaged: %w", path(name), err).Next("Restore it from a backup.")
	}
	if p.Version != Version {
		return nil, hint.Errorf("%s has format %d, and this release reads format %d", path(name), p.Version, Version).
			Next("Install the release that wrote it, or a later one.")
	}
	if p.Name != name || p.UID == 0 || p.GID == 0 || !filepath.IsAbs(p.Dir) {
		return nil, hint.Errorf("%s is damaged: its name, ids or folder are wrong", path(name)).Next("Restore it from a backup.")
	}
	return &p, nil
}

// All reads every record, sorted by file name. It returns those that it could
// read even with an error, which then names the others.
func All() ([]*Project, error) {
	entries, err := os.ReadDir(layout.RecordsDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var projects []*Project
	var failures []error
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), ".json")
		if !ok {
			continue
		}
		if p, err := Load(name); err == nil {
			projects = append(projects, p)
		} else if !errors.Is(err, ErrNotFound) {
			failures = append(failures, err)
		}
	}
	return projects, errors.Join(failures...)
}

// Save writes the record. The caller holds the project's Lock.
func (p *Project) Save() error {
	p.Version = Version
	return atomicfile.WriteJSON(path(p.Name), p, 0o600)
}

// Remove deletes a record, if it exists. The caller holds the project's Lock.
func Remove(name string) error {
	if err := os.Remove(path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Lock waits until no other process or goroutine is changing the project's
// record, policy or secrets. Reading needs no lock.
func Lock(name string) (unlock func(), err error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(layout.LocksDir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(layout.LocksDir, name+".lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(f.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("lock %s: %w", name, err)
	}
	return func() { _ = f.Close() }, nil
}
