package web

import (
	"fmt"
	"testing"
	"time"

	"agentuser/internal/model/journal"
	"agentuser/internal/model/netreason"
)

func attempt(host string, at time.Time, reason netreason.Reason, count int) journal.Entry {
	return journal.Entry{Time: at, Kind: journal.Network, Action: "connect", Host: host, Port: 443, Reason: string(reason), Count: count}
}

func TestHistoryGoesByTheTimeOfAnAttemptAndCountsItOnce(t *testing.T) {
	h := newHistory("web")
	reached := attempt("example.com", h.began.Add(-time.Second), netreason.Granted, 0)
	h.add(reached) // from the watch
	h.add(reached) // from the log
	h.add(attempt("example.com", h.began.Add(-time.Minute), netreason.Unreachable, 2))
	if hosts, _, _ := h.recent(); len(hosts) != 1 || hosts[0].count != 3 || hosts[0].last.Reason != reached.Reason {
		t.Errorf("it has kept %+v", hosts)
	}
}

func TestHistoryForgetsTheHostThatHasRestedLongest(t *testing.T) {
	h := newHistory("web")
	for i := range 2 * maxHosts {
		at := h.began.Add(time.Duration(i+1) * time.Second)
		h.add(attempt(fmt.Sprintf("h%d.example.com", i), at, netreason.NotAllowed, 0))
		h.add(attempt("busy.example.com", at.Add(time.Millisecond), netreason.Granted, 0))
	}
	hosts, _, _ := h.recent()
	if len(hosts) != maxHosts || hosts[0].count != 2*maxHosts || hosts[maxHosts-1].last.Host != fmt.Sprintf("h%d.example.com", maxHosts+1) {
		t.Errorf("it has kept %d hosts, from %+v to %+v", len(hosts), hosts[0], hosts[len(hosts)-1])
	}
}
