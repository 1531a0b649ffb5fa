package guard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"agentuser/internal/owner/copies"
	"agentuser/internal/sys/hint"
)

// anyName asks to hear of every name in a folder. No file can have it.
const anyName = copies.AnyName

// A Watcher guards all of a project's sessions. They share one inotify instance,
// because instances are few and closing one takes milliseconds.
//
// All guards run as one service account, so the kernel's limits on that account's
// instances and watches are shared by all projects in use, and cost their owners nothing.
type Watcher struct {
	inotify *os.File
	fd      int // inotify's; File.Fd would make reads block
	running sync.WaitGroup
	// copyTurns is for copies.Open.
	copyTurns sync.Mutex

	mu       sync.Mutex
	closed   bool
	watches  map[int]map[*listener]map[string]bool // by watch descriptor: who cares for which names
	searches map[string]*searchQueue               // by project folder
	surveys  map[surveyed]surveys
}

// NewWatcher starts a Watcher. Close it when every session has ended.
func NewWatcher() (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, hint.Errorf("cannot watch protected files: %w", err).
			Next("Raise the limit with: sudo sysctl fs.inotify.max_user_instances=1024")
	}
	w := &Watcher{
		inotify: os.NewFile(uintptr(fd), "inotify"), fd: fd,
		watches: map[int]map[*listener]map[string]bool{}, searches: map[string]*searchQueue{}, surveys: map[surveyed]surveys{},
	}
	w.running.Go(w.listen)
	return w, nil
}

// Close waits for searches that are under way, so that what they find is logged.
func (w *Watcher) Close() error {
	w.mu.Lock()
	w.closed = true
	err := w.inotify.Close()
	w.mu.Unlock()
	w.running.Wait()
	return err
}

// watch wakes l whenever name in the open folder dir is made, replaced, written or removed,
// and returns the watch's descriptor.
func (w *Watcher) watch(l *listener, dir int, name string) (int, error) {
	const events = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_MOVED_FROM
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return 0, os.ErrClosed
	}
	// IN_MASK_ADD, since replacing a watch's mask can lose an event.
	wd, err := unix.InotifyAddWatch(w.fd, fdPath(dir), events|unix.IN_ONLYDIR|unix.IN_MASK_ADD)
	if errors.Is(err, unix.ENOSPC) {
		return 0, hint.Errorf("cannot watch protected files: the inotify watches are used up").
			Next("Raise the limit with: sudo sysctl fs.inotify.max_user_watches=524288")
	} else if err != nil {
		return 0, os.NewSyscallError("inotify_add_watch", err)
	}
	if w.watches[wd] == nil {
		w.watches[wd] = map[*listener]map[string]bool{}
	}
	if w.watches[wd][l] == nil {
		w.watches[wd][l] = map[string]bool{}
	}
	w.watches[wd][l][name] = true
	return wd, nil
}

// rewatch narrows what l hears of from the watches in before to those in now.
func (w *Watcher) rewatch(l *listener, before, now map[int]map[string]bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for wd := range before {
		if now[wd] != nil {
			w.watches[wd][l] = now[wd]
			continue
		}
		if delete(w.watches[wd], l); len(w.watches[wd]) == 0 {
			delete(w.watches, wd)
			if !w.closed {
				_, _ = unix.InotifyRmWatch(w.fd, uint32(wd)) // fails if the folder is gone
			}
		}
	}
}

// listen only wakes sessions, so one that is slow delays no other.
func (w *Watcher) listen() {
	buf := make([]byte, 32<<10)
	for {
		size, err := w.inotify.Read(buf)
		if errors.Is(err, os.ErrClosed) {
			return
		} else if err != nil {
			panic(err) // nothing would be renewed, and the guard's end ends its sessions
		}
		w.mu.Lock()
		for rest := buf[:size]; len(rest) > 0; {
			// struct inotify_event: wd, mask, cookie, len, name.
			wd, mask := int(int32(binary.NativeEndian.Uint32(rest))), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			w.dispatch(wd, mask, bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00"))
			rest = rest[end:]
		}
		w.mu.Unlock()
	}
}

func (w *Watcher) dispatch(wd int, mask uint32, name []byte) {
	if mask&unix.IN_Q_OVERFLOW != 0 {
		for _, listeners := range w.watches {
			for l := range listeners {
				l.wake()
			}
		}
	}
	for l, names := range w.watches[wd] {
		if len(name) == 0 || names[string(name)] || names[anyName] {
			l.wake()
		}
	}
}
