package monitor

import (
	"testing"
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
