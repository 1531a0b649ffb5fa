package monitor

import (
	"cmp"
	"errors"
	"slices"

	"agentuser/internal/model/control"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
)

// audience is who may make a request. Root is in every one.
type audience int

const (
	owner       audience = iota // of the project
	members                     // its owner, and those it is shared with
	selfService                 // the group that the admin lets provision their own folders
	anyone                      // the answer holds only what is the caller's own
)

// authorize is the one check of who may make a request. It sets c.project to
// today's record. Call it again after waiting for a lock.
func (s *Server) authorize(c *call) error {
	switch c.row.who {
	case anyone:
		return nil
	case selfService:
		if may, err := s.mayProvision(c, control.None{}); may || err != nil || c.user.UID == 0 {
			return err
		}
		return hint.Errorf("%s may not provision or deprovision projects without root", c.user.Name).Next("Run the command with sudo.")
	}
	about, err := c.row.about(c)
	if err != nil || about.all {
		return err
	}
	p, err := store.Load(about.project)
	switch {
	case err != nil:
	case !belongs(c.user, p):
		err = hint.Errorf("%s is not a member of the project %s", c.user.Name, p.Name).
			Next("Its owner can let you in with: agentuser share %s %s", p.Name, c.user.Name)
	case about.uid != 0 && about.uid != p.UID:
		err = hint.Errorf("%s has been removed and made anew", p.Name).Next("Connect again.")
	case c.row.who == owner && !p.ManagedBy(c.user):
		return hint.Errorf("only the owner of %s may do that", p.Name).Next("Ask %s, or an administrator.", p.Owner)
	default:
		c.project = p
		return nil
	}
	return cmp.Or(about.unknown, err)
}

// belongs reports whether user is a member: one who owns, or is shared with.
func belongs(user people.User, p *record.Project) bool {
	return p.ManagedBy(user) ||
		slices.Contains(p.Users, record.Member{Name: user.Name, ID: user.UID}) ||
		slices.ContainsFunc(p.Groups, func(g record.Member) bool { return slices.Contains(user.Groups, g.ID) })
}

func checkReady(p *record.Project) error {
	switch p.State {
	case record.Ready:
		return nil
	case record.Deprovisioning:
		return hint.Errorf("%s is being removed", p.Name).Next("If that was interrupted, finish it with: sudo agentuser deprovision %s", p.Name)
	default:
		return hint.Errorf("%s is not fully provisioned", p.Name).Next("If that was interrupted, finish it with: sudo agentuser provision %s", p.Name)
	}
}

// ownerOf returns the project's owner, with today's groups.
func (s *Server) ownerOf(p *record.Project) (people.User, error) {
	owner, err := s.users.ByUID(s.background, p.OwnerUID)
	if errors.Is(err, people.ErrUnknown) || err == nil && owner.Name != p.Owner {
		return owner, hint.Errorf("the owner of %s, %s, no longer has that account on this machine", p.Name, p.Owner).
			Next("Remove the project with: sudo agentuser deprovision %s", p.Name)
	}
	return owner, err
}

// change runs f while nobody else changes or removes the caller's project.
func (s *Server) change(c *call, f func() error) error {
	unlock, err := store.Lock(c.project.Name)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.authorize(c); err != nil {
		return err
	}
	if err := checkReady(c.project); err != nil {
		return err
	}
	return f()
}

// visibleTo returns a test of whether the caller is a member of a project now.
// It reads each record once, so use it for one answer only.
func visibleTo(c *call) func(project string) bool {
	seen := map[string]bool{}
	return func(project string) bool {
		visible, ok := seen[project]
		if !ok {
			p, err := store.Load(project)
			visible = err == nil && belongs(c.user, p)
			seen[project] = visible
		}
		return visible
	}
}
