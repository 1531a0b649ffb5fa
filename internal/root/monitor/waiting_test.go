package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"agentuser/internal/admin/writes"
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/monitorapi"
	"agentuser/internal/sys/feed"
	"agentuser/internal/sys/people"
)

func TestARequestThatTheKeeperCannotReadIsRefusedAtOnce(t *testing.T) {
	keepersFolder(t)
	p, m := sharedProject(t, "web"), startMonitor(t)
	// As deep as the monitor can read. The handover adds a level.
	const depth = 9998
	args := json.RawMessage(`{"project":"web","x":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + `}`)
	ctx, cancel := context.WithTimeout(t.Context(), stuck)
	defer cancel()
	_, err := control.Op[json.RawMessage, control.None](control.Start).Call(ctx, clientOf(m.Server, memberUID, bySocket, nil), args)
	if err == nil || !strings.Contains(err.Error(), "depth") || m.keepers.find(p.Name) == nil {
		t.Fatalf("want the keeper's refusal, and got: %v", err)
	}
	m.start(p, ownerUID)
}

func TestAWaitAtAGateEndsWithItsCaller(t *testing.T) {
	var ks keepers
	unlock, err := ks.gate(t.Context(), "web")
	must(t, err)
	defer unlock()
	left, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := ks.gate(left, "web"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestARequestThatHasWaitedForItsTurnIsAuthorizedAgain(t *testing.T) {
	p, s := sharedProject(t, "web"), testServer(t.Context(), t)
	for i := range s.table {
		if s.table[i].op != control.ShowOp {
			continue
		}
		show := s.table[i].handle
		s.table[i].handle = func(c *call) (any, error) { // after the first check
			p.Users = nil
			if err := writes.Save(p); err != nil {
				return nil, err
			}
			return show(c)
		}
	}
	_, err := control.Op[string, any](control.ShowOp).Call(t.Context(), clientOf(s, memberUID, bySocket, nil), p.Name)
	if err == nil || !strings.Contains(err.Error(), "not a member") {
		t.Errorf("got %v", err)
	}
}

func TestAWatcherQueuesOnlyClippedEntriesOfTheirOwnProjects(t *testing.T) {
	mine, other := sharedProject(t, "web"), sharedProject(t, "api")
	other.Users = nil
	must(t, writes.Save(other))
	w := &watcher{monitorapi.Subscription{Person: people.User{Name: "bob", UID: memberUID}}, feed.New[journal.Entry](1)}
	s := testServer(t.Context(), t)
	s.watchers.list = []*watcher{w}
	s.log(other, journal.Entry{Kind: journal.Draft})
	s.log(mine, journal.Entry{Kind: journal.Draft, Items: make([]string, 100_000)})

	ctx, cancel := context.WithTimeout(t.Context(), stuck)
	defer cancel()
	var got journal.Entry
	w.Serve(ctx.Done(), func(e journal.Entry) { got = e; cancel() }, func() {})
	if got.Project != mine.Name || len(got.Items) > 1000 {
		t.Errorf("got an entry of %q with %d items", got.Project, len(got.Items))
	}
}
