package monitor

import (
	"errors"
	"os"
	"strconv"
	"testing"

	"agentuser/internal/model/control"
	"agentuser/internal/model/record"
	"agentuser/internal/root/journal"
	"agentuser/internal/sys/people"
)

func TestLogReadersAreBoundedForEachPerson(t *testing.T) {
	s := &Server{journal: journal.Open(t.TempDir())}
	read := func(uid uint32) (readErr, verifyErr error) {
		c := &call{ctx: t.Context(), user: people.User{Name: "ann", UID: uid}}
		return s.readLog(c, journal.Query{}, func(journal.Entry, ...*os.File) error { return nil }),
			s.verifyLog(c, control.Verification{}, func(journal.Report, ...*os.File) error { return nil })
	}
	for range maxLogReaders - 1 {
		if _, err := s.quota.beginLogRead(1); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(read(1)); err != nil {
		t.Errorf("the last reader: %v", err)
	}
	if _, err := s.quota.beginLogRead(1); err != nil {
		t.Errorf("after that has ended: %v", err)
	}
	if readErr, verifyErr := read(1); readErr == nil || verifyErr == nil {
		t.Errorf("past the limit: %v, %v", readErr, verifyErr)
	}
	if err := errors.Join(read(2)); err != nil {
		t.Errorf("another person: %v", err)
	}
}

func TestAProjectsSpacesAreBounded(t *testing.T) {
	var all spaces
	enters := func(uid uint32, draft string) bool {
		_, err := all.enter(&record.Project{UID: uid}, draft, "ann")
		return err == nil
	}
	for i := range maxDraftSpaces {
		if !enters(1, strconv.Itoa(i)) {
			t.Fatalf("draft %d was refused", i)
		}
	}
	if enters(1, "more") {
		t.Error("no limit")
	}
	if !enters(1, "0") || !enters(1, "") || !enters(2, "more") {
		t.Error("a live draft, the project itself or another project was refused")
	}
}
