package acl

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// MaxDepth is how many folders deep a walk goes. Deeper ones are listed as failed.
	MaxDepth = 2048

	maxWorkers       = 16
	minSharedFiles   = 64
	progressInterval = 100 * time.Millisecond
)

// Options adjust a walk.
type Options struct {
	// DryRun reports what would change, and changes nothing.
	DryRun bool
	// Progress, if set, gets the number of entries visited, ten times a second,
	// from one goroutine and never after the walk returns.
	Progress func(visited int64)
}

// A walker calls visit once for each entry of a tree, a folder before its contents.
// It holds one batch of names per level and worker, whatever the size of the tree.
type walker struct {
	Options
	// visit runs on many goroutines. It may return fs.SkipDir.
	visit func(*node) error
	// pathOnly opens everything but folders with O_PATH.
	pathOnly bool

	started int64 // by fileClock
	stop    context.CancelCauseFunc
	cores   chan struct{} // holds a token for each busy goroutine
	visited atomic.Int64
	changed atomic.Int64

	mu      sync.Mutex
	report  Report
	entered map[inode]struct{} // so that a renamed folder is not counted twice
}

// openRoot opens a folder again, so that walks share no read position. Any other
// file is a tree of one entry.
func openRoot(root *os.File) (*node, error) {
	defer runtime.KeepAlive(root)
	fd, err := unix.Openat(int(root.Fd()), ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOTDIR) {
		fd, err = unix.FcntlInt(root.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: root.Name(), Err: err}
	}
	n := &node{fd: fd}
	if err := unix.Fstat(fd, &n.stat); err != nil {
		n.close()
		return nil, &fs.PathError{Op: "stat", Path: root.Name(), Err: err}
	}
	return n, nil
}

// close drops the descriptor. Nothing was written through it, so no error matters.
func (n *node) close() { _ = unix.Close(n.fd) }

// run visits root and all below it. Any error at the root itself ends the walk.
func (w *walker) run(ctx context.Context, root *os.File) error {
	top, err := openRoot(root)
	if err != nil {
		return err
	}
	defer top.close()
	ctx, w.stop = context.WithCancelCause(ctx)
	defer w.stop(nil)
	if w.Progress != nil {
		var ticker sync.WaitGroup
		ticker.Go(func() { w.tick(ctx) })
		defer func() { w.stop(nil); ticker.Wait() }()
	}
	w.cores = make(chan struct{}, min(runtime.GOMAXPROCS(0), maxWorkers))
	w.cores <- struct{}{}
	w.entered = map[inode]struct{}{top.inode(): {}}
	w.started = fileClock()
	w.visited.Add(1)
	if err := w.visit(top); err != nil {
		return fmt.Errorf("%s: %w", root.Name(), err)
	}
	if top.isDir() {
		w.descend(ctx, top)
	}
	return context.Cause(ctx)
}

func (w *walker) tick(ctx context.Context) {
	t := time.NewTicker(progressInterval)
	defer t.Stop()
	for {
		select {
		case <-t.C:
			w.Progress(w.visited.Load())
		case <-ctx.Done():
			return
		}
	}
}

// descend returns once everything below dir is done.
func (w *walker) descend(ctx context.Context, dir *node) {
	var pending sync.WaitGroup
	shared := false
	// visitAll gives entries to an idle core if they are worth it, or else visits them here.
	visitAll := func(entries []dirent, worthSharing bool) {
		work := func() {
			for _, e := range entries {
				w.step(ctx, dir, e)
			}
		}
		if worthSharing && w.takeCore() {
			shared = true
			pending.Go(func() { work(); <-w.cores })
		} else {
			work()
		}
	}
	for ctx.Err() == nil {
		files, folders, err := readBatch(dir.fd)
		if err != nil {
			if !errors.Is(err, errEnd) && !errors.Is(err, unix.ENOENT) {
				w.fail(dir, err)
			}
			break
		}
		for i := range folders {
			visitAll(folders[i:i+1], len(folders) > 1)
		}
		visitAll(files, len(files) >= minSharedFiles)
	}
	if shared { // waiting needs no core
		<-w.cores
		pending.Wait()
		w.cores <- struct{}{}
	}
}

func (w *walker) takeCore() bool {
	select {
	case w.cores <- struct{}{}:
		return true
	default:
		return false
	}
}

// step opens, visits and enters one entry.
func (w *walker) step(ctx context.Context, dir *node, e dirent) {
	if ctx.Err() != nil {
		return
	}
	n := &node{parent: dir, name: e.name, depth: dir.depth + 1, fenced: dir.fenced}
	switch err := w.open(n, e.kind); {
	case errors.Is(err, unix.ENOENT):
		return
	case errors.Is(err, unix.EXDEV):
		w.list(&w.report.Mounts, n)
		return
	case err != nil:
		w.fail(n, err)
		return
	}
	defer n.close()
	if n.isDir() && !w.firstTime(n) {
		return
	}
	w.visited.Add(1)
	if err := w.visit(n); errors.Is(err, fs.SkipDir) {
		return
	} else if err != nil {
		w.fail(n, err)
	}
	if n.isDir() && n.depth >= MaxDepth {
		w.fail(n, errTooDeep)
	} else if n.isDir() {
		w.descend(ctx, n)
	}
}

// open opens n by its name in its parent. The kind is only the listing's hint,
// which saves a call; what n is comes from the descriptor.
func (w *walker) open(n *node, kind uint8) (err error) {
	openWith := func(flags uint64) (int, error) {
		return unix.Openat2(n.parent.fd, n.name, &unix.OpenHow{
			Flags:   flags | unix.O_NOFOLLOW | unix.O_CLOEXEC,
			Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
		})
	}
	readable := false
	if kind == unix.DT_DIR {
		n.fd, err = openWith(unix.O_RDONLY | unix.O_DIRECTORY)
		readable = err == nil
	} else if kind == unix.DT_REG && !w.pathOnly {
		n.fd, err = openWith(unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY)
		readable = err == nil
	}
	if !readable {
		if n.fd, err = openWith(unix.O_PATH); err != nil {
			return err
		}
	}
	if err := unix.Fstat(n.fd, &n.stat); err != nil {
		n.close()
		return err
	}
	if n.isDir() && !readable {
		// If this fails too, the folder is still visited, and reading it reports why.
		if fd, err := unix.Openat(n.fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
			n.close()
			n.fd = fd
		}
	}
	return nil
}

func (w *walker) firstTime(dir *node) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, seen := w.entered[dir.inode()]
	w.entered[dir.inode()] = struct{}{}
	return !seen
}

// fail lists an entry that could not be handled. A fault that is not about one
// entry, such as a full disk, ends the walk instead.
func (w *walker) fail(n *node, err error) {
	for _, local := range []error{fs.ErrPermission, errTooDeep, errSetgid, unix.ESTALE, unix.E2BIG} {
		if errors.Is(err, local) {
			w.list(&w.report.Failed, n)
			return
		}
	}
	w.stop(fmt.Errorf("%q: %w", n.path(), err))
}

var (
	errTooDeep = errors.New("folders are nested too deeply")
	errSetgid  = errors.New("changing the ACL would clear the setgid bit, as the owner is not in the folder's group")
)
