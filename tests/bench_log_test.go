//go:build bench

package tests

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"agentuser/internal/model/journal"
	"agentuser/internal/model/logfile"
	"agentuser/internal/sys/layout"
)

// writeLongLog stores a chain of connections that spans thirty days, as the log of a project that is gone.
func writeLongLog(t *testing.T, stream journal.Stream, lines int) {
	const span, perSegment = 30 * 24 * time.Hour, 32_000
	start, prev := time.Now().Add(-span), ""
	for first := 0; first < lines; first += perSegment {
		path := filepath.Join(layout.LogDir, stream.Segment(1+first/perSegment))
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		must(t, err)
		t.Cleanup(func() { _ = os.Remove(path) })
		out, e := bufio.NewWriter(file), journal.Entry{}
		for i := first; i < min(first+perSegment, lines); i++ {
			e = journal.Entry{
				Time: start.Add(span / time.Duration(lines) * time.Duration(i)).UTC(), Kind: journal.Network, Action: "connect", Human: "alice",
				Project: stream.Project, Verdict: journal.Allowed, Reason: "granted", Host: fmt.Sprintf("host%d.example.com", i), Port: 443,
			}
			var line []byte
			line, prev, err = logfile.Seal(e, uint64(i), prev)
			must(t, err)
			_, _ = out.Write(line) // Flush reports it
		}
		must(t, out.Flush())
		must(t, file.Close())
		must(t, os.Chtimes(path, e.Time, e.Time))
	}
}

// benchLog times the whole of `agentuser log`, to a pipe.
func benchLog(t *testing.T, r *benchTable) {
	const lines = 1_000_000
	newProject(t) // which sets the machine up
	name := unique("gone")
	writeLongLog(t, journal.Of(name, 69999), lines)
	query := func(least, most float64, flags string) func() float64 {
		return func() float64 {
			start := time.Now()
			got := parseNumber(t, root.command(t, "bash", "-o", "pipefail", "-c", "agentuser log "+name+" "+flags+" | wc -l").timeout(5*time.Minute).run().ok().text())
			if got < least || got > most {
				t.Fatalf("log %s gave %v lines", flags, got)
			}
			return time.Since(start).Seconds()
		}
	}
	const perHour = lines / (30 * 24.0)
	s := interleave(3, query(lines, lines, ""), query(perHour*0.8, perHour+1, "--since 1h"), query(0, 0, "--refused"))
	r.compare("the last hour of a log of 1,000,000 lines", inSeconds, s[1], "all of it", s[0], atMost(0.1))
	r.compare("its refusals", inSeconds, s[2], "all of it", s[0], noTarget)
}
