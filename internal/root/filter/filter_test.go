package filter_test

import (
	"encoding/json"
	"strings"
	"testing"

	"agentuser/internal/model/job"
	"agentuser/internal/root/filter"
	"agentuser/internal/sys/wire"
)

// The link's work with a real filter is tested in package egress.

func TestAFilterThatBreaksTheProtocolIsGivenUp(t *testing.T) {
	const decision = `{"decision": {"network": "s", "port": 443, `
	push := func(refs int, ref, id string) string {
		update := `{"ref": "` + ref + `", "old": "` + id + `", "new": "` + id + `"}`
		return decision + `"host": "a.test", "reason": "other-branch", "push": [` + strings.Repeat(update+",", refs-1) + update + `]}}`
	}
	longestRef, longestID := strings.Repeat(`\u0001`, job.MaxDetail), strings.Repeat("f", 64)
	for report, want := range map[string]string{
		push(job.MaxRefs, longestRef, longestID): "EOF",
		push(job.MaxRefs+1, "refs/heads/a", ""):  "too many refs",
		push(1, longestRef+"a", ""):              "a bad one",
		push(1, "", ""):                          "a bad one",
		push(1, "refs/heads/a", longestID+"f"):   "a bad one",
		push(1, "refs/heads/a", "a z a"):         "a bad one",

		decision + `"host": "a.test", "reason": "granted", "traffic": {"sent": 1, "received": 0}}}`:  "EOF",
		decision + `"host": "a.test", "reason": "granted", "traffic": {"sent": 1, "received": -1}}}`: "count",
		decision + `"host": "a.test", "reason": "granted", "count": -1}}`:                            "count",
		decision + `"host": "a.test", "reason": "blocked", "traffic": {"sent": 1}}}`:                 "count",

		decision + `"host": "a.test", "reason": "not-allowed", "grant": "a.test"}}`:                         "EOF",
		decision + `"host": "a.test", "reason": "not-public", "address": "10.0.0.1", "grant": "10.0.0.1"}}`: "EOF",
		`{"seq": 77}`: "EOF",
		decision + `"host": "a.test", "reason": "not-allowed", "grant": "evil.test"}}`:                         "unrelated",
		decision + `"host": "a\u001b[2J", "reason": "granted"}}`:                                               "not canonical",
		decision + `"host": "a.test", "reason": "type this"}}`:                                                 "bad reason",
		decision + `"host": "a.test", "reason": "granted", "detail": "` + strings.Repeat("a", 301) + `"}}`:     "detail",
		decision + `"host": "a.test", "reason": "granted", "detail": "` + strings.Repeat("a", 100_000) + `"}}`: "too large",
		`{"asks": {"network": "s", "host": "A.test", "reason": "needs-answer", "port": 443}}`:                  "not canonical",
		`{}`: "empty",
		`[]`: "json",
	} {
		near, far, err := wire.Pair()
		if err != nil {
			t.Fatal(err)
		}
		peer, err := wire.FromFile(far)
		if err != nil {
			t.Fatal(err)
		}
		if err := peer.Send(json.RawMessage(report)); err != nil {
			t.Fatal(err)
		}
		peer.Close()
		l := filter.New("p", func() bool { return false })
		if err := l.Serve(near); !strings.Contains(err.Error(), want) {
			t.Errorf("%.100s: %v, want %q", report, err, want)
		}
	}
}
