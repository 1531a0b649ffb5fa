package guard

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/ownerside"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/tree"
)

const (
	maxSearchDepth = 128
	maxSearchPause = time.Second
)

// A search looks through a project for files that changed during one session.
type search struct {
	cfg   *Config
	since int64 // nanoseconds, on the clock that stamps files
	// compared holds what the session has compared itself.
	compared map[string]bool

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
		err := walkTrees(batch)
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
	if q.compared[path] || changed < q.since {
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
	alias string // what the root counts as, for ownerside.Runs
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
	top, err := tree.Open(root)
	if err != nil {
		return err
	}
	defer top.Close()
	return tree.Walker[searchFolder]{
		MaxDepth: maxSearchDepth + 1, // the entries of the deepest folder
		Visit:    t.visit,
		Enter:    t.enter,
		Leave:    t.leave,
	}.Run(context.Background(), top, newSearchFolder("", t.alias))
}

// A searchFolder is a folder whose path below the root is rel, and which is judged
// as if that were alias. Each is empty or starts with a slash.
type searchFolder struct {
	rel, alias string
	special    bool // a file of any name may matter here
}

func newSearchFolder(rel, alias string) searchFolder {
	return searchFolder{rel, alias, mayHoldCommands(alias)}
}

// aliasOf returns the path by which e is judged.
func aliasOf(e tree.Entry[searchFolder]) string {
	if readByGit(e.Name) && !inGitDir(e.State.alias) && isGitDir(e.Parent.FD()) {
		return "/.git/" + e.Name
	}
	return e.State.alias + "/" + e.Name
}

func (t treeWalk) visit(e tree.Entry[searchFolder]) (descend bool, _ error) {
	if e.Listed == tree.Folder {
		return true, nil
	}
	if (e.State.special || mayRun(e.Name)) && worthNaming(aliasOf(e)) {
		t.offer(Changed, e)
	}
	return false, nil
}

func (t treeWalk) enter(e tree.Entry[searchFolder], _ *tree.Dir) (searchFolder, error) {
	alias := aliasOf(e)
	if strings.HasSuffix(alias, "/.git/objects") {
		return searchFolder{}, fs.SkipDir
	}
	return newSearchFolder(e.State.rel+"/"+e.Name, alias), nil
}

func (t treeWalk) leave(e tree.Entry[searchFolder], reason error) error {
	if reason != nil && !errors.Is(reason, tree.ErrMount) {
		t.offer(Unsearched, e)
	}
	return nil
}

func (t treeWalk) offer(event Event, e tree.Entry[searchFolder]) {
	var st unix.Stat_t
	if unix.Fstatat(e.Parent.FD(), e.Name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil {
		for _, q := range t.batch {
			q.offer(event, t.root+e.State.rel+"/"+e.Name, st.Ctim.Nano())
		}
	}
}

// mayHoldCommands and mayRun spare most files the full test: every tool's folder
// starts with a dot, and outside those a name decides alone.
func mayHoldCommands(dir string) bool { return strings.Contains(dir, "/.") }
func mayRun(name string) bool         { return readByGit(name) || ownerside.RunsByName(name) }

func readByGit(name string) bool {
	return slices.Contains([]string{"config", "config.worktree", "commondir", "hooks"}, name)
}

// worthNaming leaves out the editor settings that packages ship by accident.
func worthNaming(alias string) bool {
	return ownerside.Runs(alias) && (inGitDir(alias) || !strings.Contains(alias, "/node_modules/"))
}

// isGitDir reports whether git could take a folder of any name for a repository.
func isGitDir(dir int) bool {
	has := func(name string) bool {
		var st unix.Stat_t
		return unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil
	}
	return has("HEAD") && (has("objects") || has("commondir"))
}
