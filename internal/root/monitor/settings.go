package monitor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

// The policy, the secrets and the configuration. Root reads and writes their
// files, and a helper makes sense of them.

// maxRemembered bounds a memo.
const maxRemembered = 256

// memo remembers a job's results by their input, which keeps a process off the
// path of a login. The zero value is ready.
type memo[In, Out any] struct {
	mu      sync.Mutex
	results map[[sha256.Size]byte]Out
}

func (m *memo[In, Out]) get(in In, work func() (Out, error)) (Out, error) {
	encoded, _ := json.Marshal(in) // it is about to cross as JSON, where a failure shows
	key := sha256.Sum256(encoded)
	m.mu.Lock()
	out, known := m.results[key]
	m.mu.Unlock()
	if known {
		return out, nil
	}
	out, err := work()
	if err != nil {
		return out, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.results == nil || len(m.results) >= maxRemembered {
		m.results = map[[sha256.Size]byte]Out{}
	}
	m.results[key] = out
	return out, nil
}

// help has a helper do a job.
func help[In, Out any](ctx context.Context, s *Server, work child.Job[In, Out], in In) (out Out, err error) {
	helper, err := s.account(layout.HelperUser)
	if err != nil {
		return out, err
	}
	return work.Run(ctx, helper, in, child.Options{})
}

func (s *Server) config() (job.Config, error) {
	text, err := store.Config()
	if err != nil {
		return job.Config{}, err
	}
	return s.configs.get(text, func() (job.Config, error) { return help(s.background, s, job.ReadConfig, text) })
}

func (s *Server) stored(p *record.Project) (job.Stored, error) {
	stored, err := store.Settings(p)
	owner, ownerErr := s.ownerOf(p)
	stored.Home, stored.NoOwner = owner.Home, hint.Pack(ownerErr)
	return stored, err
}

// plan returns what the project's sessions get now. The caller holds its gate.
func (s *Server) plan(p *record.Project) (job.Plan, error) {
	stored, err := s.stored(p)
	if err != nil {
		return job.Plan{}, err
	}
	return s.plans.get(stored, func() (job.Plan, error) {
		plan, err := help(s.background, s, job.MakePlan, stored)
		if err == nil && plan.Trust != nil {
			err = store.Publish(p.Name, plan.Trust)
		}
		plan.Trust = nil
		return plan, err
	})
}

func (s *Server) askEditor(c *call, op string, args json.RawMessage) (job.SettingsAnswer, error) {
	defer c.ticket.beginHelper()()
	stored, err := s.stored(c.project)
	if err != nil {
		return job.SettingsAnswer{}, err
	}
	return help(c.ctx, s, job.Settings, job.SettingsRequest{
		Stored: stored, Op: op, Args: args, Manage: c.project.ManagedBy(c.user), Running: hasSessions(c.project.Name),
	})
}

func (s *Server) readSettings(c *call) (any, error) {
	answer, err := s.askEditor(c, c.Op, c.Args)
	return answer.Result, err
}

func (s *Server) changePolicy(c *call) (any, error) {
	return s.changeSettings(c, c.Op, c.Args, journal.Policy, layout.Policy(c.project.Name))
}

func (s *Server) changeSecrets(c *call) (any, error) {
	return s.changeSettings(c, c.Op, c.Args, journal.Secret, layout.Secrets(c.project.Name))
}

// changeSettings saves what the helper makes of one file, logs that, and puts it in force.
func (s *Server) changeSettings(c *call, op string, args json.RawMessage, kind journal.Kind, path string) (result any, err error) {
	err = s.change(c, func() error {
		answer, err := s.askEditor(c, op, args)
		if result = answer.Result; err != nil {
			return err
		}
		if answer.File != nil {
			if err := store.Write(path, answer.File); err != nil {
				return err
			}
			s.log(c.project, journal.Entry{Kind: kind, Action: answer.Action, Human: c.human, Items: answer.Items})
		}
		// Even without a change: a localhost port that was busy may be free by now.
		if err := s.refresh(c.project.Name); err != nil {
			return hint.Errorf("the %s is saved, but running sessions do not have all of it: %w", kind, err).Next("%s", cmp.Or(hint.Of(err), "New sessions will."))
		}
		return nil
	})
	return result, err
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
func (s *Server) followPolicies(edits *os.File) {
	defer context.AfterFunc(s.background, func() { _ = edits.Close() })()
	for events := make([]byte, 16<<10); ; {
		if _, err := edits.Read(events); err != nil {
			return
		}
		for _, k := range s.keepers.list() {
			if k.refreshing.Swap(true) {
				continue // that one has yet to read the files
			}
			go func() { // a keeper that hangs must not hold up the others
				if err := s.refresh(k.project); err != nil {
					slog.Warn("running sessions are not up to date", "project", k.project, "error", err)
				}
			}()
		}
	}
}
