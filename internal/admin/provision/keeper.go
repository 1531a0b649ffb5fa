package provision

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"agentuser/acl"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
)

const (
	// smallTree is the most entries whose walk a session waits for.
	smallTree = 5000
	// patience bounds that wait for a tree that has grown since its last walk.
	patience = 2 * time.Second
)

// Keeper does the upkeep that `acl` ownership needs around sessions. Walks of a
// project run one at a time, and sessions that start together share one. Large
// trees are walked in the background, so a session's start does not grow with
// its tree.
//
// The zero value is ready for use, by any number of goroutines.
type Keeper struct {
	mu       sync.Mutex
	projects map[uint32]*upkeep // by the agent's uid
}

// upkeep is one project's queue. Keeper.mu guards it.
type upkeep struct {
	running, next *chore
	entries       int64 // the size of the trees when they were last walked
}

// chore is one pass over a project's trees.
type chore struct {
	repair, handBack bool     // in that order, if both
	write            []string // for a repair, the write paths that are to be granted

	cancel context.CancelFunc // set when it starts
	done   chan struct{}
	err    error // set before done closes
}

// Prepare is called when a session starts, with the real paths of the policy's
// `write` list. In `acl` ownership it repairs the project's ACLs and grants
// those paths. In either ownership it revokes paths that are no longer wanted.
// It never brings back a missing entry on the project's root.
func (k *Keeper) Prepare(ctx context.Context, p *record.Project, write []string) error {
	wanted := wantedPaths(p, write)
	changed := !slices.Equal(wanted, p.Granted)
	if p.Ownership != record.ACL && !changed {
		return nil
	}
	c, small := k.enqueue(p, &chore{repair: true, write: wanted})
	if !changed {
		c.waitBriefly(ctx, small)
		return nil
	}
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// HandBack is called when a project's last session has ended. In `acl` ownership
// it gives the owner the files that the agent made.
func (k *Keeper) HandBack(ctx context.Context, p *record.Project) {
	if p.Ownership == record.ACL {
		c, small := k.enqueue(p, &chore{handBack: true})
		c.waitBriefly(ctx, small)
	}
}

func wantedPaths(p *record.Project, write []string) []string {
	if p.Ownership != record.ACL {
		return nil
	}
	outside := slices.DeleteFunc(slices.Clone(write), func(path string) bool {
		return safepath.Within(path, p.Dir) || path == p.GitCommonDir
	})
	slices.Sort(outside)
	return slices.Compact(outside)
}

func (c *chore) waitBriefly(ctx context.Context, small bool) {
	if small {
		select {
		case <-c.done:
		case <-time.After(patience):
		case <-ctx.Done():
		}
	}
}

// enqueue returns the chore that will do what c describes. At most one waits:
// later wishes are folded into it.
func (k *Keeper) enqueue(p *record.Project, c *chore) (queued *chore, small bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.projects == nil {
		k.projects = map[uint32]*upkeep{}
	}
	u := k.projects[p.UID]
	if u == nil {
		u = &upkeep{entries: p.Entries}
		k.projects[p.UID] = u
	}
	// A session that starts makes a hand-back pointless: its end brings another.
	if u.running != nil && !u.running.repair && c.repair {
		u.running.cancel()
	}
	if u.next != nil {
		if u.next.handBack = c.handBack; c.repair {
			u.next.repair, u.next.write = true, c.write
		}
		return u.next, u.entries <= smallTree
	}
	c.done = make(chan struct{})
	if u.next = c; u.running == nil {
		k.startNext(p, u)
	}
	return c, u.entries <= smallTree
}

// startNext is called with k.mu held.
func (k *Keeper) startNext(p *record.Project, u *upkeep) {
	c := u.next
	if u.running, u.next = c, nil; c == nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	c.cancel = cancel
	go func() {
		defer cancel()
		entries, err := c.do(ctx, p.Name, p.UID)
		if err != nil && ctx.Err() == nil {
			slog.Warn("upkeep of ACLs failed", "project", p.Name, "error", err)
		}
		k.mu.Lock()
		defer k.mu.Unlock()
		if c.err = err; err == nil {
			u.entries = entries
		}
		close(c.done)
		k.startNext(p, u)
	}()
}

func (c *chore) do(ctx context.Context, name string, uid uint32) (entries int64, err error) {
	unlock, err := record.LockTrees(name)
	if err != nil {
		return 0, err
	}
	defer unlock()
	p, err := record.Load(name)
	if errors.Is(err, record.ErrNotFound) || err == nil && (p.UID != uid || p.State != record.Ready) {
		return 0, nil // deprovisioning has taken over
	} else if err != nil {
		return 0, err
	}
	owner := OwnerOf(ctx, p)
	if c.repair {
		entries, err = repair(ctx, p, owner, c.write)
	}
	if c.handBack {
		entries, failure := handBack(ctx, p, owner)
		return entries, errors.Join(err, failure)
	}
	return entries, err
}

func handBack(ctx context.Context, p *record.Project, owner people.User) (entries int64, err error) {
	for _, path := range p.Trees() {
		root, failure := OpenAs(owner, path)
		if failure == nil {
			var report acl.Report
			report, failure = acl.HandBack(ctx, root, Parties(p), acl.Options{})
			entries += report.Visited
			_ = root.Close()
		}
		if !IsGone(failure) {
			err = errors.Join(err, failure)
		}
	}
	return entries, err
}

func repair(ctx context.Context, p *record.Project, owner people.User, write []string) (entries int64, err error) {
	if err := checkGranted(p, owner); err != nil {
		return 0, err
	}
	// Revoking comes first, as a dropped path may hold one that stays.
	for _, path := range p.Granted {
		if slices.Contains(write, path) {
			continue
		}
		if _, err := restore(ctx, p, owner, path, nil); err != nil && !errors.Is(err, errGone) {
			return 0, err
		}
	}
	if !slices.Equal(p.Granted, write) {
		if p, err = record.Update(p.Name, func(p *record.Project) error { p.Granted = write; return nil }); err != nil {
			return 0, err
		}
	}
	for _, path := range p.Trees() {
		report, failure := Grant(ctx, p, owner, path)
		entries += report.Visited
		err = errors.Join(err, failure)
	}
	return entries, err
}

// checkGranted keeps a repair from undoing the removal of the root's entry,
// which is how an owner shuts the agent out.
func checkGranted(p *record.Project, owner people.User) error {
	root, err := OpenAs(owner, p.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if granted, err := acl.Granted(root, p.UID); granted || err != nil {
		return err
	}
	return fmt.Errorf("%s has no ACL entry for %s", p.Dir, p.Account())
}
