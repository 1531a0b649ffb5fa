package logchain

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"agentuser/internal/model/journal"
	"agentuser/internal/model/logquery"
)

func details(entries []journal.Entry) string {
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
	earlier, other := journal.Of("myproj", 70000), journal.Of("other", 70002)
	for i, c := range []struct {
		stream journal.Stream
		entry  journal.Entry
	}{
		{earlier, journal.Entry{Kind: journal.Session, Human: "ben"}},
		{myproj, journal.Entry{Kind: journal.Session, Human: "ann", Session: "s1"}},
		{other, journal.Entry{Kind: journal.Policy, Human: "ben"}},
		{myproj, journal.Entry{Kind: journal.Network, Human: "ann,ben", Verdict: journal.Refused}},
		{journal.Machine(), journal.Entry{Kind: journal.Login, Human: "ben", Project: "myproj", Verdict: journal.Refused}},
		{journal.Machine(), journal.Entry{Kind: journal.Key, Human: "ann"}},
		{journal.Machine(), journal.Entry{Kind: journal.Service}},
	} {
		c.entry.Time, c.entry.Detail = minute(i), strconv.Itoa(i)
		must(t, j.Append(c.stream, c.entry))
	}
	ann := viewer{Name: "ann", Member: func(s journal.Stream) bool { return s == myproj }}
	for name, c := range map[string]struct {
		viewer viewer
		query  logquery.Query
		want   string
	}{
		"root":                       {admin, logquery.Query{}, "0 1 2 3 4 5 6"},
		"project":                    {admin, logquery.Query{Project: "myproj"}, "0 1 3 4"},
		"person":                     {admin, logquery.Query{Human: "ben"}, "0 2 3 4"},
		"part of a name":             {admin, logquery.Query{Human: "an"}, ""},
		"kinds":                      {admin, logquery.Query{Kinds: []journal.Kind{journal.Policy, journal.Key}}, "2 5"},
		"session":                    {admin, logquery.Query{Session: "s1"}, "1"},
		"refusals":                   {admin, logquery.Query{Verdict: journal.Refused}, "3 4"},
		"period":                     {admin, logquery.Query{Since: minute(2), Until: minute(4)}, "2 3 4"},
		"last of a filter":           {admin, logquery.Query{Human: "ben", Last: 3}, "2 3 4"},
		"member":                     {ann, logquery.Query{}, "1 3 5"},
		"not an earlier namesake's":  {ann, logquery.Query{Project: "myproj"}, "1 3"},
		"not another person's":       {ann, logquery.Query{Project: "other"}, ""},
		"a viewer without any right": {viewer{}, logquery.Query{}, ""},
	} {
		if got := details(read(t, j, c.viewer, c.query)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if reports, err := verifyAs(t.Context(), j, ann, "", ""); err != nil || len(reports) != 1 || reports[0].Stream != myproj {
		t.Errorf("a member verified %v, %v", reports, err)
	}
}

func TestLastCrossesChunksAndSegments(t *testing.T) {
	j := newJournal(t)
	j.keep.segmentSize = 80 << 10
	fill(t, j, 700)
	all := read(t, j, admin, logquery.Query{})
	for n := 1; n < 800; n += 37 {
		if got, want := details(read(t, j, admin, logquery.Query{Last: n})), details(all[max(0, 700-n):]); got != want {
			t.Fatalf("the last %d are %s", n, got)
		}
	}
}

func TestFollowingSeesEveryWriterUntilMembershipEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJournal(t)
		fill(t, j, 3)
		var unshared atomic.Bool
		ann := viewer{Name: "ann", Member: func(journal.Stream) bool { return !unshared.Load() }}
		ctx, cancel := context.WithCancel(t.Context())
		seen, done := make(chan journal.Entry, 1000), make(chan error)
		go func() {
			done <- readAs(ctx, j, ann, logquery.Query{Last: 1, Follow: true}, func(e journal.Entry) error { seen <- e; return nil })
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
		expect(2*time.Second, 51)

		command := small(j.dir, 100)
		must(t, errors.Join(command.Append(myproj, journal.Entry{Kind: journal.Policy}), command.Append(journal.Of("new", 70002), journal.Entry{Kind: journal.Provision}), command.Close()))
		expect(3*time.Second, 53)

		unshared.Store(true)
		fill(t, j, 1)
		expect(3*time.Second, 53)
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
		must(t, readAs(t.Context(), j, viewer{Name: "ann", Member: func(journal.Stream) bool { return member }}, logquery.Query{}, func(journal.Entry) error {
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

func BenchmarkRead(b *testing.B) {
	j := newJournal(b)
	j.keep = Open(nil).keep
	fill(b, j, 100_000)
	for _, last := range []int{0, 20} {
		b.Run(fmt.Sprint("last=", last), func(b *testing.B) {
			for b.Loop() {
				must(b, readAs(b.Context(), j, admin, logquery.Query{Last: last}, func(journal.Entry) error { return nil }))
			}
		})
	}
}
