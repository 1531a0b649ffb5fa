package guard

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/safetext"
)

// A mainDir is the git directory of a repository that is not a linked worktree. It
// has no use for a commondir file, which makes git take hooks and settings from
// wherever that says.
type mainDir struct {
	path string
	fd   int
}

// holdMainDirs keeps those that belong to the owner or the agent open, so that no
// later chmod or rename puts one out of reach.
func holdMainDirs(v *view, git gitLayout) (dirs []mainDir) {
	for _, r := range git.repos {
		dir := v.found[r.gitDir]
		if r.linked() || !v.cfg.ours(dir.stat.Uid) {
			continue
		}
		fd, err := unix.FcntlInt(uintptr(dir.fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			v.fail(fmt.Errorf("keep %s open: %w", safetext.Line(r.gitDir), err))
			break
		}
		dirs = append(dirs, mainDir{r.gitDir, fd})
	}
	return dirs
}

// setAside renames each commondir. This is the one thing done with root's access,
// as the agent could take the owner's away with a chmod: it is a fixed name, in a
// folder that the owner opened and could unlock, and nothing is overwritten.
func (s *Session) setAside() error {
	var failures []error
	for _, dir := range s.mainDirs {
		path, name := dir.path+"/commondir", "commondir.set-aside-"+strings.ToLower(rand.Text()[:8])
		var st unix.Stat_t
		err := unix.Fstatat(dir.fd, "commondir", &st, unix.AT_SYMLINK_NOFOLLOW)
		if err == nil {
			err = unix.Renameat2(dir.fd, "commondir", dir.fd, name, unix.RENAME_NOREPLACE)
		}
		if errors.Is(err, unix.EINVAL) { // no such flag on this filesystem; nobody can guess the name
			err = unix.Renameat(dir.fd, "commondir", dir.fd, name)
		}
		if err == nil {
			s.note(Notice{Event: SetAside, Path: s.cfg.shown(path), Detail: name})
		} else if !errors.Is(err, unix.ENOENT) {
			failures = append(failures, fmt.Errorf("set aside %s: %w", safetext.Line(path), err))
		}
	}
	return errors.Join(failures...)
}
