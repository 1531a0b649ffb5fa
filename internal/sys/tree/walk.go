package tree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/safepath"
)

// minSharedFiles is the least number of files that are worth another goroutine.
const minSharedFiles = 64

// The reasons for which a walk leaves out what a folder holds. None of a walk's
// own errors contains a name from the tree.
var (
	ErrGone       = errors.New("the folder was removed or replaced")
	ErrMount      = fmt.Errorf("the folder is a mount point: %w", unix.EXDEV)
	ErrTooDeep    = errors.New("folders are nested too deeply")
	ErrUnreadable = errors.New("the folder cannot be read")
)

// An Entry is a name that a walk found in a folder.
type Entry[S any] struct {
	// Parent is the folder. It is open until the call that got the Entry returns.
	Parent *Dir
	// State is what the Walker's Enter returned for Parent.
	State S
	Name  string
	// Listed is the kind according to the folder's listing. It costs no system
	// call, but it may be out of date, and it is never Mount.
	Listed Kind
}

// A Walker goes through a tree that somebody else may be changing. It follows no
// link and enters no mount, not even a bind mount of the same filesystem. For each
// level and worker it holds one descriptor and one batch of names.
//
// S is what the caller keeps for each folder, such as its path. An error from
// Visit, Enter or Leave ends the walk.
type Walker[S any] struct {
	// MaxDepth is the level of the deepest entries that are visited. The entries
	// of the top folder are at level 1.
	MaxDepth int
	// Workers is how many goroutines may call the functions below at once.
	// Unless it is above 1, they all run on the goroutine that called Run.
	Workers int

	// Visit is told of each entry, a folder before its content and otherwise in
	// no order. It says whether to open the entry as a folder.
	Visit func(e Entry[S]) (descend bool, err error)
	// Enter, if set, gets the opened folder, and returns the State of its entries.
	// The walk reads this very descriptor, whatever has become of the name. It
	// gets folders that are unreadable or too deep as well. If it returns
	// fs.SkipDir, the folder is not read and Leave is not called.
	Enter func(e Entry[S], dir *Dir) (S, error)
	// Leave is called when all beneath a folder is done, or else with the reason
	// why the folder could not be opened or read to its end. It is not called
	// once the walk has been ended.
	Leave func(e Entry[S], reason error) error
}

// Run walks all that is beneath top, whose entries get state. It returns the error
// that ended the walk, or the reason why top could not be read.
func (w Walker[S]) Run(ctx context.Context, top *Dir, state S) error {
	if top == nil {
		return nil
	}
	// The folder is opened again, so that walks share no read position.
	fd, err := unix.Openat(top.fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	dir := &Dir{fd}
	defer dir.Close()

	r := &run[S]{Walker: w, busy: make(chan struct{}, max(w.Workers, 1))}
	r.busy <- struct{}{}
	ctx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	reason := r.folder(ctx, dir, state, 1)
	if ctx.Err() != nil || errors.Is(reason, ErrGone) {
		return context.Cause(ctx)
	}
	return reason
}

// A run is one walk in progress.
type run[S any] struct {
	Walker[S]
	stop context.CancelCauseFunc
	busy chan struct{} // holds a token for each goroutine that is working
}

// folder handles the entries of dir, which are at level depth. It returns when all
// beneath them is done, with the reason why dir was not read to its end.
func (r *run[S]) folder(ctx context.Context, dir *Dir, state S, depth int) error {
	if depth > r.MaxDepth {
		return ErrTooDeep
	}
	var others sync.WaitGroup
	shared := false
	defer func() {
		if shared { // another goroutine may work while this one waits
			<-r.busy
			others.Wait()
			r.busy <- struct{}{}
		}
	}()
	// handle gives entries to an idle worker if they are worth it, or else does them here.
	handle := func(entries []dirent, worthSharing bool) {
		work := func() {
			for _, e := range entries {
				if err := r.entry(ctx, Entry[S]{dir, state, e.name, e.kind}, depth); err != nil {
					r.stop(err)
					return
				}
			}
		}
		if !worthSharing || !r.takeWorker() {
			work()
			return
		}
		shared = true
		others.Go(func() {
			work()
			<-r.busy
		})
	}
	for ctx.Err() == nil {
		files, folders, err := dir.readBatch()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for i := range folders {
			handle(folders[i:i+1], len(folders) > 1)
		}
		handle(files, len(files) >= minSharedFiles)
	}
	return ctx.Err()
}

func (r *run[S]) takeWorker() bool {
	select {
	case r.busy <- struct{}{}:
		return true
	default:
		return false
	}
}

// entry handles e and all beneath it. An error ends the walk.
func (r *run[S]) entry(ctx context.Context, e Entry[S], depth int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if descend, err := r.Visit(e); err != nil || !descend {
		return err
	}
	dir, reason := e.Parent.openFolder(e.Name)
	if dir == nil {
		return r.Leave(e, reason)
	}
	defer dir.Close()
	var state S
	if r.Enter != nil {
		var err error
		if state, err = r.Enter(e, dir); errors.Is(err, fs.SkipDir) {
			return nil
		} else if err != nil {
			return err
		}
	}
	if reason == nil {
		reason = r.folder(ctx, dir, state, depth+1)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return r.Leave(e, reason)
}

// openFolder opens the entry name for listing. A folder that cannot be read is
// returned as an O_PATH descriptor, together with ErrUnreadable.
func (d *Dir) openFolder(name string) (*Dir, error) {
	// Opening a mount could hang on a dead server, or trigger an automount.
	if err := refuseMount(d.fd, name); err != nil {
		return nil, err
	}
	const flags = unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	var unreadable error
	fd, err := unix.Openat(d.fd, name, flags|unix.O_RDONLY, 0)
	if err != nil && !safepath.IsGone(err) {
		unreadable = fmt.Errorf("%w: %w", ErrUnreadable, err)
		fd, err = unix.Openat(d.fd, name, flags|unix.O_PATH, 0)
	}
	if err != nil {
		return nil, reasonFor("openat", err)
	}
	dir := &Dir{fd}
	// The name may have changed hands since the first check, so this one decides.
	if err := refuseMount(fd, ""); err != nil {
		dir.Close()
		return nil, err
	}
	return dir, unreadable
}

// refuseMount returns ErrMount if name, or at itself if name is empty, is a mount
// point. It asks for no field, so the kernel answers without the filesystem's
// server, and for another user's FUSE mount too.
func refuseMount(at int, name string) error {
	var st unix.Statx_t
	switch err := unix.Statx(at, name, cachedStat|unix.AT_EMPTY_PATH, 0, &st); {
	case err != nil:
		return reasonFor("statx", err)
	case st.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT == 0:
		return errors.New("the kernel does not say which folders are mount points")
	case st.Attributes&(unix.STATX_ATTR_MOUNT_ROOT|unix.STATX_ATTR_AUTOMOUNT) != 0:
		return ErrMount
	}
	return nil
}

// cachedStat makes statx follow no link, mount nothing and ask no server.
const cachedStat = unix.AT_SYMLINK_NOFOLLOW | unix.AT_NO_AUTOMOUNT | unix.AT_STATX_DONT_SYNC

// reasonFor turns the error of a system call into a reason for Leave.
func reasonFor(call string, err error) error {
	if safepath.IsGone(err) {
		return ErrGone
	}
	return os.NewSyscallError(call, err)
}

// A Visitor is told of an entry, and says whether to descend into it.
type Visitor func(parent *Dir, name, path string, info Info) (bool, error)

// Walk is a Walker for callers that want each entry's path and Info. It calls visit
// for each entry beneath d, a folder before its content and otherwise in no order.
// Paths start with prefix. A folder whose path is too long for a system call is not
// entered.
func (d *Dir) Walk(prefix string, visit Visitor) error { return d.walk(prefix, visit, false) }

// WalkFolders is Walk for the folders alone.
func (d *Dir) WalkFolders(prefix string, visit Visitor) error { return d.walk(prefix, visit, true) }

func (d *Dir) walk(prefix string, visit Visitor, onlyFolders bool) error {
	return Walker[string]{
		MaxDepth: unix.PathMax, // the limit on paths is reached first
		Visit: func(e Entry[string]) (bool, error) {
			if onlyFolders && e.Listed != Folder {
				return false, nil
			}
			info, err := e.Parent.Stat(e.Name)
			if err != nil || info.Kind == Absent {
				return false, err
			}
			path := e.State + e.Name
			descend, err := visit(e.Parent, e.Name, path, info)
			return descend && info.Kind == Folder && len(path) < unix.PathMax, err
		},
		Enter: func(e Entry[string], _ *Dir) (string, error) {
			return e.State + e.Name + "/", nil
		},
		Leave: func(_ Entry[string], reason error) error {
			if errors.Is(reason, ErrGone) {
				return nil
			}
			return reason
		},
	}.Run(context.Background(), d, prefix)
}
