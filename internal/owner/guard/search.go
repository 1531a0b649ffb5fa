package guard

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/safepath"
)

const (
	maxSearchDepth = 128
	maxSearchPause = time.Second
)

// A search looks through a project for files that changed during one session.
type search struct {
	cfg   *Config
	since int64 // nanoseconds, on the clock that stamps files
	// settled holds what the session has compared itself.
	settled map[string]bool

	found []Notice
	extra int
	done  chan struct{}
}

// A searchQueue lets a project's sessions share walks, of which one runs at a time.
type searchQueue struct {
	waiting []*search
	running bool
	took    time.Duration // by the last walk
}

// enqueue starts q soon, and returns how long the project's last walk took.
func (w *Watcher) enqueue(q *search) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	queue := w.searches[q.cfg.Project.Dir]
	if queue == nil {
		queue = &searchQueue{}
		w.searches[q.cfg.Project.Dir] = queue
	}
	queue.waiting = append(queue.waiting, q)
	if !queue.running {
		queue.running = true
		w.running.Go(func() { w.serve(queue) })
	}
	return queue.took
}

func (w *Watcher) serve(queue *searchQueue) {
	for {
		w.mu.Lock()
		batch := queue.waiting
		queue.waiting, queue.running = nil, len(batch) > 0
		w.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		start := time.Now()
		err := osthread.AsUser(batch[0].cfg.Owner, func() error { return walkTrees(batch) })
		took := time.Since(start)
		w.mu.Lock()
		queue.took = took
		busy := len(queue.waiting) > 0
		w.mu.Unlock()
		for _, q := range batch {
			q.finish(err)
		}
		if busy { // a stream of short sessions gets half a core at most
			time.Sleep(min(took, maxSearchPause))
		}
	}
}

func (q *search) offer(event Event, path string, changed int64) {
	if q.settled[path] || changed < q.since {
		return
	}
	if q.found = append(q.found, Notice{Event: event, Path: q.cfg.shown(path)}); len(q.found) >= 2*maxNotices {
		q.trim()
	}
}

func (q *search) trim() {
	sortByUrgency(q.found)
	q.extra += max(len(q.found)-maxNotices, 0)
	q.found = q.found[:min(len(q.found), maxNotices)]
}

func (q *search) finish(err error) {
	if q.trim(); q.extra > 0 {
		q.found = append(q.found, Notice{Event: More, Detail: strconv.Itoa(q.extra)})
	}
	if err != nil {
		q.found = append(q.found, Notice{Event: Unsearched, Path: ".", Detail: err.Error()})
	}
	for _, n := range q.found {
		q.cfg.Log(n)
	}
	close(q.done)
}

// A treeWalk reads folders, and stats only the files whose names matter.
type treeWalk struct {
	batch []*search
	root  string
	alias string // what the root counts as, for RunsOnOwnerSide
}

func walkTrees(batch []*search) error {
	project := batch[0].cfg.Project
	err := treeWalk{batch, project.Dir, ""}.start()
	if project.GitCommonDir != "" {
		err = errors.Join(err, treeWalk{batch, project.GitCommonDir, "/.git"}.start())
	}
	return err
}

func (t treeWalk) start() error {
	root, err := safepath.OpenExact(t.root)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	return t.folder(int(root.Fd()), ".", "", t.alias, 0)
}

// folder searches name in parent. Its path below the root is rel, and it is judged
// as if that were alias; both start with a slash.
func (t treeWalk) folder(parent int, name, rel, alias string, depth int) error {
	if depth > maxSearchDepth {
		return errors.New("too deep")
	}
	dir, err := openFolder(parent, name)
	if err != nil {
		return err
	}
	defer dir.Close()
	fd := int(dir.Fd())
	special := alias != "" && mayHoldCommands(alias)
	for {
		entries, err := dir.ReadDir(1024)
		for _, e := range entries {
			name := e.Name()
			if !e.IsDir() && !special && !mayRun(name) {
				continue
			}
			childRel, childAlias := rel+"/"+name, alias+"/"+name
			if readByGit(name) && !inGitDir(alias) && isGitDir(fd) {
				childAlias = "/.git/" + name
			}
			if !e.IsDir() {
				if worthNaming(childAlias) {
					t.offer(Changed, fd, name, childRel)
				}
			} else if !strings.HasSuffix(childAlias, "/.git/objects") {
				err := t.folder(fd, name, childRel, childAlias, depth+1)
				if err != nil && !errors.Is(err, unix.EXDEV) {
					t.offer(Unsearched, fd, name, childRel)
				}
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (t treeWalk) offer(event Event, dir int, name, rel string) {
	var st unix.Stat_t
	if unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil {
		for _, q := range t.batch {
			q.offer(event, t.root+rel, st.Ctim.Nano())
		}
	}
}

// mayHoldCommands and mayRun spare most files the full test: every tool's folder
// starts with a dot, and outside those a name decides alone.
func mayHoldCommands(dir string) bool { return strings.Contains(dir, "/.") }
func mayRun(name string) bool         { return readByGit(name) || runsByName(name) }

func readByGit(name string) bool {
	return slices.Contains([]string{"config", "config.worktree", "commondir", "hooks"}, name)
}

// worthNaming leaves out the editor settings that packages ship by accident.
func worthNaming(alias string) bool {
	return RunsOnOwnerSide(alias) && (inGitDir(alias) || !strings.Contains(alias, "/node_modules/"))
}

// isGitDir reports whether git could take a folder of any name for a repository.
func isGitDir(dir int) bool {
	has := func(name string) bool {
		var st unix.Stat_t
		return unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil
	}
	return has("HEAD") && (has("objects") || has("commondir"))
}
