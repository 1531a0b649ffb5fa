package guard

// This file keeps a session's copies in step. copies.go chooses what is copied.

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"agentuser/internal/model/cover"
	"agentuser/internal/owner/copies"
	"agentuser/internal/sys/pathinfo"
	"agentuser/internal/sys/safetext"
	"agentuser/internal/sys/wire"
)

// copying is a Session's part in the agent's copies.
type copying struct {
	// The agent can make a sync take long, so it runs apart from the renewal of the covers.
	listener listener
	syncing  coalescer
	// due has, for each of the agents' settings that the session has seen, when it gets its cover.
	due map[string]time.Time
	// started holds the tokens of the changes that waited at the start, and is nil before that.
	started map[string]bool

	mu      sync.Mutex
	items   []copies.Item      // of the latest plan
	synced  context.CancelFunc // if set, a plan waits for these items
	results []copies.Result    // of the latest sync
}

// settleTime is how long one of the agents' settings stays uncovered when it first appears in a
// session. If git is making it, a cover would fall in the middle of a checkout. Until then the
// agent could have made the file itself, so waiting gives it nothing.
const settleTime = 300 * time.Millisecond

func (s *Session) postponed(path string) bool {
	c := &s.copying
	if c.due == nil {
		c.due = map[string]time.Time{}
	}
	due, seen := c.due[path]
	if !seen && c.started != nil {
		due = time.Now().Add(settleTime)
		time.AfterFunc(settleTime, s.wake)
	}
	c.due[path] = due
	return time.Now().Before(due)
}

// sync gives each item a Result, with an Err if the store fails.
func (s *Session) sync(moment copies.Moment, watch copies.Watch) {
	c := &s.copying
	c.mu.Lock()
	items, synced := c.items, c.synced
	c.mu.Unlock()
	results, err := s.cfg.Copies.Sync(items, moment, watch)
	if err != nil {
		results = nil
		for _, item := range items {
			results = append(results, copies.Result{Item: item, Err: err})
		}
	}
	c.mu.Lock()
	c.results = results
	c.mu.Unlock()
	if synced != nil {
		synced()
	}
}

func (s *Session) syncWatching(moment copies.Moment) {
	_ = s.copying.listener.follow(func(watch func(int, string) error) error { // the results hold the errors
		s.sync(moment, watch)
		return nil
	})
}

func (s *Session) keepCopied() {
	if s.cfg.Copies != nil {
		s.syncWatching(copies.Running)
		s.renewal.ask()
	}
}

// startCopies brings the copies up to date for the first plan.
func (s *Session) startCopies(p *plan) {
	c := &s.copying
	if err := p.forgetWithheld(); err != nil {
		p.fail(fmt.Errorf("remove the agent's copy of git's hidden settings: %w", err))
	}
	s.syncWatching(copies.Start)
	c.started = map[string]bool{}
	all, _ := c.waiting()
	for _, change := range all {
		c.started[change.Token()] = true
	}
}

// copyTime is how long a plan waits for a new copy. The read-only cover that the path
// would get meanwhile fails a program that is still writing there.
const copyTime = 100 * time.Millisecond

// request has the items synced, if they are new. Only the plan's goroutine changes them.
func (c *copying) request(items []copies.Item) {
	if reflect.DeepEqual(items, c.items) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), copyTime)
	defer cancel()
	c.mu.Lock()
	c.items, c.synced = items, cancel
	c.mu.Unlock()
	c.syncing.ask()
	<-ctx.Done()
}

// useCopies puts the copies in the plan. One that has not been made yet stays read-only until it is.
func (s *Session) useCopies(p *plan, first bool) {
	c, items := &s.copying, p.items()
	if first {
		c.items = items
		s.startCopies(p)
	}
	c.request(items)
	c.mu.Lock()
	defer c.mu.Unlock()
	results := map[string]copies.Result{}
	for _, result := range c.results {
		results[result.Name] = result
	}
	replaced, covers := map[string]bool{}, coverSet{}
	for _, item := range items {
		result := results[item.Name]
		if result.Kind != item.Kind || result.Err != nil {
			continue
		}
		for _, part := range copiedParts(item) {
			replaced[part] = true
		}
		shown := cover.Cover{Path: filepath.Join(item.Top, item.Path), Kind: cover.Copy, Source: item.Source(), Shared: result.Shared}
		if item.Kind == copies.Config {
			shown.Kind = cover.Link
		}
		covers[shown.Path] = shown
	}
	maps.DeleteFunc(p.covers, func(path string, _ cover.Cover) bool { return pathinfo.WithinSet(path, replaced) })
	maps.Copy(p.covers, covers)
}

// endCopies sends back what is harmless, and logs what else the session has changed.
func (s *Session) endCopies() {
	s.sync(copies.End, nil)
	_, fresh := s.copying.waiting()
	for _, change := range fresh[:min(len(fresh), maxNotices)] {
		s.cfg.Log(Notice{Event: Waiting, Path: change.Path()})
	}
	_ = s.noteWorktrees() // one that is not noted is covered like the owner's
}

// waiting returns the changes that wait, and those of them that did not at the start.
func (c *copying) waiting() (all, fresh []copies.Change) {
	for _, result := range c.results {
		all = append(all, result.Waiting...)
	}
	return all, slices.DeleteFunc(slices.Clone(all), func(change copies.Change) bool { return c.started[change.Token()] })
}

// summary returns lines for the end of a session. A program is told only what is new.
func (c *copying) summary(project string, atTerminal bool) (lines []string) {
	const shown = 8
	for _, result := range c.results {
		if result.Err != nil && atTerminal && len(lines) < shown {
			lines = append(lines, safetext.Clip(fmt.Sprintf("agentuser: %s is read-only in the sandbox, as it cannot be copied: %v", result.Name, result.Err), 300))
		}
	}
	all, fresh := c.waiting()
	if len(all) == 0 || len(fresh) == 0 && !atTerminal {
		return lines
	}
	lines = append(lines, "agentuser: the agent has changed its own copy of these files, and the owner's are as they were. See and take the changes with: agentuser accept "+project)
	for _, change := range all[:min(len(all), shown)] {
		line := "  " + safetext.Clip(safetext.Line(change.Path()), 300)
		if change.Staged {
			line += " (until then git shows the owner's as modified, and `git commit -a` outside would commit that)"
		}
		lines = append(lines, line)
	}
	if len(all) > shown {
		lines = append(lines, fmt.Sprintf("  and %d more", len(all)-shown))
	}
	return lines
}

// openCopies takes over the folders, of which there are none if the agent gets no copies.
func (sb *sandbox) openCopies(folders []*os.File) {
	defer wire.CloseAll(folders)
	if len(folders) == 0 {
		return
	}
	var err error
	if sb.copies, err = copies.Open(sb.Project, folders[0], folders[1], &sb.watcher.copyTurns); err != nil {
		sb.NoCopies = err.Error()
	}
}

// closeCopies follows end, and returns lines for the person.
func (sb *sandbox) closeCopies(atTerminal bool) (lines []string) {
	if sb.copies != nil {
		sb.copies.Close()
	} else if sb.NoCopies != "" && atTerminal {
		return []string{"agentuser: git's settings and the other protected files are read-only in the sandbox, as they cannot be copied: " + sb.NoCopies}
	}
	for _, session := range sb.sessions {
		lines = append(lines, session.copying.summary(sb.Project.Name, atTerminal)...)
	}
	return lines
}
