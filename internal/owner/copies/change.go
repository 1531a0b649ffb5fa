package copies

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/change"
	"agentuser/internal/model/review"
	"agentuser/internal/sys/safetext"
	"agentuser/internal/sys/tree"
)

// A Change is one file of the agent's that differs from the owner's, and waits.
type Change struct {
	// Conflict says why accepting it would undo something of the owner's.
	Conflict string
	// Unfit says why it cannot be shown, and so cannot be accepted.
	Unfit string
	// Staged says that git's index has the agent's version, so the owner's file looks edited.
	Staged bool
	// Notes are for the person who decides.
	Notes []string

	item     Item
	rel      string
	old, new file
}

func (p *pair) wait(rel string, old, now file) *Change {
	c := Change{item: p.Item, rel: rel, old: old, new: now}
	if staged := p.base.files[rel].Staged; staged != nil {
		c.Staged = *staged == now.sum
	}
	if strings.Contains(now.data, "\x00") {
		c.Unfit = "it is not text"
	}
	p.Waiting = append(p.Waiting, c)
	return &p.Waiting[len(p.Waiting)-1]
}

func (p *pair) refuse(rel string, why error) {
	if !slices.ContainsFunc(p.Waiting, func(c Change) bool { return c.rel == rel }) {
		p.wait(rel, file{}, file{}).Unfit = why.Error()
	}
}

// Path is relative to the project.
func (c Change) Path() string { return path.Join(c.item.Name, c.rel) }

// Size is about how many bytes it takes to describe.
func (c Change) Size() int { return len(c.old.data) + len(c.new.data) + len(c.Path()) + 1<<10 }

// Token stands for exactly this change, with the content of both sides.
func (c Change) Token() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", []string{c.Path(), c.old.sum, c.new.sum, c.Conflict, c.Unfit})))
}

// Describe returns the change for a person to read. Its patch leads to exactly what Write would write.
func (c Change) Describe() change.Change {
	sideOf := func(f file) (s change.Side) {
		if s = (change.Side{Kind: f.kind, Mode: 0o644, Size: int64(len(f.data))}); f.executable() {
			s.Mode = 0o755
		}
		return s
	}
	d := change.Change{
		Path: change.Path(c.Path()), Status: change.StatusOf(c.old.kind, c.new.kind),
		Old: sideOf(c.old), New: sideOf(c.new), Conflict: c.Conflict, LeftOut: c.Unfit,
	}
	if c.Unfit != "" {
		d.Status = change.Modified
		return d
	}
	review.Patch(&d, []byte(c.old.data), []byte(c.new.data))
	d.Patch = safetext.Block(d.Patch)
	return d
}

// Discard drops the agent's side of the changes. The next Sync copies the owner's again.
func (s *Store) Discard(changes []Change) error {
	return s.exclusively(func() error {
		for _, c := range changes {
			if err := s.discard(c); err != nil {
				return fmt.Errorf("discard the copy of %s: %w", safetext.Line(c.Path()), err)
			}
		}
		return nil
	})
}

// discard never removes what a sandbox has mounted, as that would go on showing.
func (s *Store) discard(c Change) error {
	b, err := s.loadBase(c.item)
	if err != nil {
		return err
	}
	// Without a base, the owner's file counts as new. The reverse order would pass a deletion on to it.
	agent := s.copyOf(c.item)
	if delete(b.files, c.rel); c.rel == "" {
		clear(b.files)
	}
	if c.item.Kind == File {
		b.files[""] = known{Sum: newFile(tree.File, "", 0o644).sum}
	}
	if err := b.save(); err != nil {
		return err
	}
	switch {
	case c.item.Kind == File:
		if err := agent.top.Chmod(agent.path, 0o644); err != nil {
			return err
		}
		emptied, err := openAt(agent.top, agent.path, unix.O_WRONLY|unix.O_TRUNC, 0)
		if err != nil {
			return err
		}
		return emptied.Close()
	case c.item.Kind == Config:
		return errors.Join(unix.Chmod(fmt.Sprintf("/proc/self/fd/%d", agent.top.FD()), 0o700),
			removeAll(agent.top, agent.path, 0), removeAll(agent.top, agent.path+".lock", 0))
	case c.rel == "":
		return empty(agent.top, agent.path, 0)
	}
	return agent.top.In(path.Join(agent.path, c.rel), func(dir *tree.Dir, name string) error {
		if dir == nil {
			return nil
		}
		return removeAll(dir, name, 0)
	})
}
