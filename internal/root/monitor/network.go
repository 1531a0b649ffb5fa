package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/netrule"
	"agentuser/internal/model/record"
	"agentuser/internal/root/link"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safetext"
)

// rules is a project's plan, with its owner.
type rules struct {
	job.Plan
	owner people.User
}

func (s *Server) rulesOf(p *record.Project) (r rules, err error) {
	if r.Plan, err = s.plan(p); err == nil {
		r.owner, err = s.ownerOf(p)
	}
	return r, err
}

func (s *Server) hasSessions(p *record.Project) bool { return len(s.sessions.of(p.Name)) > 0 }

// applyRules reads the project's rules and secrets anew, and returns when they
// are in force in the space. warning names a part that is not.
func (s *Server) applyRules(sp *space) (warning, err error) {
	sp.rulesMu.Lock()
	defer sp.rulesMu.Unlock()
	if sp.closed {
		return nil, net.ErrClosed
	}
	rules, err := s.rulesOf(sp.project)
	if err != nil {
		return nil, err
	}
	if sp.attached {
		s.applyLimits(sp.project, rules.Limits)
	}
	var config link.Config
	if err := json.Unmarshal(rules.Network.Rules, &config); err != nil {
		return nil, err
	}
	if sp.attached {
		err = s.filter.Update(sp.id, config)
	} else {
		err = s.filter.Attach(sp.id, sp.project.Name, sp.net, config)
	}
	if errors.Is(err, link.ErrPortBusy) {
		warning, err = err, nil
	}
	sp.attached = sp.attached || err == nil
	return warning, err
}

// refresh puts a project's changed rules or secrets in force in all its spaces.
func (s *Server) refresh(project string) error {
	var failures []error
	for _, sp := range s.spaces.of(project) {
		failures = append(failures, s.refreshSpace(sp))
	}
	return errors.Join(failures...)
}

func (s *Server) refreshSpace(sp *space) error {
	if sp.opened.Do(func() { sp.err = sp.open() }); sp.err != nil {
		return nil // it is about to close
	}
	warning, err := s.applyRules(sp)
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return errors.Join(warning, err)
}

// watchPolicies returns a file that becomes readable when a policy or the
// configuration has been saved.
func watchPolicies() (*os.File, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("inotify_init", err)
	}
	edits := os.NewFile(uintptr(fd), "inotify")
	for _, dir := range []string{layout.EtcDir, layout.PoliciesDir} {
		if _, err := unix.InotifyAddWatch(fd, dir, unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO|unix.IN_DELETE); err != nil {
			return nil, errors.Join(fmt.Errorf("watch %s: %w", dir, err), edits.Close())
		}
	}
	return edits, nil
}

// followPolicies applies an admin's edits to running sessions. While a file is
// invalid, they keep the last valid rules and no new session starts.
func (s *Server) followPolicies(ctx context.Context, edits *os.File) {
	defer context.AfterFunc(ctx, func() { _ = edits.Close() })()
	for events := make([]byte, 16<<10); ; {
		if _, err := edits.Read(events); err != nil {
			return
		}
		for _, sp := range s.spaces.of("") {
			if err := s.refreshSpace(sp); err != nil {
				slog.Warn("network rules are not up to date", "project", sp.project.Name, "error", err)
			}
		}
	}
}

// decided logs one of the filter's decisions.
func (s *Server) decided(d link.Decision) {
	sp, visits := s.spaces.find(d.Space)
	if sp == nil {
		return
	}
	entry := journal.Entry{
		Kind: journal.Network, Action: "connect", Human: humans(visits), Draft: sp.draft,
		Verdict: journal.Allowed, Reason: string(d.Reason), Host: d.Host, Port: d.Port, Detail: d.Detail,
	}
	if d.Request {
		entry.Action = "request"
	}
	if d.Address.IsValid() {
		entry.Address = d.Address.String()
	}
	if !d.Allowed() {
		entry.Verdict = journal.Refused
		if remedy := d.Remedy(sp.project.Name); remedy != "" {
			entry.Items = []string{remedy}
		}
	}
	for _, v := range visits {
		v.refusals.note(d)
	}
	s.log(sp.project, entry)
}

// maxRefusals bounds the hosts that a session's summary names.
const maxRefusals = 10

// refusals collects what was refused during one visit. The zero value is ready.
type refusals struct {
	mu   sync.Mutex
	list []link.Decision
	more bool
}

func (r *refusals) note(d link.Decision) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.list, func(other link.Decision) bool { return other.Dest == d.Dest })
	switch {
	case d.Allowed() && i >= 0 && d.Reason != netrule.Approved && (r.list[i].Grant != netrule.Rule{} || r.list[i].Reason == netrule.Unreachable):
		r.list = slices.Delete(r.list, i, i+1) // it has been allowed, or has worked, since
	case d.Allowed() || i >= 0:
	case len(r.list) < maxRefusals:
		r.list = append(r.list, d)
	default:
		r.more = true
	}
}

// summary returns lines that say what was refused, and what would permit it.
func (r *refusals) summary(project string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var lines []string
	for _, d := range r.list {
		line := fmt.Sprintf("refused %s: %s", d.Dest, d.Reason.Explain())
		if d.Reason == netrule.Unreachable {
			line = fmt.Sprintf("could not reach %s: %s", d.Dest, safetext.Line(d.Detail))
		}
		if remedy := d.Remedy(project); remedy != "" {
			line += ". Permit it with: " + remedy
		}
		lines = append(lines, line)
	}
	if r.more {
		lines = append(lines, "more were refused. See them with: agentuser log "+project)
	}
	return lines
}
