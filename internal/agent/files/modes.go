package files

import (
	"errors"
	"slices"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
)

// What a request needs of a file's mode.
const (
	read   = unix.S_IRUSR
	write  = unix.S_IWUSR
	search = unix.S_IXUSR
	change = write | search // a folder's names
)

const modeBits = 0o7777

// mayHave reports whether a file may be given a mode. On a folder the setgid bit lends nobody's
// rights, but the kernel would drop it silently from a folder of another group.
func (s *server) mayHave(f *file, mode uint32) bool {
	return mode&setID == 0 || mode&unix.S_ISUID == 0 && kindOf(&f.Stat_t) == unix.S_IFDIR && f.Gid == s.agent.Gid
}

// chmod sets the setgid bit only through a descriptor of the very file that was examined.
func (s *server) chmod(f *file, p string, mode uint32) error {
	if !s.mayHave(f, mode) {
		if kindOf(&f.Stat_t) == unix.S_IFDIR && mode == f.Mode&modeBits && f.Uid == s.agent.Uid {
			return nil // there is nothing to do
		}
		return unix.EPERM
	}
	err := unix.Fchmodat(f.fd, "", mode, unix.AT_EMPTY_PATH)
	if !errors.Is(err, unix.EOPNOTSUPP) || kindOf(&f.Stat_t) == unix.S_IFLNK {
		return err
	}
	// Before Linux 6.6 the file must be open, which O_PATH does not count as.
	if err := unix.Fchmod(f.fd, mode); !errors.Is(err, unix.EBADF) {
		return err
	}
	if kind := kindOf(&f.Stat_t); kind == unix.S_IFREG || kind == unix.S_IFDIR {
		if err := s.openAndSetMode(f, p, mode); !errors.Is(err, unix.EACCES) {
			return err
		}
	}
	// Only the name is left. A link that took the file's place just now would be followed,
	// which does nothing that the agent cannot do itself, as the mode has neither bit.
	err = s.inFolder(p, func(folder int, name string) error { return unix.Fchmodat(folder, name, mode&^setID, 0) })
	if err != nil || mode&setID == 0 {
		return err
	}
	return s.openAndSetMode(f, p, mode)
}

func (s *server) openAndSetMode(f *file, p string, mode uint32) error {
	opened, err := s.reopen(idOf(&f.Stat_t), p, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer opened.close()
	return unix.Fchmod(opened.fd, mode)
}

// A right is the mode bits that a request needs of a path. It also needs to search each folder above.
type right struct {
	path string
	bits uint32
}

// isRoot reports whether the caller has the first id of a project's range.
func isRoot(in *fuse.InHeader) bool {
	return in.Uid >= system.FirstID && in.Uid < system.EndID && (in.Uid-system.FirstID)%system.RangeSize == 0
}

// pastModes calls op. If a mode refuses it and the caller is root, it does what the agent could do: it adds
// the missing bits to the agent's own files, calls op again, and puts the modes back.
// That changes the file's ctime.
func (s *server) pastModes(in *fuse.InHeader, op func() error, rights ...right) error {
	err := s.withTrueModes(op)
	if !errors.Is(err, unix.EACCES) || !isRoot(in) {
		return err
	}
	s.widening.Lock()
	defer s.widening.Unlock()
	var undo []func()
	for _, r := range rights {
		for i, c := range []byte(r.path) {
			if c == '/' && i > 0 {
				undo = append(undo, s.widen(right{r.path[:i], search}))
			}
		}
		undo = append(undo, s.widen(r))
	}
	err = op()
	for _, restore := range slices.Backward(undo) {
		restore()
	}
	return err
}

func (s *server) withTrueModes(op func() error) error {
	s.widening.RLock()
	defer s.widening.RUnlock()
	return op()
}

// mayWiden reports whether a file is the agent's, and could get its present mode back.
func (s *server) mayWiden(f *file) bool {
	kind := kindOf(&f.Stat_t)
	return (kind == unix.S_IFREG || kind == unix.S_IFDIR) && f.Uid == s.agent.Uid && s.mayHave(f, f.Mode)
}

// widen grants a right if it can. Otherwise the request fails as it did before.
func (s *server) widen(r right) (restore func()) {
	nothing := func() {}
	f, err := s.open(r.path, unix.O_PATH)
	if err != nil {
		return nothing
	}
	defer f.close()
	if f.Mode&r.bits == r.bits || !s.mayWiden(f) {
		return nothing
	}
	before := f.Mode & modeBits
	wide := before | r.bits | read
	if s.chmod(f, r.path, wide) != nil {
		return nothing
	}
	held, err := s.reopen(idOf(&f.Stat_t), r.path, unix.O_RDONLY) // the request may rename it
	if err != nil {
		_ = s.chmod(f, r.path, before)
		return nothing
	}
	return func() {
		defer held.close()
		if unix.Fstat(held.fd, &held.Stat_t) == nil && held.Mode&modeBits == wide { // or somebody has set it since
			_ = unix.Fchmod(held.fd, before)
		}
	}
}
