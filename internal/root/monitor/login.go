package monitor

// The requests that come through a door.

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

// inCredentials is the subject of a login. It also finds out who a TCP client is.
func (s *Server) inCredentials(c *call) (subject, error) {
	var cred control.Credentials
	err := c.Decode(&cred)
	c.attempt = &journal.Entry{Kind: journal.Login, Action: "ssh", Project: cred.Project, Draft: cred.Draft, Detail: cred.BadName}
	if c.anonymous {
		c.attempt.Action, c.attempt.Items = "tcp", []string{safetext.Clip(cred.Fingerprint, 256)}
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
	if holder, ok := holderOf(fingerprint); ok {
		if user, err := s.users.Person(c.ctx, holder.Name, holder.UID); err == nil {
			c.user, c.human = user, user.Name
			_, err := job.CheckLogin.Run(c.ctx, child.Root(), job.Login{User: user, New: true}, child.Options{})
			return err
		}
	}
	return hint.Errorf("nobody on this machine has registered that key").Next("Register it with: agentuser key add FILE")
}

func (s *Server) tie(c *call, cred control.Credentials) error {
	if cred.Draft != "" {
		if err := record.CheckName(cred.Draft); err != nil {
			return err
		}
	}
	d := c.door
	// With the door locked, whoever removes the key after the check below will find it tied.
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.keeper != nil || d.closed {
		return errors.New("this connection has logged in already")
	}
	name := c.project.Name
	unlock, err := s.keepers.gate(c.ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	if err := cmp.Or(s.authorize(c), c.project.CheckReady()); err != nil {
		return err
	}
	if c.anonymous {
		t, err := s.quota.take(c.user.UID)
		if err != nil {
			return err
		}
		d.ticket.release()
		d.ticket = t
	}
	held := keeperapi.Door{ID: rand.Text(), Person: c.user.UID, Fingerprint: cred.Fingerprint, Draft: cred.Draft}
	return s.withKeeper(c.project, func(k *followed) error {
		ctx, cancel := context.WithTimeoutCause(s.background, keeperapi.Patience, keeperapi.Silent(name))
		defer cancel()
		_, err := keeperapi.Hold.Call(ctx, keeperapi.Client(name, d.conn), held)
		if err == nil {
			k.people.Store(c.user.UID, c.user)
			d.Door, d.keeper = held, k
			d.anonymous.Store(false)
		}
		return err
	})
}

// logLogin writes to the log of the project that was asked for, if there is one.
func (s *Server) logLogin(c *call, refusal error) {
	entry := *c.attempt
	entry.Human, entry.Verdict = c.human, journal.Allowed
	if refusal != nil {
		entry.Verdict, entry.Reason = journal.Refused, refusal.Error()
	}
	// These are a stranger's words, and all logins wait while the log writer reads them.
	for _, text := range []*string{&entry.Project, &entry.Draft, &entry.Detail, &entry.Reason} {
		*text = safetext.Clip(*text, 1024)
	}
	p, _ := store.Load(entry.Project)
	s.log(p, entry)
}
