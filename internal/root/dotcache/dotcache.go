// Package dotcache keeps a project's dotfiles.Set up to date. The owner's job that
// makes one can be slow, so the last Set is stored, and a login only compares the
// stamps of the files that it came from.
//
// The job runs again if one of those files, the policy or the binary has changed. If it
// fails, it is run without reading the project, as it always is for root. If that fails
// too, the session says so and gets the last Set.
package dotcache

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/dotfiles"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/flock"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/stamp"
)

// patience bounds each job, as the owner or the agent can hold it up.
const patience = 45 * time.Second

const version = 1

// entry is the stored file. One that cannot be read is made anew.
type entry struct {
	Version int `json:"version"`
	// Key stands for all that Set depends on, besides its Sources.
	Key   string       `json:"key"`
	Owner uint32       `json:"owner"`
	Set   dotfiles.Set `json:"set"`
}

// Cache is for one project. The zero value is ready.
type Cache struct {
	// Anew distrusts the stored Set, but for its Login.
	Anew bool

	mu   sync.Mutex
	last entry
	// stored is the file's stamp when last was read or written. Commands write it too.
	stored string
}

// Current returns the project's Set, less its Home files, which are in the agent's
// home by then. With an error, it returns the last Set that the owner made, if any.
func (c *Cache) Current(ctx context.Context, p *record.Project, owner people.User, wishes dotfiles.Wishes) (dotfiles.Set, error) {
	inputs, _ := json.Marshal([]any{p, owner, wishes, stamp.Of("/proc/self/exe")}) // all of them cross as JSON elsewhere
	key := fmt.Sprintf("%x", sha256.Sum256(inputs))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stored == stamp.Of(fileOf(p)) && c.last.holds(key, owner) {
		return c.last.Set, nil
	}
	err := c.refresh(ctx, key, dotfiles.Request{Project: p, Wishes: wishes, LookOnly: c.Anew}, owner)
	if c.last.Owner != owner.UID {
		c.last = entry{}
	}
	return c.last.Set, err
}

// Last returns the Set that was made last, which may be out of date or empty. It runs no job.
func Last(p *record.Project, owner people.User) dotfiles.Set {
	stored, _ := load(p, owner)
	return stored.Set
}

func fileOf(p *record.Project) string { return filepath.Join(layout.Dotfiles(p.Name), "set.json") }

func load(p *record.Project, owner people.User) (stored entry, ok bool) {
	data, err := os.ReadFile(fileOf(p))
	if err != nil || json.Unmarshal(data, &stored) != nil || stored.Version != version || stored.Owner != owner.UID {
		return entry{}, false
	}
	return stored, true
}

func (e entry) holds(key string, owner people.User) (current bool) {
	return e.Key == key && osthread.AsUser(owner, func() error {
		current = e.Set.Sources.Current()
		return nil
	}) == nil && current
}

func (c *Cache) refresh(ctx context.Context, key string, req dotfiles.Request, owner people.User) error {
	p := req.Project
	dir, path := layout.Dotfiles(p.Name), fileOf(p)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	lock, err := flock.Open(filepath.Join(dir, "lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	defer func() { c.stored = stamp.Of(path) }()
	if stored, ok := load(p, owner); ok {
		if c.last, req.Login = stored, stored.Set.Login; !c.Anew && stored.holds(key, owner) {
			return nil
		}
	}

	if req.Writable, err = store.EverWritable(); err != nil {
		return err
	}
	req.Writable = slices.DeleteFunc(slices.Concat(req.Writable, req.Write, []string{p.Dir, p.GitCommonDir}), func(path string) bool { return path == "" })
	set, err := collect(ctx, req, owner)
	if err != nil {
		return err
	}
	notes, err := plant(ctx, p, set)
	set.Home, set.Notices = nil, append(set.Notices, notes...)
	if c.last = (entry{Version: version, Owner: owner.UID, Set: set}); err == nil && len(notes) == 0 {
		c.last.Key = key // or else the next login tries again
	}
	return errors.Join(err, atomicfile.WriteJSON(path, c.last, 0o600))
}

// collect runs the owner's job. As root it reads nothing that an agent wrote. If another owner's fails,
// it is run that way too: an agent's files must not keep out the owner's settings, nor hold up each login.
func collect(ctx context.Context, req dotfiles.Request, owner people.User) (dotfiles.Set, error) {
	run := func(ownFilesOnly bool) (dotfiles.Set, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		req.OwnFilesOnly = ownFilesOnly
		return dotfiles.Collect.Run(ctx, child.As(owner), req, child.Options{})
	}
	set, failure := run(owner.UID == 0)
	if failure == nil || owner.UID == 0 || ctx.Err() != nil {
		return set, failure
	}
	set, err := run(true)
	set.Notices = append(set.Notices, fmt.Sprintf("the project's pins do not apply, and its hard links into package stores stay: %v. Try again with: agentuser show %s",
		failure, req.Project.Name))
	return set, err
}

func plant(ctx context.Context, p *record.Project, set dotfiles.Set) (notes []string, err error) {
	planting := dotfiles.Planting{Files: set.Home}
	for _, path := range set.Read {
		if slices.ContainsFunc(set.Private, func(private string) bool { return safepath.Within(path, private) }) {
			planting.MountPoints = append(planting.MountPoints, dotfiles.PrivateDir(path))
		}
	}
	// The agent cannot replace the home itself, as the folder above is root's.
	home, err := os.OpenFile(layout.Home(p.Name), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer home.Close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return dotfiles.Plant.Run(ctx, child.Confined(p.Agent()), planting, child.Options{Files: []*os.File{home}})
}
