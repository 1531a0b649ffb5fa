package logchain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"agentuser/internal/model/journal"
	"agentuser/internal/model/logfile"

	"golang.org/x/time/rate"
)

const (
	// The first of equal events is written at once, and the rest are counted
	// for firstWindow. While they go on, each window is twice the last.
	firstWindow = 10 * time.Second
	lastWindow  = time.Hour
	// maxFolds is how many different events a stream counts repeats of.
	maxFolds = 256

	// DailyBytes is what one source may write in a burst, and then in a day.
	DailyBytes = 1 << 20
	// CommandBytes is the same for the commands that ran.
	CommandBytes = 128 << 20
	// skipInterval is the least time between two counts of skipped events.
	skipInterval = 5 * time.Minute
)

// flood bounds, for one stream, the events that a sandbox or a stranger can
// cause at will. Repeats are folded into a count. Beyond that each source has a
// budget, and what exceeds it is only counted. What members do in their
// projects is never held back.
//
// Budgets are kept in memory, so a project's start afresh with each of its keepers. A sandbox
// that spends them all without pause needs about a month to push out the project's oldest line.
type flood struct {
	folds   map[string]*fold
	budgets map[source]*budget
}

// source is a class of events with its own budget, so that a flood of one
// class cannot hide another.
type source struct {
	kind    journal.Kind
	verdict journal.Verdict
	human   string // where a person is the cause, so that one cannot hide another
}

func sourceOf(e journal.Entry) (s source, bounded bool) {
	switch {
	case e.Kind == journal.Network && e.Action == "push": // connections must not be able to hide one
		return source{kind: "push", verdict: e.Verdict}, true
	case e.Kind == journal.Network, e.Kind == journal.Exec:
		return source{kind: e.Kind, verdict: e.Verdict}, true
	case e.Kind == journal.Guard, e.Kind == journal.Limit, e.Kind == journal.Session && e.Action == "forward":
		return source{kind: e.Kind}, true
	case e.Verdict == journal.Refused, e.Kind == journal.Key: // anybody may add keys, and they share the Machine stream
		return source{kind: e.Kind, verdict: e.Verdict, human: e.Human}, true
	}
	return source{}, false
}

type fold struct {
	last   journal.Entry // its Count is the repeats in this window
	window time.Duration
	until  time.Time
}

type budget struct {
	bytes   *rate.Limiter
	skipped journal.Entry // the note to write; its Count is the events skipped
	notedAt time.Time
}

// Admit returns the lines to write for e.
func (f *flood) Admit(e journal.Entry, now time.Time) []journal.Entry {
	if _, bounded := sourceOf(e); !bounded {
		return []journal.Entry{e}
	}
	if f.folds == nil {
		f.folds, f.budgets = map[string]*fold{}, map[source]*budget{}
	}
	if e.Kind == journal.Key || ran(e) { // folding would lose their order
		return f.spend(e, now)
	}
	key := foldKey(e)
	if repeat := f.folds[key]; repeat != nil {
		e.Count = repeat.last.Count + max(e.Count, 1)
		repeat.last = e
		return nil
	}
	lines := f.spend(e, now)
	if len(lines) > 0 && len(f.folds) < maxFolds {
		f.folds[key] = &fold{window: firstWindow, until: now.Add(firstWindow)}
	}
	return lines
}

// ran reports whether e is a command that was not refused.
func ran(e journal.Entry) bool { return e.Kind == journal.Exec && e.Verdict == "" }

// foldKey is equal for events that differ only in time, in a host's address or in a command's process.
func foldKey(e journal.Entry) string {
	e.Time, e.Count, e.Address, e.Number, e.Parent, e.PID = time.Time{}, 0, "", 0, 0, 0
	key, _ := logfile.JSON(e) // fails only for a time or a number that JSON cannot hold
	return string(key)
}

// spend returns e if its source can afford it, and otherwise counts it.
func (f *flood) spend(e journal.Entry, now time.Time) []journal.Entry {
	s, _ := sourceOf(e)
	b := f.budgets[s]
	if b == nil {
		daily := DailyBytes
		if ran(e) {
			daily = CommandBytes
		}
		b = &budget{bytes: rate.NewLimiter(rate.Limit(daily)/(24*60*60), daily)}
		f.budgets[s] = b
	}
	const chainBytes = 200 // at most, for the keys that Seal adds
	if line, _ := logfile.JSON(e); b.bytes.AllowN(now, len(line)+chainBytes) {
		return []journal.Entry{e}
	}
	b.skipped = journal.Entry{
		Time: e.Time, Kind: journal.Log, Action: "skipped", Human: e.Human, Project: e.Project,
		Count:  b.skipped.Count + max(e.Count, 1),
		Detail: strings.Join(strings.Fields(fmt.Sprintf("too many different %s %s events", s.verdict, s.kind)), " "),
	}
	if ran(e) {
		b.skipped.Kind, b.skipped.Session, b.skipped.Detail = journal.Exec, e.Session, "too many commands"
	}
	return nil
}

// Due returns the counts whose time has come, or all of them if final.
func (f *flood) Due(now time.Time, final bool) []journal.Entry {
	var lines []journal.Entry
	for key, repeat := range f.folds {
		switch {
		case now.Before(repeat.until) && !final:
		case repeat.last.Count == 0:
			delete(f.folds, key)
		default:
			lines = append(lines, f.spend(repeat.last, now)...)
			window := min(2*repeat.window, lastWindow)
			*repeat = fold{window: window, until: now.Add(window)}
		}
	}
	for _, b := range f.budgets {
		if b.skipped.Count > 0 && (final || now.Sub(b.notedAt) >= skipInterval) {
			lines = append(lines, b.skipped)
			b.skipped, b.notedAt = journal.Entry{}, now
		}
	}
	slices.SortStableFunc(lines, func(a, b journal.Entry) int { return a.Time.Compare(b.Time) })
	return lines
}

// Pending reports whether Due has anything left to do.
func (f *flood) Pending() bool {
	for _, b := range f.budgets {
		if b.skipped.Count > 0 {
			return true
		}
	}
	return len(f.folds) > 0
}
