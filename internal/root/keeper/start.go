package keeper

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"agentuser/bwrap"
	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/root/launch"
	"agentuser/internal/root/store"
	"agentuser/internal/root/terminal"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

// admit lists a new session. It keeps the keeper in use until forget is called.
func (k *keeper) admit(c *call, l control.Launch, abort context.CancelCauseFunc) (sess *session, forget func(), err error) {
	if c.Door != nil {
		l.Draft = c.Door.Draft
	}
	if err := l.Check(); err != nil {
		return nil, nil, err
	}
	if store.Running.Count(c.Person) >= maxSessions {
		return nil, nil, hint.Errorf("you have %d sessions, which is the limit", maxSessions).Next("See them with: agentuser ps")
	}
	id := make([]byte, 5)
	_, _ = rand.Read(id) // never fails
	sess = &session{
		keeper: k, Launch: l, lingers: c.Plan.Linger, abort: abort,
		exited: make(chan struct{}), ended: make(chan struct{}), dead: make(chan struct{}),
	}
	sess.listing = store.Session{ProjectUID: k.Project.UID, Person: c.Person, Detachable: l.Detachable, SessionInfo: control.SessionInfo{
		ID: hex.EncodeToString(id), Project: k.Project.Name, Draft: l.Draft, Human: c.Human, Command: l.Describe(), Started: time.Now(),
	}}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed {
		return nil, nil, errors.New("the service is stopping")
	} else if k.undoing && l.Draft == "" {
		return nil, nil, hint.Errorf("%s is being taken back to a checkpoint", k.Project.Name).Next("Try again when that has finished.")
	}
	k.sessions = append(k.sessions, sess)
	done := k.useLocked()
	return sess, func() {
		k.mu.Lock()
		if k.sessions = slices.DeleteFunc(k.sessions, func(other *session) bool { return other == sess }); len(k.sessions) == 0 {
			k.idleCPU.Store(int64(k.Cgroups.CPU(k.Project.Name)))
		}
		if l.Draft == "" && !slices.ContainsFunc(k.sessions, func(other *session) bool { return other.Draft == "" }) {
			k.noteEntered(false)
		}
		k.mu.Unlock()
		done()
	}, nil
}

// start runs a command, and serves its client.
func (k *keeper) start(c *call, l control.Launch) error {
	launching, abort := context.WithCancelCause(c.ctx)
	defer abort(nil)
	sess, forget, err := k.admit(c, l, abort)
	if err != nil {
		return err
	}
	c.listed()
	life, endLife := context.WithCancel(context.Background())
	release := func() {
		sess.release()
		endLife()
		close(sess.dead)
		done := k.useAgain()
		defer done()
		forget()
		k.next.Reset(afterEnd)
		sess.closeAccount()
	}

	pipes, watching, err := sess.launch(launching, life, c)
	if err != nil {
		sess.Log(journal.Entry{Kind: journal.Session, Action: "start", Command: sess.listing.Command, Verdict: journal.Refused, Reason: err.Error()})
		sess.leaveEngine()
		if sess.view != nil {
			sess.view.Kill()
			sess.view.Finish(false)
		}
		release()
		return err
	}
	sess.Line, sess.Argv, sess.Env, c.Args, c.Plan = nil, nil, nil, nil, job.Plan{} // up to some MiB
	sess.Log(journal.Entry{Kind: journal.Session, Action: "start", Command: sess.listing.Command})
	first := sess.event()
	k.next.Reset(afterStart)
	go func() {
		sess.supervise()
		release()
	}()
	return sess.attend(c, watching, first, pipes)
}

// launch builds the sandbox and starts the command, unless ctx ends first. It
// stops at the first layer that fails. life ends with the session.
func (sess *session) launch(ctx, life context.Context, c *call) (pipes []*os.File, watching *viewer, err error) {
	k := sess.keeper
	if c.NoPlan != nil {
		return nil, nil, c.NoPlan.Err()
	}
	launch.Notify(sess, c.Plan.Warnings...)
	if err := k.limit(); err != nil {
		return nil, nil, err
	}
	sess.hits = k.cgroup.Hits()
	if sess.network, err = k.join(sess.Draft, c.Human, sess.listing.ID); err != nil {
		return nil, nil, err
	}
	command := bwrap.Command{
		Argv: sess.Argv, Line: sess.Line, Shells: c.Plan.Shells,
		Dir: filepath.Join(c.Project.Dir, sess.Dir), Linger: sess.lingers,
	}
	if sess.SFTP {
		command.Argv = control.Words("/proc/self/exe", SFTPRole)
	}
	if t := sess.Terminal; t != nil {
		if err := sess.startTerminal(c.Plan.Record); err != nil {
			return nil, nil, err
		}
		command.Terminal = &bwrap.Terminal{Size: t.Size.Winsize(), Modes: t.Modes}
		if t.Term != "" {
			sess.Env = append(sess.Env, "TERM="+t.Term)
		}
	}

	if c.Plan.Sudo || c.Plan.Containers {
		if sess.disk.ids, err = k.bubblewrap.Range(ctx, c.Project); err != nil {
			return nil, nil, err
		}
	}
	if sess.Draft == "" {
		sess.disk.places = slices.AppendSeq(slices.Clone(c.Plan.Write), maps.Values(launch.LayerDirs(c.Project)))
	}
	watched := make(chan error, 1)
	go func() { watched <- sess.watchDisk(life) }()
	spec := launch.Spec{
		Scope: k.scope(c), Plan: c.Plan, Draft: sess.Draft, Discard: sess.Discard, Patient: c.Plan.Checkpoints.Wanted(sess.Launch),
		ClientEnv: sess.Env, Network: sess.network, Session: sess,
	}
	if c.Plan.Containers {
		if sess.engine, err = k.engines.Join(&spec); err != nil {
			return nil, nil, err
		}
	}
	sess.view, err = k.Launcher.Build(ctx, spec)
	if err == nil {
		select {
		case err = <-watched:
		case <-ctx.Done():
		}
	}
	compared := spec.Patient && !sess.Discard
	if err == nil && spec.Patient {
		k.endComparisons(ctx, func(other *session) bool { return other.Draft == sess.Draft })
	}
	if err == nil && sess.Draft == "" {
		compared = sess.checkpoint(ctx, c)
		k.noteEntered(true)
	}
	if compared {
		sess.expectChanges(spec)
	}
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return nil, nil, err
	}
	return sess.run(command, c.Person)
}

// run lists the session before its command starts, so that its end is logged whatever happens.
func (sess *session) run(command bwrap.Command, person uint32) (pipes []*os.File, watching *viewer, err error) {
	sess.mu.Lock()
	sess.starting = true
	if err = sess.setState(control.Running); sess.stopped != "" {
		err = errors.New(sess.stopped)
	}
	sess.mu.Unlock()
	if err != nil {
		return nil, nil, err
	}
	stdio, err := sess.view.Run(command)
	sess.mu.Lock()
	sess.starting = false
	sess.mu.Unlock()
	if err != nil || sess.terminal == nil {
		return []*os.File{stdio.Stdin, stdio.Stdout, stdio.Stderr}, nil, err
	}
	sess.terminal.Open(stdio.Terminal)
	watching, pipes, _, err = sess.watch(person)
	return pipes, watching, err
}

func (sess *session) startTerminal(record bool) (err error) {
	k, id := sess.keeper, sess.listing.ID
	config := job.ConsoleConfig{Terminal: *sess.Terminal, Command: sess.listing.Command, Replays: sess.Detachable}
	var recording []*os.File
	defer func() {
		if wire.CloseAll(recording); err != nil && record {
			err = fmt.Errorf("this session must be recorded, and cannot be: %w", err)
		}
	}()
	keep := func(kind string) error {
		files, err := k.journal.Record(k.stream, id+kind)
		if err == nil {
			recording, config.Keeps = append(recording, files...), append(config.Keeps, kind)
		}
		return err
	}
	if record {
		if err := keep(job.RecordingFile); err != nil {
			return err
		}
		launch.Notify(sess, "this session's output is being recorded. Play it with: agentuser replay "+id)
	}
	if sess.Detachable {
		if err := keep(job.OutputFile); err != nil {
			launch.Notify(sess, "this run's output cannot be kept: "+err.Error())
		}
	}
	sess.terminal, err = terminal.Start(k.As.Helper, config, recording, terminal.Events{
		Lost: func(err error) { sess.stop(err.Error(), 0) },
		Truncated: func(err error) {
			sess.Log(journal.Entry{Kind: journal.Limit, Action: "recording", Detail: err.Error()})
		},
	})
	return err
}

// prepareNext waits this long, to let the session and its client get ahead.
const afterStart, afterEnd = 100 * time.Millisecond, 10 * time.Millisecond

// prepareNext makes ahead of a login its network, and what bwrap builds of its sandbox.
func (k *keeper) prepareNext() {
	namespace := k.networks.spare.Fill()
	k.networks.mu.Lock()
	live := k.networks.live[""]
	k.networks.mu.Unlock()
	if live != nil && live.make() == nil {
		namespace = live.Namespace()
	}
	k.bubblewrap.Prestart(namespace)
}
