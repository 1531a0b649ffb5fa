// Package seed starts an agent's home with its owner's instructions, skills and
// preferences, and never with credentials or history.
//
// The presets name what is copied. The owner reads it (Collect) and the agent
// writes it (Plant), so neither can lead the other, or root, to another file.
// A key that the owner typed into an instruction is copied with it.
package seed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"agentuser/internal/sys/child"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
)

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

const job child.Job[[]string, Bundle] = "seed"

// Handler must be given to child.Main. Its input is Collect's projects.
func Handler() child.Handler {
	return job.Handler(func(_ context.Context, call *child.Call, projects []string) (Bundle, error) {
		return Collect(call.User.Home, projects), nil
	})
}

// zshrc keeps zsh from opening its menu for new users. The owner's own may export keys.
const zshrc = `PROMPT='%B%F{yellow}%n${AGENTUSER_DRAFT:++$AGENTUSER_DRAFT}%f%b:%~%# '
HISTFILE=~/.zsh_history HISTSIZE=10000 SAVEHIST=10000
setopt prompt_subst append_history
bindkey -e
`

// Home seeds the home of agent from that of owner, and returns the bundle's notes.
// It needs root. Running it again adds what is missing and changes nothing else.
func Home(ctx context.Context, owner, agent people.User, projects []string) (notes []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	bundle, err := job.Run(ctx, child.As(owner), projects, child.Options{})
	if err != nil {
		return nil, err
	}
	if path.Base(owner.Shell) == "zsh" {
		bundle.Files = append(bundle.Files, File{Path: ".zshrc", Data: []byte(zshrc)})
	}
	// The folders above the home are root's, and closed to the agent.
	home, err := os.OpenRoot(agent.Home)
	if err != nil {
		return nil, err
	}
	defer home.Close()
	err = osthread.AsUser(agent, func() error {
		notes = slices.Concat(bundle.Notes, Plant(home, bundle))
		return nil
	})
	return notes, err
}

// Plant writes the files that home lacks, each whole or not at all, and follows no
// link out of it. As the agent may have put anything in the way, a failure is a note.
func Plant(home *os.Root, bundle Bundle) (notes []string) {
	for _, file := range bundle.Files {
		if err := plant(home, file); err != nil && len(notes) < mostNotes {
			notes = append(notes, fmt.Sprintf("Did not copy ~/%s to the agent's home: %v.", file.Path, err))
		}
	}
	return notes
}

func plant(home *os.Root, file File) error {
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
