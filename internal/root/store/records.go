package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"agentuser/internal/model/record"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
)

// ErrNotFound means that no project has the name.
var ErrNotFound = errors.New("no such project")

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
	return record.Parse(name, Path(name), data)
}

// OwnerOf returns the project's owner, with today's groups.
func OwnerOf(ctx context.Context, users *people.Cache, p *record.Project) (people.User, error) {
	owner, err := users.Person(ctx, p.Owner, p.OwnerUID)
	if errors.Is(err, people.ErrUnknown) {
		return owner, hint.Errorf("the owner of %s, %s, no longer has that account on this machine", p.Name, p.Owner).
			Next("Give it a new one with: sudo agentuser transfer %s USER", p.Name)
	}
	return owner, err
}

// HasMember reports whether user owns the project, or it is shared with them,
// going by today's accounts and groups. An error means that those could not be read.
func HasMember(ctx context.Context, users *people.Cache, p *record.Project, user people.User) (bool, error) {
	user, failure := users.Person(ctx, user.Name, user.UID)
	if failure == nil && p.Names(user) {
		return true, nil
	}
	for _, shared := range p.Groups {
		if slices.Contains(user.Groups, shared.ID) {
			group, err := users.GroupByName(ctx, shared.Name)
			if err == nil && group.GID == shared.ID {
				return true, nil
			} else if !errors.Is(err, people.ErrUnknown) {
				failure = errors.Join(failure, err)
			}
		}
	}
	if errors.Is(failure, people.ErrUnknown) {
		return false, nil
	}
	return false, failure
}
