package logchain

import (
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"agentuser/internal/model/journal"
	"agentuser/internal/model/logquery"
)

func refusal(host string) journal.Entry {
	return journal.Entry{Kind: journal.Network, Action: "connect", Verdict: journal.Refused, Human: "ann", Host: host, Port: 443}
}

func events(entries []journal.Entry) (n int) {
	for _, e := range entries {
		n += max(e.Count, 1)
	}
	return n
}

func TestRepeatsAreFoldedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJournal(t)
		const hour = 3600
		for i := range hour {
			must(t, j.Append(myproj, refusal("example.com")))
			if i == 0 && len(read(t, j, admin, logquery.Query{})) != 1 {
				t.Fatal("the first is not written at once")
			}
			time.Sleep(time.Second)
		}
		time.Sleep(3 * time.Hour)
		entries := read(t, j, admin, logquery.Query{})
		if len(entries) > 10 || events(entries) != hour {
			t.Errorf("%d lines stand for %d events", len(entries), events(entries))
		}
		must(t, j.Append(myproj, refusal("example.com")))
		if len(read(t, j, admin, logquery.Query{})) != len(entries)+1 {
			t.Error("after a quiet spell the next is not written at once")
		}
	})
}

func TestWhatMembersDoIsNeverFolded(t *testing.T) {
	j := newJournal(t)
	for range 50 {
		must(t, j.Append(myproj, journal.Entry{Kind: journal.Login, Verdict: journal.Allowed, Human: "ann"}))
		must(t, j.Append(myproj, journal.Entry{Kind: journal.Key, Action: "add", Human: "ann"}))
	}
	wantIntact(t, j, 100)
}

func TestFloodIsBoundedAndHidesNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJournal(t)
		j.keep = Open(nil).keep
		const flooded = 24 * 1000
		for i := range flooded {
			must(t, j.Append(myproj, refusal(fmt.Sprintf("%d.example.com", i))))
			must(t, j.Append(journal.Machine(), journal.Entry{Kind: journal.Login, Verdict: journal.Refused, Human: "eve", Project: fmt.Sprint("p", i)}))
			if i%1000 == 0 {
				time.Sleep(time.Minute)
			}
		}
		others := map[journal.Stream]journal.Entry{
			myproj:                     {Kind: journal.Network, Verdict: journal.Allowed, Human: "last", Host: "example.org"},
			journal.Of("other", 70002): {Kind: journal.Network, Verdict: journal.Refused, Human: "last", Host: "example.org"},
			journal.Machine():          {Kind: journal.Login, Verdict: journal.Refused, Human: "last"},
		}
		for stream, e := range others {
			must(t, j.Append(stream, e))
		}
		if got := read(t, j, admin, logquery.Query{Human: "last"}); len(got) != len(others) || events(got) != len(others) {
			t.Errorf("the flood hid others: %+v", got)
		}
		must(t, j.Close())
		for stream, human := range map[journal.Stream]string{myproj: "ann", journal.Machine(): "eve"} {
			info, err := os.Stat(paths{j.dir, stream}.segment(1))
			must(t, err)
			if counted := events(read(t, j, admin, logquery.Query{Human: human})); info.Size() > DailyBytes+DailyBytes/20 || counted != flooded {
				t.Errorf("%s takes %d bytes, and counts %d events", stream, info.Size(), counted)
			}
		}
	})
}
