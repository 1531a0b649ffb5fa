package monitor

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	"agentuser/bwrap"
	"agentuser/internal/model/cast"
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/owner/guard"
	"agentuser/internal/root/cgroup"
	"agentuser/internal/root/draft"
	"agentuser/internal/root/mounts"
	"agentuser/internal/root/sandbox"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/worker/console"
	"agentuser/internal/worker/diskwatch"
)

// SFTPRole is the first argument that makes the binary an SFTP server.
const SFTPRole = "sftp-server"

// holdings is what a session has acquired. Any of it may still be nil.
type holdings struct {
	rules     rules
	visit     *visit
	lease     *cgroup.Lease
	leaveDisk func()
	process   *bwrap.Process
	namespace *mounts.Namespace
	draft     *draft.Handle
	guard     *guard.Session
	console   *console.Console
}

// launch builds the sandbox and starts the command. It stops at the first layer
// that fails, before any command runs. The caller releases sess's holdings.
func (s *Server) launch(ctx context.Context, sess *session) (stdio bwrap.Stdio, err error) {
	p := sess.project
	r, err := s.rulesOf(p)
	if err != nil {
		return stdio, err
	}
	sess.notify(r.Warnings...)
	sess.rules = r
	sess.lingers = r.Linger
	description := sandbox.Describe(p, sess.Draft, r.Plan)

	if sess.visit, err = s.enterSpace(p, sess.Draft, sess.human); err != nil {
		return stdio, err
	}
	if sess.lease, err = s.cgroups.Join(p.Name, cgroupLimits(r.Limits)); err != nil {
		return stdio, err
	}
	if sess.process, err = startBwrap(description.Skeleton, sess.lease, sess.visit.net.Enter); err != nil {
		return stdio, err
	}

	// bwrap builds the skeleton meanwhile.
	warning, err := s.applyRules(sess.visit.space)
	if err != nil {
		return stdio, err
	} else if warning != nil {
		sess.notify(warning.Error())
	}
	contents, env, err := s.openContents(ctx, sess, description, r)
	if err != nil {
		return stdio, err
	}
	defer contents.Close()
	var notice string
	notice, sess.leaveDisk = s.disks.Enter(diskwatch.Project{
		Name: p.Name, UID: p.UID, Limit: r.Limits.Disk,
		Dirs: []string{layout.Home(p.Name), layout.Tmps(p.Name), layout.Drafts(p.Name)},
	})
	sess.notify(notice)

	if sess.namespace, err = furnish(sess.process, contents); err != nil {
		return stdio, err
	}
	cover := sess.namespace.Cover
	if sess.draft != nil {
		cover = sess.draft.Fresh(cover)
	}
	sess.guard, err = s.guard.Begin(guard.Config{
		Project: p, Owner: r.owner, Hide: r.Hide, Protect: r.Protect,
		Write: contents.Writable, HideOnly: sess.Draft != "",
		Log: func(n guard.Notice) {
			s.logSession(sess, journal.Entry{Kind: journal.Guard, Action: string(n.Event), Items: []string{n.Path}, Detail: n.Detail})
		},
	}, cover)
	if err != nil {
		return stdio, err
	}
	if err := context.Cause(ctx); err != nil {
		return stdio, err
	}
	return s.runCommand(sess, description, env, r.Record)
}

func cgroupLimits(l control.Limits) cgroup.Limits {
	return cgroup.Limits{Memory: l.Memory, CPUs: l.CPUs, Processes: l.Processes}
}

// startBwrap forks from a thread that has entered the sandbox's network.
func startBwrap(skeleton bwrap.Sandbox, lease *cgroup.Lease, enterNetwork func() error) (*bwrap.Process, error) {
	return bwrap.Start(skeleton, func(cmd *exec.Cmd) error {
		if err := enterNetwork(); err != nil {
			return err
		}
		return lease.Start(cmd)
	})
}

// furnish returns the namespace even with an error, for the caller to close.
func furnish(process *bwrap.Process, contents *sandbox.Contents) (*mounts.Namespace, error) {
	file, err := process.Ready()
	if err != nil {
		return nil, err
	}
	namespace := mounts.NewNamespace(file)
	if err := namespace.Furnish(contents.Furniture); err != nil {
		return namespace, hint.Errorf("build the sandbox: %w", err).Next("Look for that path in the policy, or run: agentuser doctor")
	}
	return namespace, nil
}

func (s *Server) runCommand(sess *session, d *sandbox.Description, env []string, recorded bool) (bwrap.Stdio, error) {
	command := bwrap.Command{
		Argv: sess.Argv, Line: sess.Line, Shells: sess.rules.Shells, Env: env,
		Dir: filepath.Join(sess.project.Dir, sess.Dir), Linger: sess.lingers,
	}
	if sess.SFTP {
		command.Argv = control.Words("/proc/self/exe", SFTPRole)
	}
	terminal := sess.Terminal
	if terminal == nil {
		return sess.process.Run(command)
	}

	var recorder console.Recorder
	if recorded {
		stream := journal.Of(sess.project.Name, sess.project.UID)
		w, err := s.casts.Create(stream.String(), sess.id, cast.Header{
			Width: int(terminal.Size.Cols), Height: int(terminal.Size.Rows), Term: terminal.Term, Command: sess.command,
		})
		if err != nil {
			return bwrap.Stdio{}, fmt.Errorf("this session must be recorded, and cannot be: %w", err)
		}
		recorder = w
		sess.notify("this session's output is being recorded. Play it with: agentuser replay " + sess.id)
	}
	command.Terminal = &bwrap.Terminal{Size: winsize(terminal.Size), Modes: terminal.Modes}
	stdio, err := sess.process.Run(command)
	if err == nil {
		sess.console = console.New(stdio.Terminal, command.Terminal.Size, recorder, sess.Detachable)
	} else if recorder != nil {
		err = errors.Join(err, recorder.Close())
	}
	return stdio, err
}
