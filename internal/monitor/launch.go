package monitor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"agentuser/bwrap"
	"agentuser/internal/cast"
	"agentuser/internal/cgroup"
	"agentuser/internal/console"
	"agentuser/internal/control"
	"agentuser/internal/diskwatch"
	"agentuser/internal/draft"
	"agentuser/internal/guard"
	"agentuser/internal/hint"
	"agentuser/internal/journal"
	"agentuser/internal/layout"
	"agentuser/internal/mounts"
	"agentuser/internal/people"
	"agentuser/internal/policy"
	"agentuser/internal/provision"
	"agentuser/internal/record"
	"agentuser/internal/sandbox"
	"agentuser/internal/secret"
)

// SFTPRole is the first argument that makes the binary an SFTP server.
const SFTPRole = "sftp-server"

// holdings is what a session has acquired. Any of it may still be nil.
type holdings struct {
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
	for _, excess := range r.excesses {
		sess.notify(excess.Message)
	}
	sess.lingers = r.Session.Linger
	description := sandbox.Describe(p, sess.Draft, r.Resolved)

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
		Project: p, Owner: r.owner, Hide: r.Files.Hide, Protect: r.Files.Protect,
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
	return s.runCommand(sess, description, env, r.Session.Record)
}

func cgroupLimits(l policy.Limits) cgroup.Limits {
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

// openContents opens all that the sandbox shows, and works out its environment.
func (s *Server) openContents(ctx context.Context, sess *session, d *sandbox.Description, r rules) (_ *sandbox.Contents, env []string, err error) {
	p := sess.project
	idmap, err := sess.visit.idmap()
	if err != nil {
		return nil, nil, err
	}
	trees, err := openTrees(p, r.owner, idmap)
	if err != nil {
		return nil, nil, err
	}
	defer trees.Close()
	if err := makeTmp(p.Name, sess.Draft); err != nil {
		return nil, nil, err
	}
	contents, err := d.Open(sandbox.Sources{Owner: r.owner, Map: idmap, AgentControlled: agentControlled(ctx, r.config)})
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			contents.Close()
		}
	}()
	sess.notify(contents.Notices...)
	if err := s.keeper.Prepare(ctx, p, contents.Writable); err != nil {
		sess.notify("some files may be out of the agent's reach: " + err.Error())
	}
	if err := s.addTrees(sess, contents, trees); err != nil {
		return nil, nil, err
	}

	secrets, err := secretsOf(p).Sandbox()
	if err == nil && secrets.TrustDir != "" {
		err = contents.AddOwn(secrets.TrustDir, mounts.Tree{Path: secret.TrustMount}, mounts.Options{ReadOnly: true})
	}
	if err != nil {
		return nil, nil, err
	}
	client := sess.Env
	if sess.Terminal != nil && sess.Terminal.Term != "" {
		client = append(client, "TERM="+sess.Terminal.Term)
	}
	return contents, d.Env(contents, client, secrets.Env), nil
}

func layerDirs(p *record.Project) map[draft.Layer]string {
	dirs := map[draft.Layer]string{draft.Tree: p.Dir}
	if p.GitCommonDir != "" {
		dirs[draft.Git] = p.GitCommonDir
	}
	return dirs
}

// openTrees returns detached mounts of the project's own folders.
func openTrees(p *record.Project, owner people.User, idmap *mounts.IDMap) (draft.Lowers, error) {
	trees := draft.Lowers{}
	for layer, dir := range layerDirs(p) {
		mount, err := sandbox.OpenProject(p, dir, owner, idmap)
		if err != nil {
			trees.Close()
			return nil, err
		}
		trees[layer] = mount
	}
	return trees, nil
}

// addTrees moves the project's trees into contents or, for a draft, adds overlays of them.
func (s *Server) addTrees(sess *session, contents *sandbox.Contents, trees draft.Lowers) (err error) {
	p := sess.project
	if sess.Draft != "" {
		if sess.draft, err = s.drafts.Mount(p.Name, sess.Draft, trees); err != nil {
			return err
		}
		if sess.draft.Created {
			s.logSession(sess, journal.Entry{Kind: journal.Draft, Action: "create"})
		} else if sess.Discard {
			return hint.Errorf("the draft %s exists, and --rm would destroy its work", sess.Draft).Next("Choose another name, or leave out --rm.")
		}
	}
	for layer, dir := range layerDirs(p) {
		var mount *os.File
		if sess.draft == nil {
			mount = trees[layer]
			delete(trees, layer)
		} else if mount, err = sess.draft.Clone(layer); err != nil {
			return err
		}
		contents.Trees = append(contents.Trees, mounts.Tree{Path: dir, Mount: mount, Guarded: true})
	}
	return nil
}

// agentControlled returns a test of whether any agent can write at a path. Few
// policies lead through a link, so it reads the records only when it is asked.
func agentControlled(ctx context.Context, config policy.Config) func(string) bool {
	writable := sync.OnceValue(func() provision.Writable {
		result := make(chan provision.Writable)
		go func() { // on a thread that has root's credentials
			all, _ := record.All() // a damaged record has no sessions
			result <- provision.WritableBy(ctx, all, config)
		}()
		return <-result
	})
	return func(path string) bool { return writable().Holds(path) }
}

func (s *Server) runCommand(sess *session, d *sandbox.Description, env []string, recorded bool) (bwrap.Stdio, error) {
	command := bwrap.Command{
		Argv: sess.Argv, Line: sess.Line, Shells: d.Shells(), Env: env,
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
