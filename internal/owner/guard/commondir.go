package guard

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/safetext"
)

// A mainDir is the git directory of a repository that is not a linked worktree. It
// has no use for a commondir file, which makes git take hooks and settings from
// wherever that says.
type mainDir struct {
	path string
	file *os.File
	ours bool // it belongs to the owner or the agent
}

// holdMainDirs keeps them open, so that no
// later chmod or rename puts one out of reach.
func holdMainDirs(v *view, git gitLayout) (dirs []mainDir) {
	for _, r := range git.repos {
		dir := v.found[r.gitDir]
		if r.linked() {
			continue
		}
		fd, err := unix.FcntlInt(uintptr(dir.fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			v.fail(fmt.Errorf("keep %s open: %w", safetext.Line(r.gitDir), err))
			break
		}
		dirs = append(dirs, mainDir{r.gitDir, os.NewFile(uintptr(fd), r.gitDir), v.cfg.ours(dir.stat.Uid)})
	}
	return dirs
}

// setAside has each commondir renamed. Root does that, as the agent could take the
// owner's access away with a chmod. In somebody else's folder the agent cannot, and
// can have made one only where the owner can rename it.
func (s *Session) setAside() error {
	var failures []error
	for _, dir := range s.mainDirs {
		var st unix.Stat_t
		if errors.Is(unix.Fstatat(int(dir.file.Fd()), "commondir", &st, unix.AT_SYMLINK_NOFOLLOW), unix.ENOENT) {
			continue
		}
		path := dir.path + "/commondir"
		rename := s.cfg.SetAside
		if !dir.ours {
			rename = func(dir *os.File) (string, error) { return safepath.RenameAside(dir, "commondir") }
		}
		if name, err := rename(dir.file); !dir.ours && errors.Is(err, unix.EACCES) {
			continue
		} else if err != nil {
			failures = append(failures, fmt.Errorf("set aside %s: %w", safetext.Line(path), err))
		} else if name != "" {
			s.note(Notice{Event: SetAside, Path: s.cfg.shown(path), Detail: name})
		}
	}
	return errors.Join(failures...)
}
