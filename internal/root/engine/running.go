package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/journal"
	"agentuser/internal/model/system"
	"agentuser/internal/root/launch"
	"agentuser/internal/root/layer"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/layout"
)

// endTime is how long an engine has to stop its containers and to save its own state.
const endTime = system.EngineGrace + 3*time.Second

// running is one life of an engine. It is the launch.Session of its own view.
type running struct {
	launch.Session // the one whose plan it has
	reach          string
	process        *child.Process

	ctx     context.Context // ends when it is to be killed, or has died
	kill    context.CancelFunc
	release []func() // to be called last to first
	gone    chan struct{}
}

// Tell drops what each session is told of its own view as well.
func (r *running) Tell(...string) {}

// Abort kills the engine, and with others every session.
func (r *running) Abort(why string, others bool) {
	r.Log(journal.Entry{Kind: journal.Limit, Action: "engine", Detail: "the container engine was killed: " + why})
	r.kill()
	if others {
		r.Session.Abort(why, true)
		r.Session.Abort(why, false)
	}
}

// start stops at the first step that fails, and then leaves nothing behind. ctx bounds only the start.
func start(ctx context.Context, launcher *launch.Bubblewrap, spec launch.Spec) (*running, error) {
	r := &running{Session: spec.Session, reach: reach(spec), gone: make(chan struct{})}
	r.ctx, r.kill = context.WithCancel(context.Background())
	spec.Session = r
	if err := r.acquire(ctx, launcher, spec); err != nil {
		r.free()
		return nil, fmt.Errorf("the container engine cannot start: %w", err)
	}
	context.AfterFunc(r.ctx, func() { _ = r.process.Close() })
	go func() {
		r.process.AwaitHangup()
		r.free()
	}()
	return r, nil
}

func (r *running) acquire(ctx context.Context, launcher *launch.Bubblewrap, spec launch.Spec) error {
	mirrored, err := launcher.BuildMirrored(ctx, spec)
	if err != nil {
		return err
	}
	r.release = append(r.release, mirrored.Close)
	ids, p := mirrored.Range, spec.Project
	data, err := layer.Lock(layout.Engine(p.Name, spec.Draft))
	if err != nil {
		return err
	}
	r.release = append(r.release, func() { _ = data.Close() })
	if err := errors.Join(data.Chown(int(ids), int(ids)), data.Chmod(0o711)); err != nil {
		return err
	}
	group, err := launcher.Cgroup.Delegate(spec.Draft, int(ids))
	if err != nil {
		return err
	}
	r.release = append(r.release, group.Remove)

	root, err := mirrored.Tree()
	if err != nil {
		return err
	}
	defer root.Close()
	dataMount, err := detached.Clone(data, detached.Options{})
	if err != nil {
		return err
	}
	defer dataMount.Close()
	lost := mirrored.Lost()
	go func() {
		<-lost // at the latest when the view is closed
		r.kill()
	}()
	namespace := child.UserNamespace{UIDs: ids.Map(p.UID, ids.Spare()), GIDs: ids.Map(p.GID, ids.Spare()), Owns: system.EngineNamespaces}
	config := system.EngineConfig{Nested: spec.Plan.Nested, Namespace: namespace}
	r.process, err = system.Engine.Start(child.RootOf(namespace), config, child.Options{Start: func(cmd *exec.Cmd) error {
		if err := spec.Network.Namespace().Enter(); err != nil {
			return err
		}
		return group.Start(cmd, func() error { return enterRoot(root, dataMount) })
	}})
	if err == nil {
		r.release = append(r.release, func() { r.process.Kill() })
	}
	return err
}

// enterRoot gives the calling thread a mount namespace that holds no mount of the machine's. A
// user namespace that is made afterwards cannot take any of these mounts away, nor loosen one.
func enterRoot(root, data *os.File) error {
	const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	for _, step := range []func() error{
		func() error { return unix.Unshare(unix.CLONE_NEWNS) },
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") },
		func() error { return attach(root, layout.RunDir) },
		func() error { return unix.Chdir(layout.RunDir) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error { return unix.Chdir("/") },
		func() error { return attach(data, system.EngineData) },
		// BuildKit's read-only mounts would drop these flags, and fail. The engine can make no device, and no file of another's.
		func() error {
			return unix.MountSetattr(unix.AT_FDCWD, system.EngineData, 0, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV})
		},
		// The kernel lets a user namespace mount these two only if it has whole ones already.
		// This /proc, which the fork also needs, shows the engine no process but its own.
		func() error { return unix.Mount("proc", "/proc", "proc", inert, "hidepid=ptraceable") },
		func() error { return unix.Mount("sysfs", "/sys", "sysfs", inert, "") },
	} {
		if err := step(); err != nil {
			return fmt.Errorf("make the engine's root: %w", err)
		}
	}
	return nil
}

func attach(mount *os.File, path string) error {
	return unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func (r *running) free() {
	r.kill()
	for _, release := range slices.Backward(r.release) {
		release()
	}
	close(r.gone)
}

func (r *running) alive() bool { return r.ctx.Err() == nil }

// end returns when nothing of the engine is left.
func (r *running) end(abrupt bool) {
	if !abrupt {
		r.process.CloseWrite()
		select {
		case <-r.ctx.Done():
		case <-time.After(endTime):
		}
	}
	r.kill()
	<-r.gone
}
