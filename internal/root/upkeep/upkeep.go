// Package upkeep has the ACLs of a project with `acl` ownership kept in order around its sessions.
package upkeep

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"agentuser/internal/model/job"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
)

const (
	// smallTree is the most entries whose walk a session waits for.
	smallTree = 5000
	// patience bounds that wait for a tree that has grown since its last walk.
	patience = 2 * time.Second
)

// Queue holds the passes over one project's trees. They run one at a time, and
// sessions that start together share one. Large trees are walked in the
// background, so a session's start does not grow with its tree.
//
// The zero value is ready for use, by any number of goroutines.
type Queue struct {
	mu       sync.Mutex
	projects map[uint32]*upkeep // by the agent's uid
}

type upkeep struct {
	running, next *pass
	entries       int64 // the size of the trees when they were last walked
}

type pass struct {
	job.UpkeepPass

	cancel context.CancelFunc // set when it starts
	done   chan struct{}
	err    error // set before done closes
}

// Prepare is called when a session starts, with the real paths of the policy's
// `write` list. In `acl` ownership it repairs the project's ACLs and grants
// those paths. In either ownership it revokes paths that are no longer wanted.
// It never brings back a missing entry on the project's root.
func (q *Queue) Prepare(ctx context.Context, p *record.Project, owner people.User, write []string) error {
	wanted := wantedPaths(p, write)
	changed := !slices.Equal(wanted, p.Granted)
	if p.Ownership != record.ACL && !changed {
		return nil
	}
	c, small := q.enqueue(p, job.UpkeepPass{Owner: owner, Repair: true, Write: wanted})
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
func (q *Queue) HandBack(ctx context.Context, p *record.Project, owner people.User) {
	if p.Ownership == record.ACL {
		c, small := q.enqueue(p, job.UpkeepPass{Owner: owner, HandBack: true})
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

func (c *pass) waitBriefly(ctx context.Context, small bool) {
	if small {
		select {
		case <-c.done:
		case <-time.After(patience):
		case <-ctx.Done():
		}
	}
}

// enqueue returns the pass that will do what is wished. At most one waits:
// later wishes are folded into it.
func (q *Queue) enqueue(p *record.Project, wish job.UpkeepPass) (queued *pass, small bool) {
	wish.Project, wish.UID = p.Name, p.UID
	c := &pass{UpkeepPass: wish, done: make(chan struct{})}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.projects == nil {
		q.projects = map[uint32]*upkeep{}
	}
	u := q.projects[p.UID]
	if u == nil {
		u = &upkeep{entries: p.Entries}
		q.projects[p.UID] = u
	}
	// A session that starts makes a hand-back pointless: its end brings another.
	if u.running != nil && !u.running.Repair && c.Repair {
		u.running.cancel()
	}
	if u.next != nil {
		if u.next.HandBack = c.HandBack; c.Repair {
			u.next.Repair, u.next.Write = true, c.Write
		}
		return u.next, u.entries <= smallTree
	}
	if u.next = c; u.running == nil {
		q.startNext(p, u)
	}
	return c, u.entries <= smallTree
}

// startNext is called with q.mu held.
func (q *Queue) startNext(p *record.Project, u *upkeep) {
	c := u.next
	if u.running, u.next = c, nil; c == nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	c.cancel = cancel
	go func() {
		defer cancel()
		entries, err := job.Upkeep.Run(ctx, child.Root(), c.UpkeepPass, child.Options{})
		if err != nil && ctx.Err() == nil {
			slog.Warn("upkeep of ACLs failed", "project", p.Name, "error", err)
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		if c.err = err; err == nil {
			u.entries = entries
		}
		close(c.done)
		q.startNext(p, u)
	}()
}
