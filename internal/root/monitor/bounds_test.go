package monitor

import (
	"strconv"
	"testing"

	"agentuser/internal/model/record"
)

func TestLogReadersAreBoundedForEachPerson(t *testing.T) {
	var q quota
	var done func()
	for range maxLogReaders {
		var err error
		if done, err = q.beginLogRead(1); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := q.beginLogRead(1); err == nil {
		t.Error("no limit")
	}
	if _, err := q.beginLogRead(2); err != nil {
		t.Errorf("another person: %v", err)
	}
	done()
	if _, err := q.beginLogRead(1); err != nil {
		t.Errorf("after one has ended: %v", err)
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
