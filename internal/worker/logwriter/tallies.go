package logwriter

import (
	"log/slog"
	"os"
	"sync"
	"time"

	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/run"
)

// saveDelay is how much of a tally a kill can lose.
const saveDelay = time.Second

// tallies are those of the sessions that the writer has heard of lately. It is safe for concurrent use.
type tallies struct {
	shelves *shelves

	mu    sync.Mutex
	all   map[string]*tally // by session
	timer *time.Timer       // set while a save is due
	// added is what has been written since room was last made. That takes time, so no order waits for it.
	added map[journal.Stream]int64
}

// tally is one session's. It gets a file only once it has something to keep.
type tally struct {
	run.Tally
	findings run.Findings
	stream   journal.Stream
	// whose has the Session and, once its start or end has been seen, the Human and Draft.
	whose journal.Entry
	// open says that it stays in memory until the session's processes are gone.
	open bool

	unsaved bool
	size    int64 // of the file
	// logged is the traffic that is in the log. It is nil before the session's end.
	logged map[job.Destination]run.Host
}

// get reads the tally from its file if an earlier writer has counted, or a decision comes late.
func (ts *tallies) get(stream journal.Stream, session string) *tally {
	if t := ts.all[session]; t != nil {
		return t
	}
	t := &tally{stream: stream, whose: journal.Entry{Session: session}}
	if file := ts.openFile(stream, session+job.TallyFile); file != nil {
		t.Tally, _ = run.ReadTally(file) // a damaged one starts anew
	}
	ts.all[session] = t
	ts.schedule()
	return t
}

func (ts *tallies) openFile(stream journal.Stream, name string) *os.File {
	_, file, _ := ts.shelves.of(stream, name).do(job.LogOpen, name, os.O_RDONLY) // it is then taken for missing
	return file
}

// begin takes a session's start. Its first decisions may have come before that.
func (ts *tallies) begin(stream journal.Stream, start journal.Entry) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.all[start.Session]
	if t == nil {
		t = &tally{stream: stream}
		ts.all[start.Session] = t
	}
	t.whose, t.open = whose(start), true
	for id, other := range ts.all {
		if other != t && other.open && other.logged == nil && other.whose.Draft == start.Draft && start.Verdict != journal.Refused {
			t.Meet(id)
			other.Meet(start.Session)
			other.unsaved = other.unsaved || other.size > 0 // its keeper may be killed
		}
	}
	ts.schedule()
}

func whose(e journal.Entry) journal.Entry {
	return journal.Entry{Human: e.Human, Draft: e.Draft, Session: e.Session}
}

// count adds one of the network's entries to each of the sessions that share the network.
func (ts *tallies) count(stream journal.Stream, sessions []string, e journal.Entry) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, session := range sessions {
		t := ts.get(stream, session)
		t.Add(e)
		t.unsaved = true
	}
	ts.schedule()
}

// notice takes one of the guard's entries, for the summary. A report has them from the log.
func (ts *tallies) notice(e journal.Entry) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t := ts.all[e.Session]; t != nil {
		t.findings.Add(e)
	}
}

// end takes a session's end, and returns the lines that go before it.
func (ts *tallies) end(stream journal.Stream, end journal.Entry) []journal.Entry {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.get(stream, end.Session)
	// No last order follows the end that a monitor logs for a keeper.
	t.whose, t.logged, t.open = whose(end), map[job.Destination]run.Host{}, end.Reason != job.KeeperDied
	if t.unsaved {
		ts.save(t)
	}
	return t.traffic()
}

// traffic returns a line for each host that has had traffic since the last call.
func (t *tally) traffic() (lines []journal.Entry) {
	for _, h := range t.Hosts {
		key := job.Destination{Host: h.Host, Port: h.Port}
		if before := t.logged[key]; h != before {
			e := t.whose
			e.Kind, e.Action, e.Host, e.Port = journal.Network, "traffic", h.Host, h.Port
			e.Sent, e.Received, e.Count = max(h.Sent-before.Sent, 0), max(h.Received-before.Received, 0), max(h.Connections-before.Connections, 0)
			lines, t.logged[key] = append(lines, e), h
		}
	}
	return lines
}

// flush saves a tally now. After the last order, it returns the traffic of processes that have lingered.
func (ts *tallies) flush(stream journal.Stream, order job.TallyOrder) (lines []journal.Entry) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.get(stream, order.Session)
	if t.unsaved || len(t.Beside) > 0 && (order.Compared || len(t.Hosts)+len(t.Refusals) > 0) {
		ts.save(t)
	}
	if !order.Last {
		return nil
	}
	delete(ts.all, order.Session)
	if order.Compared {
		ts.countChanges(stream, order.Session)
	}
	if t.logged != nil {
		lines = t.traffic()
	}
	return lines
}

func (ts *tallies) countChanges(stream journal.Stream, session string) {
	file := ts.openFile(stream, session+job.ChangesFile)
	if file == nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil {
		ts.added[stream] += info.Size() + blockSize
		ts.schedule()
	}
}

// save leaves a tally unsaved if it fails, so that it is tried again.
func (ts *tallies) save(t *tally) {
	name := t.whose.Session + job.TallyFile
	_, file, err := ts.shelves.of(t.stream, name).do(job.LogOpen, name, os.O_RDWR|os.O_CREATE)
	var size int64
	if err == nil {
		size, err = t.Write(file)
	}
	if t.unsaved = err != nil; t.unsaved {
		slog.Error("cannot save a session's tally", "session", t.whose.Session, "error", err)
	} else if size += blockSize; size > t.size {
		ts.added[t.stream] += size - t.size
		t.size = size
		ts.schedule()
	}
}

func (ts *tallies) schedule() {
	if ts.timer == nil {
		ts.timer = time.AfterFunc(saveDelay, ts.saveAll)
	}
}

// saveAll also removes the oldest reports, if there are too many.
func (ts *tallies) saveAll() {
	for stream, bytes := range ts.saveAndForget() {
		if err := ts.shelves.of(stream, job.TallyFile).reserve(bytes); err != nil {
			slog.Warn("old reports were not removed", "project", stream.Project, "error", err)
		}
	}
}

// saveAndForget forgets the tallies that can be read again from their files.
func (ts *tallies) saveAndForget() (added map[journal.Stream]int64) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for session, t := range ts.all {
		if t.unsaved {
			ts.save(t)
		}
		if !t.open && !t.unsaved {
			delete(ts.all, session)
		}
	}
	added, ts.added, ts.timer = ts.added, map[journal.Stream]int64{}, nil
	return added
}
