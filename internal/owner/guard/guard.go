// Package guard keeps an agent from getting code run as the owner through files in
// the project, and keeps hidden files hidden.
//
//	session, err := watcher.Begin(cfg, namespace.Cover) // before the command starts
//	...
//	notices := session.End(guard.WaitBriefly) // once its processes are gone
//
// Begin works out the covers: the policy's hide and protect lists, whatever git
// would read hooks or settings from, and a pin on each folder above. The kernel
// drops a cover when the owner replaces its file, so the session watches and covers
// again, and gives up the sandbox if it cannot. End names the files that no cover could protect and that have changed.
//
// This runs in a helper that has the owner's access to files and no privilege; the
// keeper makes the mounts. It reads by descriptor and within fixed limits, looks up
// nothing outside the project on an agent's word, and runs no program.
//
// Where it can, it gives the agent a copy of its own in place of a read-only cover (copies.go).
//
// A Session guards one project's folder. A sandbox has one for each project that it
// reaches (sandbox.go), by whatever route (routes.go).
//
// It is best effort. Between the owner's replacing a file and the new cover, the
// agent can open it. A file that does not exist cannot be covered. Below the top of
// the project, changes are told by the file's change time, which moving a folder
// leaves alone.
//
// A folder that the agent makes in .claude, .codex or .gemini is named by the last session
// to end, and not at all if that session's guard is killed. If the guard or the keeper is
// killed before a commondir is set aside, the file stays until the next session.
package guard

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agentuser/internal/model/cover"
	"agentuser/internal/model/record"
	"agentuser/internal/owner/copies"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/tree"
)

// These two entries of Config.Protect stand for more than their own paths.
const (
	gitHooks  = ".git/hooks"  // and core.hooksPath, for submodules too
	gitConfig = ".git/config" // and config.worktree and included files, likewise
)

// How long End may wait for the search of the whole tree.
const (
	WaitBriefly     = 25 * time.Millisecond // a program is waiting
	WaitForTerminal = 2 * time.Second       // a person will read the result
)

// Config describes one session.
type Config struct {
	Project *record.Project
	Owner   people.User
	// Hide and Protect are the policy's lists: clean paths, relative to the project.
	Hide, Protect []string
	// Write lists the policy's other writable paths, without links. Those that are repositories,
	// such as a local remote, have their hooks and settings guarded too.
	Write []string
	// HideOnly is for a draft, whose writes do not reach the project. Nothing is
	// protected, set aside or reported as changed.
	HideOnly bool
	// Visitor is the folder of the project whose sandbox this is, if that is another.
	Visitor string
	// Copies, if set, holds the agent's own copies of the protected files. None is made
	// of Withheld, which are the paths that other projects keep from agents.
	Copies   *copies.Store
	Withheld []string
	// NoSearch leaves out End's search of the whole tree.
	NoSearch bool
	// Lost is called if the covers cannot be renewed. The sandbox must then end.
	Lost func(error)
	// Log gets every notice once, from any goroutine, and some after End has returned.
	Log func(Notice)
	// SetAside has root rename the commondir in a folder, and returns its new name, if there was one.
	SetAside func(dir *os.File) (string, error)

	writeRepos []string // the real paths of the repositories in Write
	// postponed, if set, says whether the cover of one of the agents' settings is to wait.
	postponed func(path string) bool
}

// inside reports whether path is in one of the guarded trees, or is the root of one.
func (c *Config) inside(path string) bool {
	return c.anyRoot(func(root string) bool { return root != "" && safepath.Within(path, root) })
}

// onTheWay reports whether path is inside, or is a folder above one of the trees.
func (c *Config) onTheWay(path string) bool {
	return c.inside(path) || c.anyRoot(func(root string) bool { return safepath.Within(root, path) })
}

func (c *Config) anyRoot(is func(root string) bool) bool {
	return is(c.Project.Dir) || is(c.Project.GitCommonDir) || slices.ContainsFunc(c.writeRepos, is)
}

// below is inside without the roots, which are never covered.
func (c *Config) below(path string) bool { return c.inside(filepath.Dir(path)) }

func (c *Config) ours(uid uint32) bool { return uid == c.Owner.UID || uid == c.Project.UID }

func (c *Config) shown(path string) string {
	return strings.TrimPrefix(path, cmp.Or(c.Visitor, c.Project.Dir)+"/")
}

func (c *Config) protects(rel string) bool {
	return slices.ContainsFunc(c.Protect, func(entry string) bool { return safepath.Within(rel, entry) })
}

func (c *Config) guardsGit() bool {
	return !c.HideOnly && (c.protects(gitHooks) || c.protects(gitConfig))
}

// A Session guards one folder for one sandbox. Begin, then the renewal of
// the covers, then End own its state.
type Session struct {
	watcher *Watcher
	cfg     Config
	apply   func([]cover.Cover) error
	started int64

	listener listener
	renewal  coalescer
	stop     context.CancelFunc

	git      gitLayout
	mainDirs []mainDir
	baseline baseline
	hookDirs map[string]bool
	withheld []string // of the first plan
	copying  copying
	notices  []Notice
	partial  bool
	searched <-chan struct{} // after End: closed once all is logged
}

// Begin applies a session's covers, and goes on applying them until End, whenever
// one may have been dropped or a new one is due. apply must leave covers that are in
// force alone; it is never called concurrently. The cost depends on the number of
// covers, not on the size of the tree. After an error, start no command.
func (w *Watcher) Begin(cfg Config, apply func([]cover.Cover) error) (*Session, error) {
	s := &Session{
		watcher: w, cfg: cfg, apply: apply, started: tree.Now(),
		renewal: newCoalescer(), baseline: baseline{}, hookDirs: map[string]bool{}, copying: copying{syncing: newCoalescer()},
	}
	s.listener, s.copying.listener = listener{watcher: w, wake: s.wake}, listener{watcher: w, wake: s.wake}
	if cfg.Copies != nil {
		s.cfg.postponed = s.postponed
	}
	covers, err := s.look(true)
	if err = errors.Join(err, s.setAside()); err == nil {
		err = apply(covers)
	}
	if err != nil {
		s.release()
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	go s.renewal.run(ctx, s.keepCovered)
	go s.copying.syncing.run(ctx, s.keepCopied)
	return s, nil
}

// look plans the covers. It watches each name before it looks it up, so that no
// change falls between the two. After an error, the covers are those it could find.
func (s *Session) look(first bool) (covers []cover.Cover, err error) {
	err = s.listener.follow(func(watch func(int, string) error) (err error) {
		covers, err = s.plan(first, watch)
		return err
	})
	return covers, err
}

func (s *Session) plan(first bool, watch func(dir int, name string) error) (covers []cover.Cover, err error) {
	if first && s.cfg.guardsGit() {
		s.cfg.writeRepos = findWriteRepos(s.cfg)
	}
	v := newView(&s.cfg, watch)
	defer v.close()
	if first && s.cfg.guardsGit() {
		s.git = findRepos(v)
		s.mainDirs = holdMainDirs(v, s.git)
	}
	p := makePlan(v, s.git)
	if s.cfg.Copies != nil && v.err == nil {
		s.useCopies(p, first)
	}
	if first {
		s.withheld = p.withheld
	}
	covers, v.watch = p.covers.list(), nil
	for path := range p.protected {
		s.baseline.add(v, path)
	}
	for _, dir := range p.hookDirs {
		if len(s.hookDirs) < maxLookups {
			s.hookDirs[dir] = true
		}
	}
	if first && !s.cfg.HideOnly {
		for _, rel := range slices.Concat(usualPlaces(), s.cfg.Protect) {
			s.baseline.add(v, under(s.cfg.Project.Dir, rel))
		}
	}
	return covers, v.err
}

func (s *Session) wake() {
	s.renewal.ask()
	s.copying.syncing.ask()
}

func (s *Session) keepCovered() {
	if err := s.renew(); err != nil {
		s.cfg.Lost(err)
		s.noteFailure(err)
	}
}

// renew tries more than once, as a look can fall in the middle of the owner's work.
func (s *Session) renew() (err error) {
	for range 3 {
		asideErr := s.setAside()
		covers, lookErr := s.look(false)
		if err = cmp.Or(s.apply(covers), lookErr, asideErr); err == nil {
			break
		}
	}
	return err
}

func (s *Session) noteFailure(err error) {
	if err != nil {
		s.note(Notice{Event: Failed, Detail: err.Error()})
	}
}

// note logs a notice and keeps it for End, unless it repeats an earlier one.
func (s *Session) note(n Notice) {
	repeats := func(old Notice) bool { return old == n || n.Event == SetAside && old.Path == n.Path }
	if len(s.notices) < maxNotices && !slices.ContainsFunc(s.notices, repeats) {
		s.notices = append(s.notices, n)
		s.cfg.Log(n)
	}
}

func (s *Session) release() {
	s.listener.release()
	s.copying.listener.release()
	for _, dir := range s.mainDirs {
		_ = dir.file.Close()
	}
}

// End stops guarding and returns what the owner should be told. Call it once, when
// the sandbox's processes are gone.
//
// It always sets aside a commondir and compares hooks, protected and usual places.
// The search of the whole tree gets at most wait, and none if the project's last
// search took longer. What that finds later goes only to Config.Log.
func (s *Session) End(wait time.Duration) []Notice {
	s.stop()
	<-s.renewal.stopped
	s.noteFailure(s.setAside())
	<-s.copying.syncing.stopped
	s.release()
	if s.cfg.HideOnly {
		return s.notices
	} else if s.cfg.Copies != nil {
		s.endCopies()
	}
	q := &search{cfg: &s.cfg, since: s.started, compared: map[string]bool{}, done: make(chan struct{})}
	notices := slices.Concat(s.notices, s.compare(q.compared))
	if s.cfg.NoSearch {
		return notices
	}
	s.searched = q.done
	if s.watcher.enqueue(q) <= wait {
		select {
		case <-q.done:
			return append(notices, q.found...)
		case <-time.After(wait):
		}
	}
	s.partial = true
	return notices
}

// Partial reports whether End returned without the search's results.
func (s *Session) Partial() bool { return s.partial }

// compare logs and returns the changes to the baseline and to hooks, and fills compared for a search.
func (s *Session) compare(compared map[string]bool) (notices []Notice) {
	v := newView(&s.cfg, nil)
	defer v.close()
	changed := s.baseline.changed(v)
	for dir := range s.hookDirs {
		changed = append(changed, v.hooksSince(dir, s.started)...)
	}
	err := v.err
	for _, before := range s.baseline {
		compared[before.path] = true
	}
	slices.Sort(changed)
	for _, path := range slices.Compact(changed) {
		compared[path] = true
		notices = append(notices, Notice{Event: Changed, Path: s.cfg.shown(path)})
	}
	sortByUrgency(notices)
	notices = notices[:min(len(notices), maxNotices)]
	if err != nil {
		notices = append(notices, Notice{Event: Failed, Detail: err.Error()})
	}
	for _, n := range notices {
		s.cfg.Log(n)
	}
	return notices
}
