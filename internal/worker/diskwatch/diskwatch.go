// Package diskwatch keeps homes, /tmp, drafts, installs and containers from filling the disk.
//
// They are plain folders, so this is a watchdog and not a quota. It polls the
// free space, which costs one system call, and measures a project only when
// enough has gone that the project could be over its limit. Apart from that it
// guards a reserve, without measuring: see reserve.go. A project overshoots by
// what it can write until it is noticed and stopped.
//
// A hostile agent can keep space out of the count, by moving files during a measurement
// or by parking open ones in a socket. The reserve holds against that too. The disk fills
// only if the reserve, or against such an agent half of it, can be written in the time
// that two polls and a kill take. That is why a sandbox may not call fallocate.
package diskwatch

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"agentuser/internal/model/job"
)

const (
	// cleanupRoom is how much a project may grow while it is let in to clean up, and
	// the least loss of space that is worth a look.
	cleanupRoom = 8 << 20
	// shellRoom replaces cleanupRoom once that is spent, so that a shell can still start.
	shellRoom = 64 << 10
	// fastestDisk, in bytes a second, sets how soon space could run out.
	fastestDisk      = 4 << 30
	minPoll, maxPoll = 20 * time.Millisecond, time.Second
	// remeasure catches growth that was hidden by deletions elsewhere on the disk.
	remeasure = 5 * time.Minute
)

// Config is what a Watcher needs.
type Config struct {
	// Dir is on the filesystem that holds the projects' folders.
	Dir string
	// Elsewhere says that it holds none of those, but other places that sessions can write.
	Elsewhere bool
	// Reserve is the free space to keep: if zero, 1 GiB or a tenth of the
	// filesystem, whichever is less.
	Reserve int64
	// Stop must end the project's sessions. It runs on a goroutine of its own.
	Stop func(Breach)
}

// Project is what to watch for one project.
type Project = job.DiskProject

// Watcher watches the projects that have sessions. It is safe for concurrent use.
type Watcher struct {
	config Config
	wake   chan struct{}
	tasks  sync.WaitGroup

	mu       sync.Mutex
	projects map[string]*watched
	disk     diskState
	lost     int64 // the sum of every fall in free space
	guard    guard
}

// watched outlives a project's sessions, so that a login needs no measuring.
type watched struct {
	Project
	sessions int
	stopping bool // Stop has been called and has not returned

	measuring bool
	used      int64     // at the last measurement
	deep      bool      // likewise
	lostThen  int64     // Watcher.lost when that began
	measured  time.Time // when it ended; zero if there was none
	rest      time.Time // no measurement before this, to bound the cost

	// grace is a ceiling above the limit, for a project that was let in to
	// clean up. It follows the usage down.
	grace int64
}

func (p *watched) ceiling() int64 { return max(p.Limit, p.grace) }
func (p *watched) over() bool     { return p.Limit > 0 && (p.used > p.Limit || p.deep) }
func (p *watched) running() bool  { return p.sessions > 0 && !p.stopping }

// allowCleaning sets the grace for a login. Logging in again does not renew it.
func (p *watched) allowCleaning() {
	switch {
	case !p.over():
		p.grace = 0
	case p.grace == 0:
		p.grace = p.used + cleanupRoom
	case p.used > p.grace:
		p.grace = p.used + shellRoom
	default:
		p.grace = min(p.grace, p.used+cleanupRoom)
	}
}

// New returns a Watcher, which does nothing until Run.
func New(config Config) *Watcher {
	return &Watcher{config: config, wake: make(chan struct{}, 1), projects: map[string]*watched{}}
}

// Enter starts watching a project for one session, until leave is called. It
// never refuses: a project that is over its limit may come in to delete files,
// and is stopped again if it grows. The notice, if any, says so to the user.
// Only for such a project does Enter read any folder.
func (w *Watcher) Enter(project Project) (notice string, leave func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.projects[project.Name]
	if p == nil || p.UID != project.UID {
		p = &watched{lostThen: w.lost}
		w.projects[project.Name] = p
	}
	project.IDs = cmp.Or(project.IDs, p.IDs) // earlier sessions may have them, although this one does not
	p.Project = project
	w.poll()
	if !w.anyRunning() {
		w.guard = guard{}
	}
	if !p.running() && p.over() {
		w.mu.Unlock()
		used, err := measure(context.Background(), project, nil)
		w.mu.Lock()
		if p.deep = errors.Is(err, errTooDeep); err == nil || p.deep {
			p.used, p.lostThen, p.measured = used, w.lost, time.Now()
		}
		p.allowCleaning()
	} else if !p.over() {
		p.grace = 0
	}
	p.sessions++
	select {
	case w.wake <- struct{}{}:
	default:
	}
	return w.notice(p), sync.OnceFunc(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		p.sessions--
	})
}

func (w *Watcher) notice(p *watched) string {
	const advice = ". Delete files now: writing more will stop it."
	switch {
	case p.over() && p.deep:
		return p.Name + " is only open for cleaning up: " + tooDeep() + advice
	case p.over():
		return p.Name + " is only open for cleaning up: " + overLimit(p.used, p.Limit) + advice
	case w.disk.total > 0 && w.margin(1) < 0:
		return p.Name + " is only open for cleaning up: " + nearlyFull(w.place(), w.disk.free) + advice
	}
	return ""
}

func (w *Watcher) place() string {
	if w.config.Elsewhere {
		return w.config.Dir
	}
	return ""
}

// SetLimit changes the limit of a project, also for sessions that are running.
func (w *Watcher) SetLimit(name string, limit int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.projects[name]; p != nil {
		p.Limit = limit
	}
}

// Run watches until ctx ends. While there is no session it does nothing.
func (w *Watcher) Run(ctx context.Context) {
	defer w.tasks.Wait()
	for {
		var next <-chan time.Time
		if pause := w.step(ctx); pause > 0 {
			next = time.After(pause)
		}
		select {
		case <-ctx.Done():
			return
		case <-next:
		case <-w.wake:
		}
	}
}

func (w *Watcher) anyRunning() bool {
	for _, p := range w.projects {
		if p.sessions > 0 {
			return true
		}
	}
	return false
}

// poll reads the free space, and notes how much has gone.
func (w *Watcher) poll() {
	now, err := statDisk(w.config.Dir)
	if err != nil {
		slog.Error("cannot watch the free space", "error", err)
		return
	}
	w.lost += max(0, w.disk.free-now.free) + max(0, w.disk.freeInodes-now.freeInodes)
	w.disk = now
}

// step returns how long nothing bad can happen, or zero if nothing is running.
func (w *Watcher) step(ctx context.Context) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.anyRunning() {
		return 0
	}
	w.poll()
	w.guardReserve()
	room := w.margin(1)
	for _, p := range w.projects {
		if !p.running() {
			continue
		}
		if p.Limit > 0 {
			room = min(room, p.ceiling()-p.used-(w.lost-p.lostThen))
		}
		if w.due(p) {
			p.measuring = true
			project, lost := p.Project, w.lost
			w.tasks.Go(func() { w.check(ctx, p, project, lost) })
		}
	}
	return min(max(time.Duration(float64(room)/fastestDisk*float64(time.Second)), minPoll), maxPoll)
}

// due reports whether p could have outgrown its ceiling since it was measured.
func (w *Watcher) due(p *watched) bool {
	lost := w.lost - p.lostThen
	switch {
	case p.measuring || time.Now().Before(p.rest):
		return false
	case p.measured.IsZero():
		return lost >= cleanupRoom || p.Limit > 0 && lost > p.Limit
	case p.Limit > 0 && (lost > p.ceiling()-p.used || p.deep && lost >= cleanupRoom):
		return true
	}
	return lost > 0 && time.Since(p.measured) >= remeasure
}

// check measures a project, and stops it if it is above its ceiling.
func (w *Watcher) check(ctx context.Context, p *watched, project Project, lost int64) {
	start := time.Now()
	used, err := measure(ctx, project, processes().of(project))

	w.mu.Lock()
	defer w.mu.Unlock()
	p.measuring, p.rest = false, time.Now().Add(4*time.Since(start))
	if err != nil && !errors.Is(err, errTooDeep) {
		if ctx.Err() == nil {
			slog.Error("cannot measure a project's folders", "project", project.Name, "error", err)
		}
		p.rest = time.Now().Add(10 * time.Second)
		return
	}
	if p.measured.After(start) {
		return // Enter has measured it since
	}
	p.used, p.deep, p.lostThen, p.measured = used, err != nil, lost, time.Now()
	switch {
	case p.Limit > 0 && p.deep:
		w.stop(p, Breach{Cause: TooDeep})
	case p.Limit > 0 && used > p.ceiling():
		w.stop(p, Breach{Cause: OverLimit, Used: used, Limit: p.Limit})
	case p.over():
		p.grace = min(p.grace, used+cleanupRoom)
	default:
		p.grace = 0
	}
}

// stop has the project stopped, unless that is under way. The caller holds w.mu.
func (w *Watcher) stop(p *watched, b Breach) {
	if !p.running() {
		return
	}
	p.stopping, b.Project, b.Place = true, p.Name, w.place()
	w.tasks.Go(func() {
		w.config.Stop(b)
		w.mu.Lock()
		defer w.mu.Unlock()
		p.stopping = false
	})
}
