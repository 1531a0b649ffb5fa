package web

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/logquery"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/netrule"
)

// What is kept of each project, so that a busy one takes nothing from another.
const (
	maxHosts    = 500
	maxActivity = 12
	maxRuns     = 10
)

// history is what one project has done lately. It says which hosts to list, and
// never whether they are allowed now.
type history struct {
	project string
	uid     uint32 // guarded by watch.mu
	// began is the border between what comes from the log and what comes from the watch.
	began time.Time
	rules cached[netrule.Set]

	loading sync.Mutex
	loaded  bool

	mu       sync.Mutex
	taken    map[entryKey]bool // those stamped before began, which may come twice
	hosts    map[netrule.Dest]attempts
	activity []journal.Entry // the newest first
	ends     []journal.Entry // of sessions, likewise
}

// attempts are a project's connections to one destination.
type attempts struct {
	first time.Time
	last  journal.Entry
	// count lacks the repeats that the log had yet to write when the history began.
	count int
}

type entryKey struct {
	nanos        int64
	action, host string
}

func newHistory(project string) *history {
	return &history{project: project, began: time.Now(), taken: map[entryKey]bool{}, hosts: map[netrule.Dest]attempts{}}
}

// load reads the project's past, once. Connections and sessions are asked for by
// themselves, so that a flood of one kind does not hide the other.
func (h *history) load(ctx context.Context, client control.Client) error {
	h.loading.Lock()
	defer h.loading.Unlock()
	if h.loaded {
		return nil
	}
	for _, q := range []logquery.Query{
		{Last: 4 * maxHosts, Kinds: []journal.Kind{journal.Network}},
		{Last: 10 * maxRuns, Kinds: []journal.Kind{journal.Session}},
		{Last: 25 * maxActivity},
	} {
		q.Project, q.Until = h.project, h.began
		err := logquery.Read(ctx, client, q, func(e journal.Entry) error {
			h.add(e)
			return nil
		})
		if err != nil {
			return err
		}
	}
	h.loaded = true
	return nil
}

// add takes entries in any order: the log writes a count of repeats late, with the time of the last.
func (h *history) add(e journal.Entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if key := (entryKey{e.Time.UnixNano(), e.Action, e.Host}); h.taken[key] {
		return
	} else if !e.Time.After(h.began) {
		h.taken[key] = true
	}
	switch {
	case isConnection(e):
		h.addAttempt(e)
	case e.Kind == journal.Session && e.Action == "end":
		h.ends = keepNewest(h.ends, e, maxRuns)
	case e.Kind == journal.Session && e.Action == "start" && e.Verdict != journal.Refused: // it is among the sessions, or the ends
	case e.Kind != journal.Login && e.Action != "traffic":
		h.activity = keepNewest(h.activity, e, maxActivity)
	}
}

func isConnection(e journal.Entry) bool {
	return e.Kind == journal.Network && e.Action == "connect" && e.Host != ""
}

func (h *history) addAttempt(e journal.Entry) {
	dest := netrule.Dest{Host: e.Host, Port: e.Port}
	a, known := h.hosts[dest]
	if !known || e.Time.Before(a.first) {
		a.first = e.Time
	}
	if !e.Time.Before(a.last.Time) {
		a.last = e
	}
	if e.Reason != string(netreason.Revoked) { // a connection that is cut has been counted
		a.count += max(e.Count, 1)
	}
	if h.hosts[dest] = a; len(h.hosts) > maxHosts {
		delete(h.hosts, slices.MinFunc(slices.Collect(maps.Keys(h.hosts)), func(a, b netrule.Dest) int {
			return h.hosts[a].last.Time.Compare(h.hosts[b].last.Time)
		}))
	}
}

// recent returns copies of what is kept, each with the newest first.
func (h *history) recent() (hosts []attempts, activity, ends []journal.Entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	hosts = slices.SortedFunc(maps.Values(h.hosts), func(a, b attempts) int { return newestFirst(a.last, b.last) })
	return hosts, slices.Clone(h.activity), slices.Clone(h.ends)
}

func keepNewest(list []journal.Entry, e journal.Entry, most int) []journal.Entry {
	i, _ := slices.BinarySearchFunc(list, e, newestFirst)
	list = slices.Insert(list, i, e)
	return list[:min(len(list), most)]
}

func newestFirst(a, b journal.Entry) int { return b.Time.Compare(a.Time) }
