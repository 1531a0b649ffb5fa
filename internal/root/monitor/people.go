package monitor

import (
	"errors"
	"log/slog"
	"time"

	"agentuser/internal/model/job"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/people"
)

// keyCheckTime is how often logins with a key are checked again while the local account files stay the same.
const keyCheckTime = time.Minute

// followPeople ends what somebody has open once they may no longer have it.
func (s *Server) followPeople() {
	var stamp people.Stamp
	for checked := time.Now(); ; {
		select {
		case <-s.background.Done():
			return
		case <-time.After(job.MembershipCheck):
		}
		for _, k := range s.keepers.list() {
			if s.hasOutsider(k) {
				go s.expel(k)
			}
		}
		if now := people.StampFiles(); now != stamp || time.Since(checked) > keyCheckTime {
			stamp, checked = now, time.Now()
			go s.shutClosedAccounts() // it waits for logins that are under way
		}
	}
}

// hasOutsider also forgets them.
func (s *Server) hasOutsider(k *followed) (found bool) {
	p, err := store.Load(k.project)
	if err != nil {
		return false
	}
	for uid, user := range k.people.Range {
		if member, err := store.HasMember(s.background, &s.users, p, user.(people.User)); !member && err == nil {
			k.people.Delete(uid)
			found = true
		}
	}
	return found
}

// expel has the sessions of outsiders ended, and notes who stays. After a failure, the next round tries again.
func (s *Server) expel(k *followed) {
	staying, err := job.Expel.Run(s.background, child.Root(), k.project, child.Options{})
	if err != nil {
		slog.Warn("sessions of former members may go on", "project", k.project, "error", err)
		staying = []people.User{{UID: nobodyYet}}
	}
	for _, user := range staying {
		k.people.LoadOrStore(user.UID, user)
	}
}

func (s *Server) shutClosedAccounts() {
	closed := map[uint32]bool{}
	s.shutDoors(func(d *door) bool {
		if d.Fingerprint != "" {
			closed[d.Person] = false
		}
		return false
	})
	for uid := range closed {
		if user, err := s.users.ByUID(s.background, uid); err == nil { // else they are no member
			_, err = job.CheckLogin.Run(s.background, child.Root(), job.Login{User: user}, child.Options{})
			closed[uid] = errors.Is(err, job.ErrClosedAccount)
		}
	}
	s.shutDoors(func(d *door) bool { return d.Fingerprint != "" && closed[d.Person] })
}
