package files

// The users of an SQLite database in WAL mode share its "-shm" file as memory. A mapping of this
// mount is not one of the real file, so users on both sides would lose each other's transactions.
// The server therefore claims such a file while one of its callers has it open, and SQLite
// elsewhere finds the database locked.

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// inUseByte is the one on which each of SQLite's connections holds a read lock.
	inUseByte = 128
	// lockShift moves the callers' own locks on a claimed file out of the claim's way.
	lockShift = 1 << 40
)

type claim struct{ fd, handles int }

// claim gives EBUSY if the handle is for such a file, and that is in use elsewhere.
func (l *locks) claim(h *handle, path string) error {
	if h.access != unix.O_RDWR || !strings.HasSuffix(path, "-shm") {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.claims[h.file]
	if c.handles == 0 {
		err := unix.FcntlFlock(uintptr(h.fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: inUseByte, Len: 1})
		if errors.Is(err, unix.EAGAIN) {
			return unix.EBUSY
		} else if err != nil {
			return err
		}
		if c.fd, err = duplicate(h.fd); err != nil { // the lock lasts until this is closed too
			return err
		}
	}
	l.claims[h.file], h.claims = claim{c.fd, c.handles + 1}, true
	return nil
}

func (l *locks) unclaim(h *handle) {
	if !h.claims {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.claims[h.file]; c.handles > 1 {
		l.claims[h.file] = claim{c.fd, c.handles - 1}
	} else {
		_ = unix.Close(c.fd)
		delete(l.claims, h.file)
	}
}
