package files

import (
	"errors"
	"math"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// Locks are taken on the real files, so the agent's and the owner's processes see them.
// A lock of flock's belongs to its handle. A record lock belongs to a process, which
// may have several handles or share one. So each process that locks a file gets an open
// file of its own here, and its locks become locks of that open file.
type locks struct {
	mu      sync.Mutex
	holders map[fileID]map[uint64]*holder // by the kernel's number for the process
	claims  map[fileID]claim
}

type holder struct {
	fd int
	// first is the handle through which the process first asked.
	first *handle
	// shares says that fd is a copy of that handle's descriptor, as the file could not be opened again.
	shares bool
}

// drop ends the locks on a file of the holders that match.
func (l *locks) drop(file fileID, matches func(owner uint64, h *holder) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for owner, h := range l.holders[file] {
		if matches(owner, h) {
			_ = unix.FcntlFlock(uintptr(h.fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK}) // closing a copy would not
			_ = unix.Close(h.fd)
			delete(l.holders[file], owner)
		}
	}
	if len(l.holders[file]) == 0 {
		delete(l.holders, file)
	}
}

// release ends the record locks that belong to a caller's open file, for which no Flush comes.
func (l *locks) release(closed *handle) {
	l.drop(closed.file, func(_ uint64, h *holder) bool { return h.first == closed })
	l.unclaim(closed)
}

// Flush comes with each close, which ends the process's record locks on the file.
func (s *server) Flush(_ <-chan struct{}, in *fuse.FlushIn) fuse.Status {
	s.locks.drop(s.nodes.handle(in.Fh).file, func(owner uint64, _ *holder) bool { return owner == in.LockOwner })
	return fuse.OK
}

// recordLock makes a call, which must not wait, on the open file that stands for the caller.
func (s *server) recordLock(in *fuse.LkIn, command int, lock *unix.Flock_t) error {
	h := s.nodes.handle(in.Fh)
	s.moving.RLock()
	defer s.moving.RUnlock()
	s.locks.mu.Lock()
	defer s.locks.mu.Unlock()
	own := s.locks.holders[h.file][in.Owner]
	if own == nil {
		var err error
		if own, err = s.newHolder(h); err != nil {
			return err
		}
		if s.locks.holders[h.file] == nil {
			s.locks.holders[h.file] = map[uint64]*holder{}
		}
		s.locks.holders[h.file][in.Owner] = own
	}
	if h.claims {
		lock.Start += lockShift
		defer func() { lock.Start = max(lock.Start-lockShift, 0) }()
	}
	return unix.FcntlFlock(uintptr(own.fd), command, lock)
}

func (s *server) newHolder(h *handle) (*holder, error) {
	for _, access := range []int{unix.O_RDWR, h.access} { // a later lock may come through another handle
		if f, err := s.reopen(h.file, s.nodes.path(h.node), access); err == nil {
			return &holder{fd: f.fd, first: h}, nil
		}
	}
	for _, other := range s.locks.holders[h.file] {
		if other.shares && other.first == h {
			return nil, unix.ENOLCK // the two would not exclude each other
		}
	}
	fd, err := duplicate(h.fd)
	return &holder{fd: fd, first: h, shares: true}, err
}

func toRecord(lock fuse.FileLock) *unix.Flock_t {
	record := &unix.Flock_t{Type: int16(lock.Typ), Start: int64(lock.Start)}
	if lock.End != math.MaxInt64 {
		record.Len = int64(lock.End - lock.Start + 1)
	}
	return record
}

// GetLk names no process, as the server sees none.
func (s *server) GetLk(_ <-chan struct{}, in *fuse.LkIn, out *fuse.LkOut) fuse.Status {
	record := toRecord(in.Lk)
	err := s.recordLock(in, unix.F_OFD_GETLK, record)
	out.Lk = fuse.FileLock{Typ: uint32(record.Type), Start: uint64(record.Start), End: math.MaxInt64}
	if record.Len > 0 {
		out.Lk.End = uint64(record.Start + record.Len - 1)
	}
	return status(err)
}

func (s *server) tryLock(in *fuse.LkIn) error {
	if in.LkFlags&fuse.LK_FLOCK == 0 {
		return s.recordLock(in, unix.F_OFD_SETLK, toRecord(in.Lk))
	}
	how := unix.LOCK_UN
	switch in.Lk.Typ {
	case unix.F_RDLCK:
		how = unix.LOCK_SH
	case unix.F_WRLCK:
		how = unix.LOCK_EX
	}
	return unix.Flock(int(in.Fh), how|unix.LOCK_NB)
}

// releaseTime is how long flock waits although it was told not to. The kernel reports
// a file's last close after the close has returned, so the lock in the way may be about to end.
const releaseTime = 20 * time.Millisecond

func (s *server) SetLk(cancel <-chan struct{}, in *fuse.LkIn) fuse.Status {
	if in.LkFlags&fuse.LK_FLOCK == 0 {
		return status(s.tryLock(in))
	}
	return s.awaitLock(cancel, in, time.After(releaseTime))
}

func (s *server) SetLkw(cancel <-chan struct{}, in *fuse.LkIn) fuse.Status {
	return s.awaitLock(cancel, in, nil)
}

// awaitLock tries again and again, because a call that waited could not be interrupted with its caller.
func (s *server) awaitLock(cancel <-chan struct{}, in *fuse.LkIn, limit <-chan time.Time) fuse.Status {
	const shortest, longest = 200 * time.Microsecond, 20 * time.Millisecond
	for pause := shortest; ; pause = min(2*pause, longest) {
		if err := s.tryLock(in); !errors.Is(err, unix.EAGAIN) {
			return status(err)
		}
		select {
		case <-cancel:
			return fuse.EINTR
		case <-limit:
			return status(s.tryLock(in))
		case <-time.After(pause):
		}
	}
}
