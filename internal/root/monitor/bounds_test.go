package monitor

import "testing"

func TestLogReadersAreBoundedForEachPerson(t *testing.T) {
	var q quota
	begin := func(uid uint32) (func(), error) {
		ticket, err := q.take(uid)
		if err != nil {
			t.Fatal(err)
		}
		return ticket.beginChild(t.Context(), logReader)
	}
	var done func()
	for range logReader.most {
		var err error
		if done, err = begin(1); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := begin(1); err == nil {
		t.Error("no limit")
	}
	if _, err := begin(2); err != nil {
		t.Errorf("another person: %v", err)
	}
	done()
	if _, err := begin(1); err != nil {
		t.Errorf("after one has ended: %v", err)
	}
}

func TestConnectionsAreBoundedForEverybodyButRoot(t *testing.T) {
	var q quota
	for uid, bounded := range map[uint32]bool{0: false, 1: true, nobodyYet: true} {
		for range maxConnections {
			if _, err := q.take(uid); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := q.take(uid); (err != nil) != bounded {
			t.Errorf("uid %d, past the limit: %v", uid, err)
		}
	}
}
