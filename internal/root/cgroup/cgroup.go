// Package cgroup limits each project's memory, CPU time and processes, with
// cgroup v2 or v1, whichever has the controller.
//
//	m := cgroup.Open()
//	lease, err := m.Join("myproj", cgroup.Limits{Memory: 8 << 30})
//	defer lease.Leave()
//	err = osthread.Run(func() error { return lease.Start(cmd) })
//
// Groups are made only in a folder "agentuser" beneath the service's own group.
// A limit that the machine cannot enforce stops no session: it is a Gap.
package cgroup

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/hint"
)

// Manager owns the projects' groups. It is safe for concurrent use.
type Manager struct {
	trees []tree

	mu     sync.Mutex
	groups map[string]*group
}

type group struct {
	limits Limits
	leases int
}

// Open takes charge of the service's cgroups, and removes those that a crash
// left. On v2 it moves the service to a leaf, so call it before starting any child.
func Open() *Manager {
	trees, err := treesOf("self")
	if err != nil {
		slog.Warn("cannot find the service's cgroups", "error", err)
	}
	m := &Manager{groups: map[string]*group{}}
	missing := gaps(trees, func(t tree) error {
		err := t.prepare()
		if err == nil {
			m.trees = append(m.trees, t)
		}
		return err
	})
	for _, gap := range missing {
		slog.Warn("a limit is not enforced", "gap", gap.String())
	}
	return m
}

// Close removes what Open made. Call it after the last child has ended.
func (m *Manager) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	var errs []error
	for _, t := range m.trees {
		errs = append(errs, t.restore())
	}
	return errors.Join(errs...)
}

// Lease is one session's share of its project's group.
type Lease struct {
	manager *Manager
	project string
	group   *group
	before  events
	leave   sync.Once
}

// Join makes the project's group if it has none, and gives it these limits.
func (m *Manager) Join(project string, limits Limits) (*Lease, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	g, fresh := m.groups[project], false
	if g == nil {
		var err error
		if fresh, err = m.create(project, limits); err != nil {
			m.remove(project)
			return nil, fmt.Errorf("set the limits of %s: %w", project, err)
		}
		g = &group{limits: limits}
		m.groups[project] = g
	} else if err := m.update(project, g, limits); err != nil {
		return nil, err
	}
	g.leases++
	lease := &Lease{manager: m, project: project, group: g}
	if !fresh {
		lease.before = m.events(project)
	}
	return lease, nil
}

// create reports whether the group is new in every tree, not left over.
func (m *Manager) create(project string, limits Limits) (fresh bool, err error) {
	fresh = true
	for _, t := range m.trees {
		created, err := makeGroup(t.group(project))
		if err != nil {
			return false, err
		}
		var old Limits
		if !created {
			fresh, old = false, unknown()
		}
		if err := t.apply(t.group(project), old, limits); err != nil {
			return false, err
		}
	}
	return fresh, nil
}

// unknown differs from all real limits, so that each of them is written.
func unknown() Limits { return Limits{Memory: -1, CPUs: -1, Processes: -1} }

// Update changes the limits of a project, if it has sessions.
func (m *Manager) Update(project string, limits Limits) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if g := m.groups[project]; g != nil {
		return m.update(project, g, limits)
	}
	return nil
}

func (m *Manager) update(project string, g *group, limits Limits) error {
	for i, t := range m.trees {
		if err := t.apply(t.group(project), g.limits, limits); err != nil {
			for _, done := range m.trees[:i+1] {
				_ = done.apply(done.group(project), limits, g.limits)
			}
			return fmt.Errorf("change the limits of %s: %w", project, err)
		}
	}
	g.limits = limits
	return nil
}

// Usage returns what a project uses, or false if it has no session or the
// machine does not count.
func (m *Manager) Usage(project string) (Usage, bool) {
	m.mu.Lock()
	running := m.groups[project] != nil
	m.mu.Unlock()
	var u Usage
	if !running {
		return u, false
	}
	for _, t := range m.trees {
		t.addUsage(t.group(project), &u)
	}
	return u, len(m.trees) > 0
}

func (m *Manager) events(project string) (e events) {
	for _, t := range m.trees {
		t.addEvents(t.group(project), &e)
	}
	return e
}

// Start starts cmd in the project's group, so that it never runs outside.
//
// The caller's goroutine must be locked to a throwaway thread that is not the
// main one (see osthread.Run). On v1 that thread enters the group, forks and
// leaves again: moving a process afterwards would wait for an RCU period.
func (l *Lease) Start(cmd *exec.Cmd) error {
	if unix.Gettid() == unix.Getpid() {
		return errors.New("the main thread cannot start a session: the service's memory would count as the project's")
	}
	for _, t := range l.manager.trees {
		if t.v2 {
			dir, err := os.Open(t.group(l.project))
			if err != nil {
				return err
			}
			defer dir.Close()
			if cmd.SysProcAttr == nil {
				cmd.SysProcAttr = &syscall.SysProcAttr{}
			}
			cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(dir.Fd())
			continue
		}
		if err := set(t.group(l.project), "tasks", "0"); err != nil {
			return err
		}
		defer func() {
			if err := set(t.own, "tasks", "0"); err != nil {
				slog.Error("a thread stays in a project's cgroup until it ends", "error", err)
			}
		}()
	}
	err := cmd.Start()
	if errors.Is(err, unix.EAGAIN) {
		return hint.Errorf("%s is at its limit of processes", l.project).Next("End them with: agentuser stop %s", l.project)
	}
	return err
}

// Hits returns the limits that the project has hit since Join. Call it before Leave.
func (l *Lease) Hits() []Hit {
	now := l.manager.events(l.project)
	l.manager.mu.Lock()
	limits := l.group.limits
	l.manager.mu.Unlock()
	return slices.DeleteFunc([]Hit{
		{l.project, Memory, limits.Memory, now.killed - l.before.killed},
		{l.project, Processes, limits.Processes, now.refused - l.before.refused},
	}, func(h Hit) bool { return h.Count <= 0 || h.Value <= 0 })
}

// Leave ends the lease, once the session's processes are gone. The last one
// removes the group. If processes are still dying, it waits up to two seconds.
func (l *Lease) Leave() {
	l.leave.Do(func() {
		m := l.manager
		m.mu.Lock()
		defer m.mu.Unlock()
		if l.group.leases--; l.group.leases == 0 {
			delete(m.groups, l.project)
		}
		for pause := time.Millisecond; m.groups[l.project] == nil && !m.remove(l.project) && pause < 2*time.Second; pause *= 2 {
			m.mu.Unlock()
			time.Sleep(pause)
			m.mu.Lock()
		}
	})
}

// remove reports whether the project's group is gone from every tree.
func (m *Manager) remove(project string) bool {
	gone := true
	for _, t := range m.trees {
		gone = !errors.Is(unix.Rmdir(t.group(project)), unix.EBUSY) && gone
	}
	return gone
}
