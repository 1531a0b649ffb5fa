package monitor

import (
	"cmp"
	"errors"

	"agentuser/internal/model/control"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
)

// audience is who may make a request. Root is in every one.
type audience int

const (
	root        audience = iota
	owner                // of the project
	members              // its owner, and those it is shared with
	selfService          // the group that the admin lets provision their own folders
	anyone               // the answer holds only what is the caller's own
)

// authorize is the one check of who may make a request. It sets c.project to
// today's record. Call it again after waiting for a lock.
func (s *Server) authorize(c *call) error {
	switch c.row.who {
	case anyone:
		return nil
	case root:
		if c.anonymous || c.user.UID != 0 {
			return errors.New("only root may do that")
		}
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
	case !s.admits(c, p):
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

// admits reports whether the caller is sure to be a member.
func (s *Server) admits(c *call, p *record.Project) bool {
	member, _ := store.HasMember(c.ctx, &s.users, p, c.user)
	return member
}

func (s *Server) mayProvision(c *call, _ control.None) (bool, error) {
	done, err := c.ticket.beginChild(c.ctx, brief)
	if err != nil {
		return false, err
	}
	defer done()
	config, err := s.config()
	if err != nil {
		return false, err
	}
	return people.InGroup(c.ctx, c.user, config.SelfServiceGroup)
}
