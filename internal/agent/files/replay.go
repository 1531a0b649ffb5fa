package files

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/osthread"
)

// A replayer is a server that also tells its callers' inotify watches of changes made
// outside the mount. The kernel raises an event only for what is done through the mount. So a thread
// repeats each change there, and the server, which knows that thread, only pretends to carry it out.
// As no real file changes, no new event follows.
//
// A rename is reported as a removal and a creation.
type replayer struct {
	*server
	mount int

	// password is a name that the thread looks up to make itself known. thread is then its id, as requests give it.
	password string
	thread   atomic.Uint32
	// shown is what the thread's lookups find: truth, nothing, or a file of some kind.
	shown atomic.Uint32

	// changing is held for reading from a caller's change until that is recorded.
	changing sync.RWMutex
	mu       sync.Mutex
	reported map[string]report // by path
}

const (
	truth   = 0
	nothing = 1
)

// A report is the last that callers have been told of a path.
type report struct {
	version
	// own says that a caller made the change, so the kernel has raised its events already.
	own bool
}

// version is zero if there is no file.
type version struct {
	inode    uint64
	size     int64
	modified unix.Timespec
}

const (
	// Each pause gathers changes, of which a batch of so many bytes is then replayed. The
	// kernel's queue holds the rest, and drops what is beyond fs.inotify.max_queued_events.
	replayPause = 30 * time.Millisecond
	batchSize   = 32 << 10
	mostReports = 1 << 14
)

// startReplayer must be called before any file is served.
func startReplayer(s *server, mount, connection int) (*replayer, error) {
	var err error
	if s.watches, err = newWatches(); err != nil {
		return nil, err
	}
	r := &replayer{server: s, mount: mount, password: rand.Text(), reported: map[string]report{}}
	started := make(chan error, 1)
	go func() {
		err := osthread.Run(func() error {
			// Not even SIGKILL ends a thread whose request the server has read. Only the last close
			// of the connection does, so this thread must not hold that open.
			err := os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_FILES))
			if err == nil {
				err = unix.Close(connection)
			}
			if started <- err; err != nil {
				return nil
			}
			return r.run()
		})
		if err != nil {
			slog.Warn("containers are no longer told of changed files", "error", err)
		}
	}()
	return r, <-started
}

func (r *replayer) run() error {
	_ = unix.Fstatat(r.mount, r.password, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW) // there is no such file
	if r.thread.Load() == 0 {
		return errors.New("the file server cannot tell its own requests from others")
	}
	buffer := make([]byte, batchSize)
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(r.watches.inotify), Events: unix.POLLIN}}, -1); errors.Is(err, unix.EINTR) {
			continue
		}
		time.Sleep(replayPause)
		n, err := unix.Read(r.watches.inotify, buffer)
		if err != nil {
			return os.NewSyscallError("read", err)
		}
		for _, e := range r.watches.parse(buffer[:n], r.nodes) {
			r.replay(e)
		}
	}
}

// look returns the version and the mode of what is at a path.
func (r *replayer) look(p string) (version, uint32, error) {
	f, err := r.open(p, unix.O_PATH)
	if errors.Is(err, unix.ENOENT) {
		return version{}, 0, nil
	} else if err != nil {
		return version{}, 0, err
	}
	defer f.close()
	return version{f.Ino, f.Size, f.Mtim}, f.Mode, nil
}

// record returns the path's previous report.
func (r *replayer) record(p string, now report) (before report, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before, known = r.reported[p]
	if len(r.reported) >= mostReports {
		clear(r.reported) // at worst a change is reported twice
	}
	now.own = now.own || before.own && before.version == now.version
	r.reported[p] = now
	return before, known
}

// onlyAttributes reports whether the event leaves the content and the name alone.
func (e *event) onlyAttributes() bool { return e.mask&^unix.IN_ISDIR == unix.IN_ATTRIB }

// news returns the mode of what is at the event's path, unless callers have been told of it. That includes a change of attributes
// which leaves the version alone: widening a mode for root is one, and a watcher that then read the file again would never end.
func (r *replayer) news(e *event) (mode uint32, isNew bool) {
	r.changing.Lock()
	defer r.changing.Unlock()
	now, mode, err := r.look(e.path)
	if err != nil {
		return 0, false
	}
	before, known := r.record(e.path, report{version: now})
	told := known && before.version == now && (before.own || e.onlyAttributes())
	return mode, !told
}

// replay goes by what is at the path now. If a call fails, the path has changed again, and another event follows.
func (r *replayer) replay(e *event) {
	mode, isNew := r.news(e)
	if !isNew {
		return
	}
	kind := mode & unix.S_IFMT
	switch {
	case kind == 0 && e.mask&unix.IN_ISDIR != 0:
		r.pretend(e, unix.S_IFDIR, func(folder int) error { return unix.Unlinkat(folder, e.name, unix.AT_REMOVEDIR) })
	case kind == 0:
		r.pretend(e, unix.S_IFREG, func(folder int) error { return unix.Unlinkat(folder, e.name, 0) })
	case e.onlyAttributes():
		r.touch(e.path, unix.UTIME_NOW)
	case e.mask&arrived == 0 || r.nodes.named(e.folder, e.name) != nil: // to deny a known name would undo the mounts on it
		r.modify(e.path, mode)
	case kind == unix.S_IFDIR:
		r.pretend(e, nothing, func(folder int) error { return unix.Mkdirat(folder, e.name, 0) })
	default:
		r.pretend(e, nothing, func(folder int) error { return unix.Mknodat(folder, e.name, unix.S_IFREG, 0) })
		r.modify(e.path, mode)
	}
}

// through calls op with a descriptor of a path on the mount, and never of a real file.
func (r *replayer) through(p string, flags int, op func(fd int) error) {
	fd, err := resolve(r.mount, "."+p, flags)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	if st, err := peek(fd); err == nil && unix.Mkdev(st.Dev_major, st.Dev_minor) == r.device {
		_ = op(fd)
	}
}

// pretend calls op with the event's folder, in which the kernel meanwhile finds what is shown.
func (r *replayer) pretend(e *event, shown uint32, op func(folder int) error) {
	r.through(path.Dir(e.path), unix.O_PATH, func(folder int) error {
		r.shown.Store(shown)
		defer r.shown.Store(truth)
		return op(folder)
	})
}

// touch raises IN_ATTRIB if it is to set both times, and IN_MODIFY if it omits the time of access.
func (r *replayer) touch(p string, accessed int64) {
	r.through(p, unix.O_PATH, func(fd int) error {
		return unix.UtimesNanoAt(fd, "", []unix.Timespec{{Nsec: accessed}, {Nsec: unix.UTIME_NOW}}, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW)
	})
}

// modify also raises IN_CLOSE_WRITE, except for a program, which could not be executed meanwhile.
func (r *replayer) modify(p string, mode uint32) {
	r.touch(p, unix.UTIME_OMIT)
	if mode&unix.S_IFMT == unix.S_IFREG && mode&0o111 == 0 {
		r.through(p, unix.O_WRONLY, func(int) error { return nil })
	}
}
