package guard

import (
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/git"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/safepath"
)

// A linked worktree that the agent has made gets no covers, so that a later session can
// use and remove it. It is one that appeared while a session ran, in a place that the
// session could write. That session could change its records at will in any case.

// worktreeMark tells a worktree's directory from a later one of the same name.
func (v *view) worktreeMark(gitDir string) string {
	at := v.resolve(gitDir)
	if !at.item.is(unix.S_IFDIR) || at.path != gitDir {
		return ""
	}
	return fmt.Sprintf("%s %d %s", v.cfg.shown(gitDir), at.item.stat.Ino, safepath.Birth(gitDir))
}

func (f *finder) isAgentsWorktree(gitDir string) bool {
	if f.cfg.Copies == nil {
		return false
	} else if f.noted == nil {
		noted, _ := f.cfg.Copies.Worktrees(nil) // without them, all are covered
		f.noted = append([]string{}, noted...)
	}
	mark := f.worktreeMark(gitDir)
	return mark != "" && slices.Contains(f.noted, mark)
}

// noteWorktrees notes those that the session has made, and forgets those that are gone.
func (s *Session) noteWorktrees() error {
	f := finder{view: newView(&s.cfg, nil)}
	defer f.close()
	var present, made []string
	for _, r := range s.git.repos {
		for _, e := range f.entries(f.resolve(r.gitDir + "/worktrees")) {
			gitDir := r.gitDir + "/worktrees/" + e.Name()
			mark := f.worktreeMark(gitDir)
			present = append(present, mark)
			if covered := slices.ContainsFunc(s.git.repos, func(r repo) bool { return r.gitDir == gitDir }); !covered && f.liesInSandbox(gitDir) {
				made = append(made, mark)
			}
		}
	}
	if len(made) == 0 || f.err != nil {
		return f.err
	}
	_, err := s.cfg.Copies.Worktrees(func(noted []string) []string {
		return slices.DeleteFunc(present, func(mark string) bool { return !slices.Contains(made, mark) && !slices.Contains(noted, mark) })
	})
	return err
}

// liesInSandbox reports whether a worktree's files are in a place that the agent can write.
func (f *finder) liesInSandbox(gitDir string) bool {
	dotGit := filepath.Clean(f.pointer(gitDir+"/gitdir", "", gitDir))
	within := func(dir string) bool { return safepath.Within(dotGit, dir) }
	if within("/tmp") || within("/var/tmp") { // the owner has others of these names
		// The path is the agent's word, and the answer tells it of nothing but its own repository.
		return within(f.cfg.Project.Dir) || !git.LeadsTo(dotGit, gitDir)
	}
	return within(f.cfg.Project.Dir) || within(layout.SandboxHome(f.cfg.Project.Name)) || slices.ContainsFunc(f.cfg.Write, within)
}
