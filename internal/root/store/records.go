package store

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"agentuser/internal/model/record"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
)

// ErrNotFound means that no project has the name.
var ErrNotFound = errors.New("no such project")

const mendRecord = "Restore it from a backup. Or remove it, then run: userdel agent-%s; agentuser audit --deep --fix"

// Path is the file that holds the record of a project whose name is valid.
func Path(name string) string { return filepath.Join(layout.RecordsDir, name+".json") }

// Exists reports whether a project has a record, readable or not.
func Exists(name string) bool {
	if record.CheckName(name) != nil {
		return false
	}
	_, err := os.Lstat(Path(name))
	return err == nil
}

// Load reads a project's record. It accepts any text as the name.
func Load(name string) (*record.Project, error) {
	if err := record.CheckName(name); err != nil {
		return nil, err
	}
	data, err := os.ReadFile(Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, hint.Errorf("%w: %s", ErrNotFound, name).Next("See the projects with: agentuser list")
	} else if err != nil {
		return nil, err
	}
	var p record.Project
	if err := json.Unmarshal(data, &p); err != nil {
		return nil, hint.Errorf("%s is damaged: %w", Path(name), err).Next(mendRecord, name)
	}
	if p.Version != record.Version {
		return nil, hint.Errorf("%s has format %d, and this release reads format %d", Path(name), p.Version, record.Version).
			Next("Install the release that wrote it, or a later one.")
	}
	if p.Name != name || p.UID == 0 || p.GID == 0 || !filepath.IsAbs(p.Dir) {
		return nil, hint.Errorf("%s is damaged: its name, ids or folder are wrong", Path(name)).Next(mendRecord, name)
	}
	return &p, nil
}

// OwnerOf returns the project's owner, with today's groups.
func OwnerOf(ctx context.Context, users *people.Cache, p *record.Project) (people.User, error) {
	owner, err := users.ByUID(ctx, p.OwnerUID)
	if errors.Is(err, people.ErrUnknown) || err == nil && owner.Name != p.Owner {
		return owner, hint.Errorf("the owner of %s, %s, no longer has that account on this machine", p.Name, p.Owner).
			Next("Remove the project with: sudo agentuser deprovision %s", p.Name)
	}
	return owner, err
}
