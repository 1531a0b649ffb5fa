package provision

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"agentuser/internal/model/record"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/pathinfo"
)

// keptHome is the note beside a home that outlived its project.
type keptHome struct {
	Version  int    `json:"version"`
	Owner    string `json:"owner"`
	OwnerUID uint32 `json:"owner_uid"`
}

func keptNote(name string) string { return layout.Home(name) + ".kept" }

func keptFor(p *record.Project) keptHome {
	return keptHome{Version: 1, Owner: p.Owner, OwnerUID: p.OwnerUID}
}

func keepHome(p *record.Project) error {
	return atomicfile.WriteJSON(keptNote(p.Name), keptFor(p), 0o600)
}

// homeIsKept reports whether the home at p's place was kept by p's owner.
func homeIsKept(p *record.Project) bool { return keptByOwnerOf(p, keptNote(p.Name)) }

func keptByOwnerOf(p *record.Project, notePath string) bool {
	var note keptHome
	data, err := os.ReadFile(notePath)
	return err == nil && json.Unmarshal(data, &note) == nil && note == keptFor(p)
}

// keptHomes counts the homes that p's owner has kept, but for the one that p is about to take over.
func keptHomes(p *record.Project) int {
	notes, _ := filepath.Glob(keptNote("*")) // the pattern is valid
	return len(slices.DeleteFunc(notes, func(note string) bool { return note == keptNote(p.Name) || !keptByOwnerOf(p, note) }))
}

func forgetKeptHome(name string) error { return removeFile(keptNote(name)) }

func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// makeHome gives the agent a private home. One that an earlier project of this
// name left behind holds that project's login, so it goes only to the same owner.
func (p *plan) makeHome(context.Context) error {
	home := layout.Home(p.project.Name)
	if p.result.New && homeIsKept(p.project) {
		if err := reown(home, p.project); err == nil {
			p.note("The agent has the home that was kept from the earlier %s.", p.project.Name)
		} else if !errors.Is(err, fs.ErrNotExist) {
			p.note("The kept home could not be taken over: %.200v.", err)
			if err := p.setAside(home); err != nil {
				return err
			}
		}
	} else if p.result.New && holdsOthersFiles(home, p.project) {
		if err := p.setAside(home); err != nil {
			return err
		}
		if err := forgetKeptHome(p.project.Name); err != nil {
			return err
		}
	}
	return MakeHome(p.project)
}

// setAside moves what an earlier project of the same name left at path, if
// anything, to a name that no project can have.
func (p *plan) setAside(path string) error {
	aside := fmt.Sprintf("%s+%d", path, time.Now().UnixNano())
	err := os.Rename(path, aside)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		p.note("What an earlier project of this name left in %s is now in %s.", path, aside)
	}
	return err
}

// privateState lists where a project keeps things, beside its home.
func privateState(name string) []string {
	return []string{
		layout.Tmps(name), layout.Drafts(name), layout.Copies(name), layout.Systems(name),
		layout.Checkpoints(name), layout.Dotfiles(name), filepath.Join(layout.SecretsDir, name),
	}
}

// hasSystems reports whether sudo or containers have left anything for a project or its drafts.
func hasSystems(name string) bool {
	entries, _ := os.ReadDir(layout.Systems(name)) // it is missing until one of them is used
	return len(entries) > 0
}

// holdsOthersFiles tells an earlier project's home from a missing one, and from
// one that an interrupted run began.
func holdsOthersFiles(home string, p *record.Project) bool {
	info, err := os.Lstat(home)
	if err != nil || pathinfo.Owner(info) == p.UID {
		return false
	}
	entries, err := os.ReadDir(home)
	return err != nil || len(entries) > 0
}

// MakeHome makes p's home if it is missing, and gives it its owner and mode.
// The agent cannot replace the home itself, as the folder above is root's.
func MakeHome(p *record.Project) error {
	home := layout.Home(p.Name)
	if err := os.Mkdir(home, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return errors.Join(os.Lchown(home, int(p.UID), int(p.GID)), os.Chmod(home, 0o700))
}

// reown may go by path: a kept home lies below a folder that only root can
// enter, and no sandbox has it, so nothing in it can change meanwhile.
func reown(home string, p *record.Project) error {
	return filepath.WalkDir(home, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, int(p.UID), int(p.GID))
	})
}
