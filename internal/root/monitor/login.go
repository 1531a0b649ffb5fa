package monitor

// The requests that come through a door.

import (
	"cmp"
	"errors"
	"net"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/record"
	"agentuser/internal/root/draft"
	"agentuser/internal/sys/hint"
)

// inCredentials is the subject of a login. It also finds out who a TCP client is.
func (s *Server) inCredentials(c *call) (subject, error) {
	var cred control.Credentials
	err := c.decode(&cred)
	c.attempt = &journal.Entry{Kind: journal.Login, Action: "ssh", Project: cred.Project, Draft: cred.Draft, Detail: cred.BadName}
	if c.anonymous {
		c.attempt.Action, c.attempt.Items = "tcp", []string{cred.Fingerprint}
		err = cmp.Or(err, s.identify(c, cred.Fingerprint))
	}
	if err == nil && cred.Project == "" {
		err = errors.New("not a project's login")
	}
	return subject{project: cred.Project}, err
}

func (s *Server) login(c *call, cred control.Credentials) (uid uint32, err error) {
	if !c.anonymous {
		cred.Fingerprint = ""
	}
	err = s.tie(c, cred)
	s.logLogin(c, err)
	return c.user.UID, err
}

// identify makes the caller the holder of a key. We take the gateway's word that the key signed.
func (s *Server) identify(c *call, fingerprint string) error {
	if holder, ok := s.keys.Lookup(fingerprint); ok {
		if user, err := s.users.ByUID(c.ctx, holder.UID); err == nil && user.Name == holder.Name {
			c.user, c.human = user, user.Name
			return nil
		}
	}
	return hint.Errorf("nobody on this machine has registered that key").Next("Register it with: agentuser key add FILE")
}

func (s *Server) tie(c *call, cred control.Credentials) error {
	if cred.Draft != "" {
		if err := draft.CheckName(cred.Draft); err != nil {
			return err
		}
	}
	d := c.door
	// With the door locked, whoever takes access away after these checks will find it tied.
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.project != nil || d.closed {
		return errors.New("this connection has logged in already")
	}
	if err := cmp.Or(s.authorize(c), checkReady(c.project)); err != nil {
		return err
	}
	if d.uid == nobodyYet {
		t, err := s.quota.take(c.user.UID)
		if err != nil {
			return err
		}
		d.ticket.release()
		d.ticket = t
	}
	d.uid, d.fingerprint, d.project, d.draft = c.user.UID, cred.Fingerprint, c.project, cred.Draft
	return nil
}

// logLogin writes to the log of the project that was asked for, if there is one.
func (s *Server) logLogin(c *call, refusal error) {
	entry := *c.attempt
	entry.Human, entry.Verdict = c.human, journal.Allowed
	if refusal != nil {
		entry.Verdict, entry.Reason = journal.Refused, refusal.Error()
	}
	p, _ := record.Load(entry.Project)
	s.log(p, entry)
}

func (s *Server) socket(c *call, kind control.SocketKind) (control.None, error) {
	sp, err := s.doorSpace(c)
	if err != nil {
		return control.None{}, err
	}
	family, sockType := unix.AF_INET, unix.SOCK_STREAM
	if kind.IPv6 {
		family = unix.AF_INET6
	}
	if kind.UDP {
		sockType = unix.SOCK_DGRAM
	}
	socket, err := sp.net.Socket(family, sockType)
	if err == nil {
		c.files = append(c.files, socket)
	}
	return control.None{}, err
}

// doorSpace returns the space of the door's project or draft, which the door then holds.
func (s *Server) doorSpace(c *call) (*visit, error) {
	if err := checkReady(c.project); err != nil {
		return nil, err
	}
	p, d := c.project, c.door
	_, draft, _ := d.target()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, net.ErrClosed
	}
	if d.space != nil {
		return d.space, nil
	}
	sp, err := s.enterSpace(p, draft, c.human)
	if err != nil {
		return nil, err
	}
	if _, err := s.applyRules(sp.space); err != nil {
		s.leaveSpace(sp)
		return nil, err
	}
	d.space = sp
	s.log(p, journal.Entry{Kind: journal.Session, Action: "forward", Human: c.human, Draft: draft})
	return sp, nil
}
