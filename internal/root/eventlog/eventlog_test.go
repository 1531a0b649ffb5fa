package eventlog

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/sys/layout"
	"agentuser/tests/fakelaunch"
)

func TestMain(m *testing.M) { fakelaunch.Main(m) }

func TestAWriterReachesOnlyWhatItWasOrderedToWrite(t *testing.T) {
	own, other := journal.Of("web", 70001), journal.Of("shop", 70002)
	l := &Log{As: fakelaunch.Identities().Helper}
	defer l.Close()
	if lines := l.Append(job.LogOrder{Stream: own, Entry: &journal.Entry{Kind: journal.Share}}); len(lines) != 1 {
		t.Fatalf("logged %v", lines)
	}
	ask := func(a job.LogAccess) error {
		question, _ := json.Marshal(a)
		_, file, err := l.answer(question, nil)
		_ = file.Close()
		return err
	}
	const create = os.O_RDWR | os.O_CREATE
	if err := ask(job.LogAccess{Op: job.LogOpen, Stream: own, Name: own.HeadFile(), Flags: create}); err != nil {
		t.Errorf("its own head: %v", err)
	}
	for _, a := range []job.LogAccess{
		{Op: job.LogOpen, Stream: other, Name: other.HeadFile(), Flags: create},
		{Op: job.LogList, Stream: other},
		{Op: job.LogOpen, Stream: own, Recording: true, Name: "a.cast", Flags: create},
		{Op: job.LogOpen, Stream: own, Name: other.HeadFile(), Flags: create},
		{Op: job.LogOpen, Stream: own, Name: own.HeadFile() + "/../service.log", Flags: create},
		{Op: job.LogOpen, Stream: own, Name: "../" + own.HeadFile(), Flags: create},
		{Op: job.LogRemove, Stream: own, Name: "."},
	} {
		if ask(a) == nil {
			t.Errorf("%+v was done", a)
		}
	}
	if err := ask(job.LogAccess{Op: job.LogAnchor, Stream: own, Name: "1:ab\nforged"}); err == nil || !strings.Contains(err.Error(), "no head") {
		t.Errorf("a second line for the system log: %v", err)
	}
}

func TestEntriesThatReachNoWriterAreCounted(t *testing.T) {
	stream := journal.Of("counted", 70003)
	l := &Log{} // without an identity, no writer starts
	for range 2 {
		l.Append(job.LogOrder{Stream: stream, Entry: &journal.Entry{Kind: journal.Share}})
	}
	l.Close()
	l.As = fakelaunch.Identities().Helper
	for range 2 {
		l.Append(job.LogOrder{Stream: stream, Entry: &journal.Entry{Kind: journal.Share}})
	}
	l.Close()
	text, err := os.ReadFile(filepath.Join(layout.LogDir, stream.Segment(1)))
	if got := string(text); strings.Count(got, `"action":"lost"`) != 1 || !strings.Contains(got, `"count":2`) || strings.Count(got, "\n") != 3 {
		t.Errorf("%s%v", text, err)
	}
}
