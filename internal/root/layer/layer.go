// Package layer gives a project with session.sudo its ids, and its own overlays of the system's folders.
//
// A layer's folder and the entries in it are root's. What lies within those is the project's, and
// only the job system.Prepare looks at that.
//
// A draft's layer is a copy of the project's. Overlays stack only two deep, and a database
// does not survive a lower layer that changes.
package layer

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"sync"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
	"agentuser/internal/root/mounts"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/flock"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

// begun is a file in a layer's folder, from when it was first prepared. Until then, as after a reset, it is new.
const begun = "begun"

// Layers holds the layers of a project and its drafts. The zero value is ready.
type Layers struct {
	mu      sync.Mutex
	byDraft map[string]*layer // the project's own, and those that are in use
}

// layer is mounted while sessions use it. The project's own stays so, for the next.
type layer struct {
	holders int // guarded by Layers.mu

	mu       sync.Mutex
	sessions int
	*overlays
	from system.Preparation
	system.Prepared
}

// Use is one session's hold on a layer.
type Use struct {
	// Trees are the caller's to close.
	Trees []mounts.Tree
	// Replay says that the command is to start through system.ReplayRole.
	Replay bool
	// Behind says that the machine has changed, and that other sessions keep the layer from following it.
	Behind bool
	// Close gives up the hold, once the session's processes have ended.
	Close func()
}

// Request names a layer, with all that it takes to prepare it.
type Request struct {
	Project, Draft string
	Users          *Users
	From           system.Preparation
	// Start starts a child in the project's cgroup.
	Start func(*exec.Cmd) error
}

// Open prepares and mounts a layer, as far as it is not.
func (all *Layers) Open(ctx context.Context, r Request) (_ *Use, err error) {
	folder, err := Lock(layout.Layer(r.Project, r.Draft))
	if err != nil {
		return nil, err
	}
	l := all.hold(r.Draft)
	release := func() {
		all.release(r.Draft, l)
		_ = folder.Close()
	}
	use, err := l.open(ctx, folder, r)
	if err != nil {
		release()
		return nil, err
	}
	use.Close = func() {
		l.mu.Lock()
		l.sessions--
		l.mu.Unlock()
		release()
	}
	return use, nil
}

func (all *Layers) hold(draft string) *layer {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byDraft == nil {
		all.byDraft = map[string]*layer{}
	}
	if all.byDraft[draft] == nil {
		all.byDraft[draft] = new(layer)
	}
	all.byDraft[draft].holders++
	return all.byDraft[draft]
}

func (all *Layers) release(draft string, l *layer) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if l.holders--; l.holders == 0 && draft != "" {
		delete(all.byDraft, draft)
		l.unmount()
	}
}

func (l *layer) unmount() {
	if l.overlays != nil {
		l.close()
		l.overlays = nil
	}
}

func (l *layer) open(ctx context.Context, folder *os.File, r Request) (_ *Use, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	behind := l.overlays != nil && !l.Sources.Current()
	if l.sessions == 0 && (l.overlays == nil || behind || !hasBegun(folder.Name()) || !reflect.DeepEqual(l.from, r.From)) {
		l.unmount()
		if l.Prepared, err = r.prepare(ctx, folder); err != nil {
			return nil, hint.Errorf("prepare the system folders for sudo: %w", err).Next("If that goes on, drop what was installed with: %s", ResetCommand(r.Project, r.Draft))
		}
		if l.overlays, err = mountOverlays(folder.Name(), r.Users); err != nil {
			return nil, err
		}
		l.from, behind = r.From, false
	}
	trees, err := l.trees(l.sessions == 0, behind)
	if err != nil {
		for _, tree := range trees {
			_ = tree.Mount.Close()
		}
		return nil, err
	}
	l.sessions++
	return &Use{Trees: trees, Replay: l.Replay, Behind: behind}, nil
}

// ResetCommand is what drops a layer.
func ResetCommand(project, draft string) string {
	if draft != "" {
		project += " --draft " + draft
	}
	return "agentuser system reset " + project
}

// Lock makes a folder of layout.System if need be, and returns it with a shared lock.
func Lock(dir string) (*os.File, error) {
	for {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		folder, err := os.Open(dir)
		if err != nil {
			return nil, err
		}
		if err := flock.Wait(folder, unix.LOCK_SH); err != nil {
			return nil, errors.Join(err, folder.Close())
		}
		locked, _ := folder.Stat()
		if now, err := os.Stat(dir); err == nil && os.SameFile(locked, now) {
			return folder, nil
		}
		_ = folder.Close() // a reset has taken it away
	}
}

func hasBegun(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, begun))
	return err == nil
}

func (r Request) prepare(ctx context.Context, folder *os.File) (prepared system.Prepared, err error) {
	dir, files := folder.Name(), []*os.File{folder}
	isNew := !hasBegun(dir)
	if isNew {
		if err := makeEntries(dir, int(r.Users.Range)); err != nil {
			return prepared, err
		}
	}
	if projects := layout.Layer(r.Project, ""); isNew && r.Draft != "" && hasBegun(projects) {
		original, err := Lock(projects)
		if err != nil {
			return prepared, err
		}
		defer original.Close()
		files = append(files, original)
	}
	if prepared, err = system.Prepare.Run(ctx, r.Users.Root(), r.From, child.Options{Files: files, Start: r.Start}); err != nil || !isNew {
		return prepared, err
	}
	return prepared, os.WriteFile(filepath.Join(dir, begun), nil, 0o600)
}

// Probe mounts an empty layer in dir, and unmounts it.
func Probe(dir string, users *Users) error {
	if err := makeEntries(dir, int(users.Range)); err != nil {
		return err
	}
	o, err := mountOverlays(dir, users)
	if err != nil {
		return err
	}
	return o.namespace.Close()
}

// makeEntries makes the entries of a layer's folder.
func makeEntries(dir string, root int) (err error) {
	owners := map[string]int{".": 0, mountsDir: 0, system.Notes: root}
	for _, part := range system.Parts() {
		owners[workOf(part)], owners[part.Seed()], owners[part.Upper()] = 0, root, root
	}
	for name, owner := range owners {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(path, 0o700), os.Chown(path, owner, owner), os.Chmod(path, 0o755))
	}
	return err
}
