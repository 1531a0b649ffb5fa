package logquery

import (
	"slices"
	"testing"

	"agentuser/internal/model/journal"
)

func TestSummary(t *testing.T) {
	entries := []journal.Entry{
		{Action: "end", Session: "ab12", Draft: "fix", Status: new(0), Seconds: 61.5, Command: "make"},
		{Kind: journal.Network, Action: "connect", Host: "::1", Port: 22, Verdict: journal.Refused, Reason: "not-public", Count: 3, Items: []string{"allow"}},
		{Action: "allow", Items: []string{"a.com", "b.com"}},
	}
	want := []string{"end ab12 in draft fix with status 0 after 1m1.5s: make", "connect [::1]:22 refused (×3): not-public (to permit it: allow)", "allow a.com, b.com"}
	if !slices.EqualFunc(entries, want, func(e journal.Entry, s string) bool { return Summary(e) == s }) {
		t.Error(Summary(entries[0]), Summary(entries[1]), Summary(entries[2]))
	}
}
