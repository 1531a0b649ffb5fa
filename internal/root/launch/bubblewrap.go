package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"strings"
	"time"

	"agentuser/bwrap"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/record"
	"agentuser/internal/model/system"
	"agentuser/internal/root/cgroup"
	"agentuser/internal/root/covers"
	"agentuser/internal/root/dotcache"
	"agentuser/internal/root/draft"
	"agentuser/internal/root/layer"
	"agentuser/internal/root/mounts"
	"agentuser/internal/root/netns"
	"agentuser/internal/root/sandbox"
	"agentuser/internal/root/upkeep"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/wire"
)

// Bubblewrap builds views with bwrap, and holds what one project's have in common.
type Bubblewrap struct {
	Cgroup *cgroup.Group
	Drafts *draft.Uses
	// Helper is the identity of the service's helpers.
	Helper child.Identity
	Upkeep upkeep.Queue
	Guard  covers.Guard

	idmaps sandbox.IDMaps
	spare  spare
	setup  dotcache.Cache
	ids    layer.IDs
	layers layer.Layers
}

// Range returns the ids of the project's sudo and containers, and reserves them at first.
func (b *Bubblewrap) Range(ctx context.Context, p *record.Project) (system.Range, error) {
	return b.ids.Range(ctx, p)
}

// Prepare starts what the first view will need. A failure shows again then.
func (b *Bubblewrap) Prepare(p *record.Project, owner people.User, network *netns.Namespace) {
	b.spare.mu.Lock()
	b.spare.wanted = cmp.Or(b.spare.wanted, &sandbox.Describe(p, "", job.Plan{}).Skeleton)
	b.spare.mu.Unlock()
	b.Prestart(network)
	_ = b.Guard.Start(covers.Identity(b.Helper, owner))
	_, _ = b.idmaps.For(p)
}

// Close waits for the work that views have left running. Call it after the last has been closed.
func (b *Bubblewrap) Close() {
	b.spare.close()
	b.Guard.Close()
	b.Upkeep.Wait()
}

// view is a View. It has acquired the fields that are not nil.
type view struct {
	*Bubblewrap
	Spec
	description *sandbox.Description
	ahead       *sandbox.Ahead // nil unless the sandbox came with its system attached
	ownerEnv    map[string]string
	env         []string

	*bwrap.Process
	leaveUpkeep func()
	draft       *draft.Handle
	guarded     *covers.Session
	namespace   *mounts.Namespace
	sudo        *sudo
	mirror      mirror
	record      *commandRecord
}

// Build implements Launcher.
func (b *Bubblewrap) Build(ctx context.Context, spec Spec) (View, error) {
	v, err := b.buildView(ctx, spec)
	if err != nil {
		return nil, err
	}
	return v, nil
}

func (b *Bubblewrap) buildView(ctx context.Context, spec Spec) (_ *view, err error) {
	for _, tree := range spec.Extra {
		defer tree.Mount.Close()
	}
	v := &view{Bubblewrap: b, Spec: spec, description: sandbox.Describe(spec.Project, spec.Draft, spec.Plan)}
	skeleton, network := v.description.Skeleton, spec.Network.Namespace()
	if spec.Plan.Sudo {
		v.sudo = new(sudo)
		if v.sudo.users, err = b.ids.Users(ctx, spec.Project); err != nil {
			return nil, err
		}
		skeleton.Users = v.sudo.users.Sandbox
	}
	if spec.Plan.Sudo || spec.Plan.Containers {
		if err := network.AllowPortsAbove(job.FilterPort); err != nil {
			return nil, err
		}
	}
	if spec.Draft == "" && spec.folders == nil {
		if h := b.takeSpare(skeleton, v.description, network); h != nil {
			v.Process, v.namespace, v.ahead = h.process, h.namespace, h.ahead
		}
	}
	if v.Process == nil {
		if v.Process, err = b.Start(skeleton, network.Enter); err != nil {
			return nil, err
		}
	}
	if err := v.build(ctx); err != nil {
		v.Kill()
		v.Finish(false)
		v.Close()
		return nil, err
	}
	return v, nil
}

// Start forks bwrap from a thread that has entered the sandbox's network.
func (b *Bubblewrap) Start(skeleton bwrap.Sandbox, enterNetwork func() error) (*bwrap.Process, error) {
	return bwrap.Start(b.Cgroup.ShownIn(skeleton), b.starter(enterNetwork))
}

func (b *Bubblewrap) starter(enterNetwork func() error) func(*exec.Cmd) error {
	return func(cmd *exec.Cmd) error {
		if err := enterNetwork(); err != nil {
			return err
		}
		return b.Cgroup.Start(cmd)
	}
}

// build opens the contents while bwrap makes the skeleton, and attaches them
// while the guard plans the covers.
func (v *view) build(ctx context.Context) error {
	if err := v.openRecord(); err != nil {
		return err
	}
	contents, err := v.openContents(ctx)
	if err != nil {
		return err
	}
	defer contents.Close()
	v.guarded, err = v.Guard.Begin(v.Helper, job.GuardConfig{
		Project: v.Project, Owner: v.Owner, Hide: v.Plan.Hide, Protect: v.Plan.Protect,
		Write: wire.Strings[wire.Text](contents.Writable), Trees: contents.Granted, HideOnly: v.Draft != "", Path: v.Plan.Path,
		Variables: job.Variables{Draft: v.Draft, Owner: v.ownerEnv, Client: v.ClientEnv, Plan: v.Plan.Env},
	}, v.Session.Log)
	if err != nil {
		return err
	}
	warning, err := v.Network.Open()
	if err != nil {
		return err
	} else if warning != nil {
		Notify(v.Session, warning.Error())
	}
	if v.namespace != nil {
		err = add(v.namespace, contents)
	} else {
		v.namespace, err = Attach(v.Process, contents)
	}
	if err != nil && v.sudo != nil {
		return hint.Errorf("%w", err).Next("If that path was changed with sudo, drop those changes with: %s", layer.ResetCommand(v.Project.Name, v.Draft))
	} else if err != nil {
		return err
	}
	for _, private := range contents.Private {
		if err := v.namespace.AddPrivate(v.Project.Agent(), private); errors.Is(err, mounts.ErrUncovered) {
			return err
		} else if err != nil {
			Notify(v.Session, fmt.Sprintf("not all of %s is as the owner has it: %v", private.Path, err))
		}
	}
	apply := v.namespace.Cover
	if v.draft != nil {
		apply = v.draft.Fresh(apply)
	}
	v.ClientEnv = nil // up to a MiB
	var notices []string
	v.env, notices, err = v.guarded.Cover(ctx, apply, func(err error) {
		v.Session.Abort(strings.TrimSpace(fmt.Sprintf("the session was ended, as its files could not be kept covered: %v. %s", err, hint.Of(err))), false)
	})
	if Notify(v.Session, notices...); err != nil || v.sudo == nil {
		return err
	}
	return v.serveSudo()
}

// Attach puts contents in a sandbox. It returns the namespace even with an error, for the caller to close.
func Attach(process *bwrap.Process, contents *sandbox.Contents) (*mounts.Namespace, error) {
	namespace, err := namespaceOf(process)
	if err != nil {
		return nil, err
	}
	return namespace, add(namespace, contents)
}

// namespaceOf waits until bwrap has built the skeleton.
func namespaceOf(process *bwrap.Process) (*mounts.Namespace, error) {
	file, err := process.Ready()
	if err != nil {
		return nil, err
	}
	return mounts.NewNamespace(file), nil
}

func add(namespace *mounts.Namespace, contents *sandbox.Contents) error {
	if err := namespace.Add(contents.Additions); err != nil {
		return hint.Errorf("build the sandbox: %w", err).Next("Look for that path in the policy, or run: agentuser doctor")
	}
	return nil
}

func (v *view) Run(command bwrap.Command) (bwrap.Stdio, error) {
	command.Env = v.env
	if v.sudo != nil && v.sudo.layer.Replay {
		command.Through = []string{system.Program, system.ReplayRole}
	}
	return v.runSupervised(command)
}

func (v *view) Finish(patient bool) {
	v.mirror.close()
	if v.sudo != nil {
		v.sudo.close()
	}
	if v.namespace != nil {
		v.freeze()
	}
	if v.guarded != nil {
		v.Session.Tell(v.guarded.End(patient)...)
	}
	if v.draft != nil {
		v.closeDraft()
	}
	if v.leaveUpkeep != nil {
		v.leaveUpkeep()
	}
}

// freeze makes sure that nothing is written through the mounts of a session
// that has ended. Whoever can have its descriptors, and holds out, is killed.
func (v *view) freeze() {
	const pause, patience = 20 * time.Millisecond, 50
	for try := 0; ; try++ {
		err := v.namespace.Freeze()
		switch {
		case !errors.Is(err, mounts.ErrStillWritten):
			return // any other failure means that the owner has removed the folder
		case try == patience: // by now it is not just the kernel, closing files late
			v.Session.Abort("a process kept writing through the files of a session that had ended", true)
		case try == 5*patience:
			const held = "another project's process holds one of this session's files open"
			v.Session.Log(journal.Entry{Kind: journal.Guard, Action: "failed", Detail: held})
			Notify(v.Session, held+", and may get past the protection")
			return
		}
		time.Sleep(pause)
	}
}

func (v *view) closeDraft() {
	discard := v.Discard && v.draft.Made
	err := v.draft.Close(discard)
	if err == nil && discard {
		v.Session.Log(journal.Entry{Kind: journal.Draft, Action: "discard"})
	}
	if err != nil {
		Notify(v.Session, strings.TrimSpace(fmt.Sprintf("%v. %s", err, hint.Of(err))))
	}
}

func (v *view) Close() {
	v.Process.Close()
	if v.record != nil {
		v.record.close()
	}
	if v.namespace != nil {
		if err := v.namespace.Close(); err != nil {
			slog.Warn("a sandbox's mounts were not taken down whole", "project", v.Project.Name, "error", err)
		}
	}
}
