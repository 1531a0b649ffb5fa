package draft

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/root/mounts"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/safepath"
)

// Layer names one of the trees that a draft overlays.
type Layer string

// The project's folder, a linked worktree's common directory, and the agent's home.
const (
	Tree Layer = "tree"
	Git  Layer = "git"
	Home Layer = "home"
)

// Lowers holds a fresh detached mount (detached.Clone) of each real tree, as the
// agent would see it and without the mounts beneath it. Tree is required. A
// function that takes Lowers uses them up; the caller still closes them.
type Lowers map[Layer]*os.File

// Close closes the mounts.
func (l Lowers) Close() {
	for _, f := range l {
		_ = f.Close()
	}
}

// Overlay is a draft's mounts. They live in a mount namespace that holds no
// process and ends with its descriptor, since kernels before 6.15 can neither
// stack an overlay on a detached mount nor copy one.
type Overlay struct {
	Dir       string
	Namespace *os.File
}

// inside calls f with one side of a layer, "merged" or "lower", on a thread in
// the overlay's namespace.
func (o *Overlay) inside(layer Layer, side string, f func(*os.File) error) error {
	return osthread.Run(func() error {
		if err := osthread.EnterMounts(o.Namespace); err != nil {
			return err
		}
		top, err := os.OpenFile(filepath.Join(o.Dir, string(layer), side), unix.O_PATH, 0)
		if err != nil {
			return err
		}
		defer top.Close()
		return f(top)
	})
}

// Clone returns a detached mount of one side of a layer.
func (o *Overlay) Clone(layer Layer, side string, opts detached.Options) (clone *os.File, err error) {
	err = o.inside(layer, side, func(top *os.File) error {
		clone, err = detached.Clone(top, opts)
		return err
	})
	return clone, err
}

// Refresh makes a layer forget what it remembers of the project, except for
// files and folders that are open.
func (o *Overlay) Refresh(layer Layer) error {
	return o.inside(layer, "merged", func(top *os.File) error {
		return mounts.RefreshOverlay(int(top.Fd()), "")
	})
}

// followObjects refreshes the overlay whenever the owner's git has made or removed a folder of
// objects, until stop is called. A folder whose lower side is gone would list as empty, and git gc removes them all.
func (o *Overlay) followObjects(linked bool) (stop func()) {
	layer, path := Tree, ".git/objects"
	if linked {
		layer, path = Git, "objects"
	}
	var objects *os.File
	if o.inside(layer, "lower", func(top *os.File) error {
		fd, err := safepath.OpenNoLinks(int(top.Fd()), path)
		if err == nil {
			objects = os.NewFile(uintptr(fd), path)
		}
		return err
	}) != nil {
		return func() {}
	}
	done := make(chan struct{})
	go func() {
		defer objects.Close()
		var seen unix.Stat_t
		for ticks := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-done:
				return
			case <-ticks:
			}
			var now unix.Stat_t
			if unix.Fstat(int(objects.Fd()), &now) == nil && (now.Mtim != seen.Mtim || now.Nlink != seen.Nlink) && o.Refresh(layer) == nil {
				seen = now
			}
		}
	}()
	return func() { done <- struct{}{} }
}

// Close does not wait, because unmounting a writable overlay syncs the whole
// filesystem beneath it. The draft can be mounted again meanwhile.
func (o *Overlay) Close() {
	go o.Namespace.Close()
}
