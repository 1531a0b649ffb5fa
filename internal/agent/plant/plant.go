// Package plant writes the files that an agent's home starts with. It runs as the
// agent, who may have put anything there.
package plant

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"agentuser/internal/model/seeding"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/task"
)

// Handler must be given to child.Main.
func Handler() child.Handler {
	return task.Handler(seeding.Plant, func(_ context.Context, call *task.Call, files []seeding.File) ([]string, error) {
		// The folders above the home are closed to the agent, so it is entered by descriptor.
		if err := call.Files[0].Chdir(); err != nil {
			return nil, err
		}
		home, err := os.OpenRoot(".")
		if err != nil {
			return nil, err
		}
		defer home.Close()
		return plantAll(home, files), nil
	})
}

// plantAll writes the files that home lacks, each whole or not at all, and follows no
// link out of it. As the agent may have put anything in the way, a failure is a note.
func plantAll(home *os.Root, files []seeding.File) (notes []string) {
	for _, file := range files {
		if err := plant(home, file); err != nil && len(notes) < seeding.MostNotes {
			notes = append(notes, fmt.Sprintf("Did not copy ~/%s to the agent's home: %v.", file.Path, err))
		}
	}
	return notes
}

func plant(home *os.Root, file seeding.File) error {
	if _, err := home.Lstat(file.Path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := home.MkdirAll(path.Dir(file.Path), 0o700); err != nil {
		return err
	}
	mode := fs.FileMode(0o600)
	if file.Executable {
		mode = 0o700
	}
	partial := path.Join(path.Dir(file.Path), ".seed-"+rand.Text())
	defer func() { _ = home.Remove(partial) }()
	if err := home.WriteFile(partial, file.Data, mode); err != nil {
		return err
	}
	return home.Link(partial, file.Path) // unlike a rename, it replaces nothing
}
