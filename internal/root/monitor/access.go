package monitor

import (
	"context"
	"errors"
	"slices"

	"agentuser/internal/model/record"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
)

// belongs reports whether user is a member: one who owns, or is shared with.
func belongs(user people.User, p *record.Project) bool {
	return p.ManagedBy(user) ||
		slices.Contains(p.Users, record.Member{Name: user.Name, ID: user.UID}) ||
		slices.ContainsFunc(p.Groups, func(g record.Member) bool { return slices.Contains(user.Groups, g.ID) })
}

// member returns today's record of the project, if the caller is a member.
func (s *Server) member(c *call, project string) (*record.Project, error) {
	p, err := record.Load(project)
	if err != nil {
		return nil, err
	}
	if !belongs(c.user, p) {
		return nil, hint.Errorf("%s is not a member of the project %s", c.user.Name, p.Name).
			Next("Its owner can let you in with: agentuser share %s %s", p.Name, c.user.Name)
	}
	return p, nil
}

// owned returns today's record of the project, if the caller is its owner or root.
func (s *Server) owned(c *call, project string) (*record.Project, error) {
	p, err := s.member(c, project)
	if err != nil {
		return nil, err
	}
	if !p.ManagedBy(c.user) {
		return nil, hint.Errorf("only the owner of %s may do that", p.Name).Next("Ask %s, or an administrator.", p.Owner)
	}
	return p, nil
}

// enterable is member for a project that must be ready for sessions.
func (s *Server) enterable(c *call, project string) (*record.Project, error) {
	p, err := s.member(c, project)
	if err != nil {
		return nil, err
	}
	return p, checkReady(p)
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

// change runs f on the caller's own project, which nobody else changes or removes meanwhile.
func (s *Server) change(c *call, project string, f func(*record.Project) error) error {
	if _, err := s.owned(c, project); err != nil { // strangers get no lock
		return err
	}
	unlock, err := record.Lock(project)
	if err != nil {
		return err
	}
	defer unlock()
	p, err := s.owned(c, project)
	if err != nil {
		return err
	}
	if err := checkReady(p); err != nil {
		return err
	}
	return f(p)
}

// ownerOf returns the project's owner, with today's groups.
func (s *Server) ownerOf(ctx context.Context, p *record.Project) (people.User, error) {
	owner, err := s.users.ByUID(ctx, p.OwnerUID)
	if errors.Is(err, people.ErrUnknown) || err == nil && owner.Name != p.Owner {
		return owner, hint.Errorf("the owner of %s, %s, no longer has that account on this machine", p.Name, p.Owner).
			Next("Remove the project with: sudo agentuser deprovision %s", p.Name)
	}
	return owner, err
}

// visibleTo returns a test of whether the caller is a member of a project now.
// It reads each record once, so use it for one answer only.
func (s *Server) visibleTo(c *call) func(project string) bool {
	seen := map[string]bool{}
	return func(project string) bool {
		visible, ok := seen[project]
		if !ok {
			_, err := s.member(c, project)
			visible = err == nil
			seen[project] = visible
		}
		return visible
	}
}
