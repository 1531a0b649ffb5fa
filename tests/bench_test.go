//go:build bench

package tests

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"
)

// TestBench measures agentuser beside its peers and prints a table. A missed
// target is a row that says so, not a failure; a run whose work went wrong fails.
//
// Every group but release runs on one throwaway workstation, with the static binary and the stock ssh
// client. Projects have the default policy and mapped ownership, and their files are in the page cache.
// A login finds the project's keeper waiting, with the next sandbox ready, unless its row says otherwise.
// The peers "direct" and "outside" are the same command, run by the project's owner without a sandbox.
//
// A figure is the median of its rounds, and a ratio is ours divided by the peer's. The table is
// Markdown, as docs/performance.md has it.
func TestBench(t *testing.T) {
	var table benchTable
	before := root.run(t, "cut", "-d", " ", "-f", "1", "/proc/loadavg").text()
	for _, group := range []struct {
		name string
		run  func(*testing.T, *benchTable)
	}{
		{"memory", benchMemory}, // first, while the service is fresh
		{"login", benchLogin},
		{"run", benchRun},
		{"release", benchRelease},
		{"download", benchDownload},
		{"read-only", benchReadOnly},
		{"connect", benchConnect},
		{"stream", benchStream},
		{"work", benchWork},
		{"commands", benchCommands},
		{"log", benchLog},
		{"sudo", benchSudo},
		{"draft", benchDraft},
		{"apply", benchApply},
		{"checkpoint", benchCheckpoint},
		{"checkpoint-million", benchCheckpointMillion},
		{"provision", benchProvision},
		{"million", benchMillion},
		{"active", benchActive},
		{"projects", benchProjects}, // last, as it leaves 2,000 projects
	} {
		t.Run(group.name, func(t *testing.T) { group.run(t, &table) })
	}
	table.print()
	fmt.Printf("\n%d cores, load %s at the start; %s\n\n", runtime.NumCPU(), before, root.sh(t,
		`echo "$(sed -n '/^model name/{s/.*: //p;q}' /proc/cpuinfo); $(uname -sr); $(bwrap --version); $(ssh -V 2>&1 | cut -d, -f1)"`).text())
}

// A benchSample is the repeated measurements of one thing, sorted.
type benchSample []float64

func (s benchSample) median() float64 { return (s[(len(s)-1)/2] + s[len(s)/2]) / 2 }

// spread is half the distance between the quartiles, as a share of the median.
func (s benchSample) spread() float64 { return (s[len(s)*3/4] - s[len(s)/4]) / 2 / s.median() }

// interleave measures the contenders in turn, so that all meet the same noise.
// A first round warms caches and is dropped; each round starts with the next contender.
func interleave(rounds int, contenders ...func() float64) []benchSample {
	samples := make([]benchSample, len(contenders))
	for round := range rounds + 1 {
		for i := range contenders {
			i = (i + round) % len(contenders)
			if value := contenders[i](); round > 0 {
				samples[i] = append(samples[i], value)
			}
		}
	}
	for _, s := range samples {
		slices.Sort(s)
	}
	return samples
}

// elapsed runs a command, which must succeed, and returns the seconds it took.
func elapsed(c *command) float64 {
	c.t.Helper()
	start := time.Now()
	c.timeout(10 * time.Minute).run().ok()
	return time.Since(start).Seconds()
}

// elapsedAtRest is elapsed after a pause, so that no contender pays for what another has left to do.
func elapsedAtRest(c *command) float64 {
	c.t.Helper()
	quiet()
	return elapsed(c)
}

func parseNumber(t testing.TB, text string) float64 {
	t.Helper()
	value, err := strconv.ParseFloat(text, 64)
	must(t, err)
	return value
}

// A benchUnit writes a measurement.
type benchUnit func(float64) string

func inSeconds(v float64) string {
	if v >= 0.9995 {
		return fmt.Sprintf("%.2f s", v)
	}
	return fmt.Sprintf("%.3g ms", v*1e3)
}

func inMegabytes(v float64) string { return fmt.Sprintf("%.1f MB", v/1e6) }
func inByteRate(v float64) string  { return fmt.Sprintf("%.0f MB/s", v/1e6) }

func (u benchUnit) format(s benchSample) string {
	if len(s) < 3 {
		return u(s.median())
	}
	return fmt.Sprintf("%s ±%.0f%%", u(s.median()), 100*s.spread())
}

// A benchTarget bounds a ratio. The zero value, noTarget, marks a row that only informs.
type benchTarget struct{ least, most float64 }

var noTarget benchTarget

func atMost(ratio float64) benchTarget  { return benchTarget{most: ratio} }
func atLeast(ratio float64) benchTarget { return benchTarget{least: ratio} }

func (g benchTarget) judge(ratio float64) (bound, verdict string) {
	switch {
	case g.most != 0:
		return fmt.Sprintf("≤ %.3g", g.most), metOrMiss(ratio <= g.most)
	case g.least != 0:
		return fmt.Sprintf("≥ %.3g", g.least), metOrMiss(ratio >= g.least)
	}
	return "", ""
}

func metOrMiss(met bool) string {
	if met {
		return "met"
	}
	return "MISS"
}

type benchTable struct{ rows [][]string }

// compare adds a row for the ratio of our median to a peer's.
func (r *benchTable) compare(work string, u benchUnit, ours benchSample, peer string, theirs benchSample, goal benchTarget) {
	ratio := ours.median() / theirs.median()
	bound, verdict := goal.judge(ratio)
	r.rows = append(r.rows, []string{work, u.format(ours), peer + ": " + u.format(theirs), fmt.Sprintf("%.3f", ratio), bound, verdict})
}

// bound adds a row for a figure that must stay under a limit.
func (r *benchTable) bound(work string, u benchUnit, ours benchSample, limit float64) {
	r.rows = append(r.rows, []string{work, u.format(ours), "", "", "< " + u(limit), metOrMiss(ours.median() < limit)})
}

// print writes the table in Markdown.
func (r *benchTable) print() {
	fmt.Println()
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 1, ' ', 0)
	heading := []string{"Work", "agentuser", "Compared with", "Ratio", "Target", "Result"}
	for _, row := range slices.Concat([][]string{heading, slices.Repeat([]string{"---"}, len(heading))}, r.rows) {
		fmt.Fprintf(w, "| %s\t|\n", strings.Join(row, "\t| "))
	}
	_ = w.Flush()
}

// tenfold is the target for ten times the work: linear, with a fifth to spare for noise.
var tenfold = atMost(12)
