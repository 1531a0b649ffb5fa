package provision

import (
	"context"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"agentuser/internal/model/seeding"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/people"
)

// zshrc keeps zsh from opening its menu for new users. The owner's own may export keys.
const zshrc = `PROMPT='%B%F{yellow}%n${AGENTUSER_DRAFT:++$AGENTUSER_DRAFT}%f%b:%~%# '
HISTFILE=~/.zsh_history HISTSIZE=10000 SAVEHIST=10000
setopt prompt_subst append_history
bindkey -e
`

// seedFrom fills the home of agent from that of owner, and returns notes on what was
// left out. Running it again adds what is missing and changes nothing else.
func seedFrom(ctx context.Context, owner, agent people.User, projects []string) (notes []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	bundle, err := seeding.Collect.Run(ctx, child.As(owner), projects, child.Options{})
	if err != nil {
		return nil, err
	}
	if path.Base(owner.Shell) == "zsh" {
		bundle.Files = append(bundle.Files, seeding.File{Path: ".zshrc", Data: []byte(zshrc)})
	}
	if len(bundle.Files) == 0 {
		return bundle.Notes, nil
	}
	// The agent cannot replace the home itself, as the folder above is root's.
	home, err := os.OpenFile(agent.Home, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer home.Close()
	notes, err = seeding.Plant.Run(ctx, child.Confined(agent), bundle.Files, child.Options{Files: []*os.File{home}})
	return slices.Concat(bundle.Notes, notes), err
}
