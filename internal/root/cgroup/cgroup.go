// Package cgroup limits each project's memory, CPU time and processes, with
// cgroup v2 or v1, whichever has the controller.
//
//	group, err := trees.Make("myproj")
//	err = group.Limit(control.Limits{Memory: 8 << 30})
//	err = osthread.Run(func() error { return group.Start(cmd) })
//
// Package cgroups finds the trees, and makes the one folder that is used in each.
//
// A project's group exists while it has a keeper. It also holds the project's filter and its
// next, half-built sandbox, which therefore count towards the limits. The keeper and the helpers
// are outside it. On v2 the service needs a cgroup to itself, which systemd gives it and a shell does not.
package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/control"
	"agentuser/internal/sys/cgroupfs"
	"agentuser/internal/sys/hint"
)

// Trees are the hierarchies in which the service can make groups.
type Trees []Tree

// StartService starts cmd among the processes that outlive a monitor. See Group.Start.
func (trees Trees) StartService(cmd *exec.Cmd) error {
	return trees.start(cmd, func(t Tree) string { return t.Service }, (*exec.Cmd).Start)
}

// start opens all that it needs before it calls fork, which may leave the machine's files behind.
func (trees Trees) start(cmd *exec.Cmd, group func(Tree) string, fork func(*exec.Cmd) error) error {
	if unix.Gettid() == unix.Getpid() {
		return errors.New("the main thread cannot start a process in a group: the service's memory would count as that group's")
	}
	for _, t := range trees {
		if t.V2 {
			dir, err := os.Open(group(t))
			if err != nil {
				return err
			}
			defer dir.Close()
			cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
			cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(dir.Fd())
			continue
		}
		back, err := os.OpenFile(filepath.Join(t.Own, "tasks"), os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer back.Close()
		if err := cgroupfs.Set(group(t), "tasks", "0"); err != nil {
			return err
		}
		defer func() {
			if _, err := back.WriteString("0"); err != nil {
				slog.Error("a thread stays in a project's cgroup until it ends", "error", err)
			}
		}()
	}
	return fork(cmd)
}

// Remove ends what is left in a project's group, and removes that. If processes are still dying, it waits up to two seconds.
func (trees Trees) Remove(project string) {
	trees.RemoveDelegated(project)
	for _, t := range trees {
		removeGroup(t.Group(project))
	}
}

func removeGroup(dir string) {
	for pause := time.Millisecond; errors.Is(unix.Rmdir(dir), unix.EBUSY) && pause < 2*time.Second; pause *= 2 {
		killMembers(dir)
		time.Sleep(pause)
	}
}

// killMembers ends the processes that did not end with their keeper. If bwrap is
// killed just after it has forked, its child waits for it for ever.
func killMembers(dir string) {
	held := map[string]*os.Process{}
	for _, member := range cgroupfs.Words(dir, "cgroup.procs") {
		// The caller is listed if one of its threads is in the group, and a process that it cannot see as 0.
		if pid, _ := strconv.Atoi(member); pid > 0 && pid != os.Getpid() {
			held[member], _ = os.FindProcess(pid) // never fails on Linux
		}
	}
	// A number may have passed to another process before its pidfd was opened.
	members := cgroupfs.Words(dir, "cgroup.procs")
	for member, process := range held {
		if slices.Contains(members, member) {
			_ = process.Kill() // fails if it has just ended
		}
		_ = process.Release()
	}
}

// Group is one project's. It is safe for concurrent use.
type Group struct {
	trees   Trees
	project string

	mu     sync.Mutex
	limits control.Limits
}

// Make makes a project's group, or takes over one that a crash has left.
func (trees Trees) Make(project string) (*Group, error) {
	g := &Group{trees: trees, project: project}
	for _, t := range trees {
		if created, err := cgroupfs.MakeGroup(t.Group(project)); err != nil {
			trees.Remove(project)
			return nil, fmt.Errorf("make the cgroup of %s: %w", project, err)
		} else if !created {
			g.limits = control.Limits{Memory: -1, CPUs: -1, Processes: -1} // unlike all real ones, so that each is written
		}
	}
	return g, nil
}

// Limit changes the limits. After an error they are as before.
func (g *Group) Limit(limits control.Limits) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, t := range g.trees {
		if err := t.apply(t.Group(g.project), g.limits, limits); err != nil {
			for _, done := range g.trees[:i+1] {
				_ = done.apply(done.Group(g.project), limits, g.limits)
			}
			return fmt.Errorf("set the limits of %s: %w", g.project, err)
		}
	}
	g.limits = limits
	return nil
}

// Start starts cmd in the group, so that it never runs outside.
//
// The caller's goroutine must be locked to a throwaway thread that is not the
// main one (see osthread.Run). On v1 that thread enters the group, forks and
// leaves again: moving a process afterwards would wait for an RCU period.
func (g *Group) Start(cmd *exec.Cmd) error { return g.start(cmd, (*exec.Cmd).Start) }

func (g *Group) start(cmd *exec.Cmd, fork func(*exec.Cmd) error) error {
	err := g.trees.start(cmd, func(t Tree) string { return t.Group(g.project) }, fork)
	if errors.Is(err, unix.EAGAIN) {
		return hint.Errorf("%s is at its limit of processes", g.project).Next("End them with: agentuser stop %s", g.project)
	}
	return err
}

// Hits returns a function that names the limits that the project has hit since this call.
func (g *Group) Hits() func() []Hit {
	before := g.events()
	return func() []Hit {
		now := g.events()
		g.mu.Lock()
		defer g.mu.Unlock()
		return slices.DeleteFunc([]Hit{
			{g.project, Memory, g.limits.Memory, now.killed - before.killed},
			{g.project, Processes, g.limits.Processes, now.refused - before.refused},
		}, func(h Hit) bool { return h.Count <= 0 || h.Value <= 0 })
	}
}

func (g *Group) events() (e events) {
	for _, t := range g.trees {
		t.addEvents(t.Group(g.project), &e)
	}
	return e
}
