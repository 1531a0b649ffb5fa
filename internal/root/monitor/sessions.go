package monitor

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/hint"
	"agentuser/internal/worker/diskwatch"
)

const (
	// maxUnseen is how many of a person's sessions that ended while detached
	// are kept, so that `attach` can still show their last output and status.
	maxUnseen = 16
	// stopTime bounds the wait for processes that the kernel cannot kill yet.
	stopTime = 15 * time.Second
	// farewell is how long an SSH client has to collect its status before it is dropped.
	farewell = 200 * time.Millisecond
)

// sessions lists the sessions, oldest first. The zero value is ready.
type sessions struct {
	mu      sync.Mutex
	live    []*session
	closing []*session // settled, and not yet released
	unseen  []*session
	closed  bool
}

func (all *sessions) add(sess *session) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.closed {
		return errors.New("the service is stopping")
	}
	if len(only(all.live, func(other *session) bool { return other.user.UID == sess.user.UID })) >= maxSessions {
		return hint.Errorf("you have %d sessions, which is the limit", maxSessions).Next("See them with: agentuser ps")
	}
	id := make([]byte, 5)
	_, _ = rand.Read(id) // never fails
	sess.id = hex.EncodeToString(id)
	all.live = append(all.live, sess)
	return nil
}

func only(list []*session, keep func(*session) bool) []*session {
	return slices.DeleteFunc(slices.Clone(list), func(sess *session) bool { return !keep(sess) })
}

func without(list []*session, sess *session) []*session {
	return slices.DeleteFunc(list, func(other *session) bool { return other == sess })
}

// remove takes a session off the list, and reports whether it was the last one
// that worked on its project's real files.
func (all *sessions) remove(sess *session) (last bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.live, all.closing = without(all.live, sess), append(all.closing, sess)
	if sess.Detachable && sess.console != nil {
		all.unseen = append(all.unseen, sess)
		if own := only(all.unseen, func(other *session) bool { return other.user.UID == sess.user.UID }); len(own) > maxUnseen {
			all.unseen = without(all.unseen, own[0])
		}
	}
	return sess.Draft == "" && !slices.ContainsFunc(all.live, func(other *session) bool {
		return other.project.UID == sess.project.UID && other.Draft == ""
	})
}

func (all *sessions) released(sess *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.closing = without(all.closing, sess)
}

// forget drops a session whose end a client has seen.
func (all *sessions) forget(sess *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.unseen = without(all.unseen, sess)
}

// find returns the live or unseen session with the id, or nil.
func (all *sessions) find(id string) *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, sess := range slices.Concat(all.live, all.unseen) {
		if sess.id == id {
			return sess
		}
	}
	return nil
}

// of returns the sessions that still hold anything of a project, or of any if it is empty.
func (all *sessions) of(project string) []*session {
	all.mu.Lock()
	defer all.mu.Unlock()
	return only(slices.Concat(all.live, all.closing), func(sess *session) bool { return project == "" || sess.project.Name == project })
}

// close refuses new sessions from now on, and returns the present ones.
func (all *sessions) close() []*session {
	all.mu.Lock()
	all.closed = true
	all.mu.Unlock()
	return all.of("")
}

func (sess *session) currentState() control.SessionState {
	sess.mu.Lock()
	defer sess.mu.Unlock()
	return sess.state
}

func (s *Server) ps(c *call, _ control.None) ([]control.SessionInfo, error) {
	return s.listSessions(c, ""), nil
}

func (s *Server) listSessions(c *call, project string) []control.SessionInfo {
	list, visible := []control.SessionInfo{}, visibleTo(c)
	usage := map[string]*control.Usage{}
	for _, sess := range s.sessions.of(project) {
		name, state := sess.project.Name, sess.currentState()
		if state == "" || !visible(name) {
			continue
		}
		if _, known := usage[name]; !known {
			usage[name] = nil
			if u, ok := s.cgroups.Usage(name); ok {
				usage[name] = &control.Usage{Memory: u.Memory, CPUSeconds: u.CPU.Seconds(), Processes: u.Processes}
			}
		}
		list = append(list, control.SessionInfo{
			ID: sess.id, Project: name, Draft: sess.Draft, Human: sess.human, Command: sess.command,
			State: state, Started: sess.started, Usage: usage[name],
		})
	}
	return list
}

func (s *Server) stop(c *call, target string) ([]string, error) {
	p := c.project
	var one *session
	if target != p.Name {
		if one = s.sessions.find(target); one == nil {
			return nil, noSuchSession(target)
		}
	}
	ending := only(s.sessions.of(p.Name), func(sess *session) bool { return one == nil || sess == one })
	ids := []string{}
	for _, sess := range ending {
		if sess.currentState() != "" {
			ids = append(ids, sess.id)
			s.log(p, journal.Entry{Kind: journal.Session, Action: "stop", Human: c.human, Session: sess.id, Draft: sess.Draft})
		}
	}
	gone := s.endSessions(ending, "stopped by "+c.human)
	if one == nil {
		s.dropClients(s.findDoors(func(d *door) bool { return d.project != nil && d.project.Name == p.Name }))
	}
	if p.State == record.Deprovisioning {
		s.disks.Forget(p.Name)
	}
	if !gone {
		return nil, hint.Errorf("some processes of %s have not ended yet", p.Name).Next("They may be waiting for a disk or a file server. Try again.")
	}
	return ids, nil
}

// endSessions stops sessions, and reports whether they were gone in time.
func (s *Server) endSessions(list []*session, why string) bool { return endWithin(list, why, grace) }

func endWithin(list []*session, why string, wait time.Duration) bool {
	for _, sess := range list {
		sess.stop(why, wait)
	}
	timeout := time.After(stopTime)
	for _, sess := range list {
		select {
		case <-sess.dead:
		case <-timeout:
			return false
		}
	}
	return true
}

// dropClients closes doors, once the clients whose sessions have just ended
// have had a moment to hear why.
func (s *Server) dropClients(doors []*door) {
	if len(doors) > 0 {
		time.Sleep(farewell)
	}
	for _, d := range doors {
		s.closeDoor(d)
	}
}

// applyLimits changes the limits of a project's running sessions.
func (s *Server) applyLimits(p *record.Project, limits control.Limits) {
	s.disks.SetLimit(p.Name, limits.Disk)
	if err := s.cgroups.Update(p.Name, cgroupLimits(limits)); err != nil {
		slog.Warn("running sessions keep their old limits", "project", p.Name, "error", err)
	}
}

// diskFull kills a project's sessions without grace, as they may be writing fast.
func (s *Server) diskFull(breach diskwatch.Breach) {
	list := s.sessions.of(breach.Project)
	for _, sess := range list {
		s.logSession(sess, journal.Entry{Kind: journal.Limit, Action: "disk", Reason: string(breach.Cause), Detail: breach.String()})
	}
	endWithin(list, breach.String(), 0)
}
