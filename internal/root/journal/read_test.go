package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func details(entries []Entry) string {
	var all []string
	for _, e := range entries {
		all = append(all, e.Detail)
	}
	return strings.Join(all, " ")
}

func TestFiltersAndViewers(t *testing.T) {
	j := newJournal(t)
	start := time.Now().Add(-time.Hour)
	minute := func(n int) time.Time { return start.Add(time.Duration(n) * time.Minute) }
	earlier, other := Of("myproj", 70000), Of("other", 70002)
	for i, c := range []struct {
		stream Stream
		entry  Entry
	}{
		{earlier, Entry{Kind: Session, Human: "ben"}},
		{myproj, Entry{Kind: Session, Human: "ann", Session: "s1"}},
		{other, Entry{Kind: Policy, Human: "ben"}},
		{myproj, Entry{Kind: Network, Human: "ann,ben", Verdict: Refused}},
		{Machine(), Entry{Kind: Login, Human: "ben", Project: "myproj", Verdict: Refused}},
		{Machine(), Entry{Kind: Key, Human: "ann"}},
		{Machine(), Entry{Kind: Service}},
	} {
		c.entry.Time, c.entry.Detail = minute(i), strconv.Itoa(i)
		must(t, j.Append(c.stream, c.entry))
	}
	ann := Viewer{Name: "ann", Member: func(s Stream) bool { return s == myproj }}
	for name, c := range map[string]struct {
		viewer Viewer
		query  Query
		want   string
	}{
		"root":                       {admin, Query{}, "0 1 2 3 4 5 6"},
		"project":                    {admin, Query{Project: "myproj"}, "0 1 3 4"},
		"person":                     {admin, Query{Human: "ben"}, "0 2 3 4"},
		"part of a name":             {admin, Query{Human: "an"}, ""},
		"kinds":                      {admin, Query{Kinds: []Kind{Policy, Key}}, "2 5"},
		"session":                    {admin, Query{Session: "s1"}, "1"},
		"refusals":                   {admin, Query{Verdict: Refused}, "3 4"},
		"period":                     {admin, Query{Since: minute(2), Until: minute(4)}, "2 3 4"},
		"last of a filter":           {admin, Query{Human: "ben", Last: 3}, "2 3 4"},
		"member":                     {ann, Query{}, "1 3 5"},
		"not an earlier namesake's":  {ann, Query{Project: "myproj"}, "1 3"},
		"not another person's":       {ann, Query{Project: "other"}, ""},
		"a viewer without any right": {Viewer{}, Query{}, ""},
	} {
		if got := details(read(t, j, c.viewer, c.query)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if reports, err := j.Verify(t.Context(), ann, "", ""); err != nil || len(reports) != 1 || reports[0].Stream != myproj {
		t.Errorf("a member verified %v, %v", reports, err)
	}
	for stream, want := range map[Stream]time.Time{myproj: minute(1), other: {}, Of("none", 1): {}} {
		if got, err := j.LastUse(stream); err != nil || !got.Equal(want) {
			t.Errorf("%s was last used at %v, %v", stream, got, err)
		}
	}
}

func TestLastCrossesChunksAndSegments(t *testing.T) {
	j := newJournal(t)
	j.keep.segmentSize = 80 << 10
	fill(t, j, 700)
	all := read(t, j, admin, Query{})
	for n := 1; n < 800; n += 37 {
		if got, want := details(read(t, j, admin, Query{Last: n})), details(all[max(0, 700-n):]); got != want {
			t.Fatalf("the last %d are %s", n, got)
		}
	}
}

func TestFollowingSeesEveryWriterUntilMembershipEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJournal(t)
		fill(t, j, 3)
		var unshared atomic.Bool
		viewer := Viewer{Name: "ann", Member: func(Stream) bool { return !unshared.Load() }}
		ctx, cancel := context.WithCancel(t.Context())
		seen, done := make(chan Entry, 1000), make(chan error)
		go func() {
			done <- j.Read(ctx, viewer, Query{Last: 1, Follow: true}, func(e Entry) error { seen <- e; return nil })
		}()
		expect := func(after time.Duration, want int) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			if len(seen) != want {
				t.Errorf("saw %d entries, want %d", len(seen), want)
			}
		}
		expect(0, 1)
		fill(t, j, 50) // several segments
		expect(followPause, 51)

		command := small(j.dir, 100)
		must(t, errors.Join(command.Append(myproj, Entry{Kind: Policy}), command.Append(Of("new", 70002), Entry{Kind: Provision}), command.Close()))
		expect(2*pollInterval, 53)

		unshared.Store(true)
		fill(t, j, 1)
		expect(2*pollInterval, 53)
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	})
}

func TestAStalledReaderGetsNothingWrittenAfterItsMembership(t *testing.T) {
	for _, unshare := range []bool{false, true} {
		j := newJournal(t)
		fill(t, j, 1)
		member, seen := true, 0
		must(t, j.Read(t.Context(), Viewer{Name: "ann", Member: func(Stream) bool { return member }}, Query{}, func(Entry) error {
			if seen++; seen == 1 {
				member = !unshare
				fill(t, j, 1)
			}
			return nil
		}))
		if (seen == 1) != unshare {
			t.Errorf("unshared: %v, and saw %d entries", unshare, seen)
		}
	}
}

func TestASearchStopsWhenItsReaderLeaves(t *testing.T) {
	j := newJournal(t)
	j.keep.segmentSize = 1 << 20
	fill(t, j, 200)
	for name, search := range map[string]func(context.Context, *cursor) error{
		"forwards":  func(ctx context.Context, c *cursor) error { _, err := c.next(ctx); return err },
		"backwards": func(ctx context.Context, c *cursor) error { return c.skipToLast(ctx, 1) },
	} {
		ctx, leave := context.WithCancel(t.Context())
		parsed := 0
		c := &cursor{files: files{j.dir, myproj}, current: 1, permitted: func() bool { return true }}
		c.wanted = func(Entry) bool { parsed++; leave(); return false }
		if err := search(ctx, c); !errors.Is(err, context.Canceled) || parsed > 100 {
			t.Errorf("%s: %v after %d lines", name, err, parsed)
		}
	}
}

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 3600))
	for want, texts := range map[string][]string{
		"03-10 10:30": {"90m", "1h30m", "-90m", " 10:30 ", "10:30:00", "2026-03-10 10:30", "2026-03-10T10:30", "2026-03-10T09:30:00Z", "2026-03-10T09:30:00.5Z"},
		"03-03 12:00": {"7d"},
		"03-09 00:00": {"2026-03-09", "Yesterday"},
	} {
		for _, text := range texts {
			if got, err := ParseTime(text, now); err != nil || got.In(now.Location()).Format("01-02 15:04") != want {
				t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
			}
		}
	}
	for _, text := range []string{"soon", "7", "d", "25:00", "2026-02-30"} {
		if got, err := ParseTime(text, now); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestSummary(t *testing.T) {
	entries := []Entry{
		{Action: "end", Session: "ab12", Draft: "fix", Status: new(0), Seconds: 61.5, Command: "make"},
		{Kind: Network, Action: "connect", Host: "::1", Port: 22, Verdict: Refused, Reason: "not-public", Count: 3, Items: []string{"allow"}},
		{Action: "allow", Items: []string{"a.com", "b.com"}},
	}
	want := []string{"end ab12 in draft fix with status 0 after 1m1.5s: make", "connect [::1]:22 refused (×3): not-public (to permit it: allow)", "allow a.com, b.com"}
	if !slices.EqualFunc(entries, want, func(e Entry, s string) bool { return e.Summary() == s }) {
		t.Error(entries[0].Summary(), entries[1].Summary(), entries[2].Summary())
	}
}

func BenchmarkRead(b *testing.B) {
	j := newJournal(b)
	j.keep = Open("").keep
	fill(b, j, 100_000)
	for _, last := range []int{0, 20} {
		b.Run(fmt.Sprint("last=", last), func(b *testing.B) {
			for b.Loop() {
				must(b, j.Read(b.Context(), admin, Query{Last: last}, func(Entry) error { return nil }))
			}
		})
	}
}
