//go:build bench

package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"agentuser/tests/workstation"
)

// newTree makes a folder of alice's with that many files, a hundred to a subfolder.
// A # in content stands for each file's number.
func newTree(t *testing.T, files int, content string) *project {
	p := newFolder(t, alice)
	own := func(path string) { must(t, os.Chown(path, workstation.AliceUID, workstation.AliceUID)) }
	for i := range files {
		dir := p.path(fmt.Sprintf("d%d/d%d", i/10_000, i/100%100))
		if i%100 == 0 {
			must(t, os.MkdirAll(dir, 0o755))
			own(dir)
			own(filepath.Dir(dir))
		}
		file := filepath.Join(dir, fmt.Sprint("f", i%100))
		must(t, os.WriteFile(file, []byte(strings.ReplaceAll(content, "#", fmt.Sprint(i))), 0o644))
		own(file)
	}
	syscall.Sync()
	return p
}

// provisionTime provisions the tree, and restores it off the clock.
func provisionTime(p *project) float64 {
	seconds := elapsed(root.command(p.t, "agentuser", "provision", p.name, "--dir", p.dir, "--owner", string(p.owner)))
	elapsed(root.command(p.t, "agentuser", "deprovision", p.name, "--yes"))
	syscall.Sync()
	return seconds
}

// benchProvision times the whole command, with its account and its trial session, on empty files. Its peer is the
// owner adding one access entry and one default entry to each.
func benchProvision(t *testing.T, r *benchTable) {
	p := newTree(t, 100_000, "")
	s := interleave(7,
		func() float64 { return provisionTime(p) },
		func() float64 {
			seconds := elapsed(alice.command(t, "setfacl", "-R", "-m", "u:bob:rwX,d:u:bob:rwX", p.dir))
			elapsed(alice.command(t, "setfacl", "-R", "-b", p.dir))
			syscall.Sync()
			return seconds
		},
	)
	r.compare("`provision`, 100,000 files", inSeconds, s[0], "`setfacl -R`", s[1], atMost(1.5))
}

// peakMemory is for a run of its own, as watching takes time.
func peakMemory(c *command) (peak float64) {
	run := c.timeout(10 * time.Minute).start()
	for run.running() {
		peak = max(peak, memoryInUse())
		time.Sleep(20 * time.Millisecond)
	}
	run.wait().ok()
	return peak
}

// benchMillion is benchProvision on ten times the files.
func benchMillion(t *testing.T, r *benchTable) {
	small, large := newTree(t, 100_000, ""), newTree(t, 1_000_000, "")
	s := interleave(3, func() float64 { return provisionTime(large) }, func() float64 { return provisionTime(small) })
	r.compare("`provision`, 1,000,000 files", inSeconds, s[0], "100,000 files", s[1], tenfold)

	peak := peakMemory(root.command(t, "agentuser", "provision", large.name, "--dir", large.dir, "--owner", "alice"))
	r.bound("its peak memory (PSS), with the service", inMegabytes, benchSample{peak}, 100e6)
	elapsed(root.command(t, "agentuser", "deprovision", large.name, "--yes"))
}

// quiet waits out what follows a session: the building of the next sandbox and, in a large tree, the search for
// changed files.
func quiet() { time.Sleep(300 * time.Millisecond) }

// insideAndOutside times work by the shell's own clock, which leaves the login out.
func insideAndOutside(t *testing.T, p *project, rounds int, prepare, work string) []benchSample {
	script := fmt.Sprintf(`set -e; TIMEFORMAT=%%R; { time { %s; } >/dev/null; } 2>&1`, work)
	timed := func(run func(string) result) func() float64 {
		return func() float64 {
			quiet()
			p.sh(prepare).ok()
			return parseNumber(t, run(script).text())
		}
	}
	return interleave(rounds, timed(p.ssh), timed(p.sh))
}

// benchWork times a parallel build, and a `git status` that follows the owner's, so that the index is fresh.
func benchWork(t *testing.T, r *benchTable) {
	program := newFolder(t, alice)
	for i := range 60 {
		program.write(fmt.Sprintf("part%d.c", i), fmt.Sprintf("#include <stdio.h>\n#include <stdlib.h>\nint part%d(int n) { return printf(\"%%d\", n * rand()); }\n", i))
	}
	program.write("main.c", "int main(void) { return 0; }\n")
	program.write("Makefile", "CFLAGS = -O2\nmain: $(patsubst %.c,%.o,$(wildcard *.c))\n")
	program.provision().ok()
	s := insideAndOutside(t, program, 21, "rm -f main *.o", "make -j$(nproc)")
	r.compare("`make` of 61 C files", inSeconds, s[0], "outside", s[1], atMost(1.03))

	repository := newTree(t, 100_000, "text\n")
	repository.gitInit()
	repository.provision().ok()
	s = insideAndOutside(t, repository, 101, "git status", "git status")
	r.compare("`git status`, 100,000 files", inSeconds, s[0], "outside", s[1], atMost(1.03))
}

// startTime is the time from running ssh until the project's command runs.
func startTime(p *project) float64 {
	quiet()
	c := p.sshCommand(alice, "date +%s.%N")
	before := time.Now()
	return parseNumber(p.t, c.run().text()) - float64(before.UnixMicro())/1e6
}

// benchDraft times a session's start, in a new draft and in none, and the whole of `draft diff` to a pipe.
func benchDraft(t *testing.T, r *benchTable) {
	small, large := newTree(t, 1000, "text\n"), newTree(t, 100_000, "text\n")
	for _, p := range []*project{small, large} {
		p.gitInit()
		p.provision().ok()
	}
	s := interleave(60,
		func() float64 { return startTime(large.draft(unique("d"))) },
		func() float64 { return startTime(large) },
		func() float64 { return startTime(small) },
	)
	r.compare("start in a new draft, 100,000 files", inSeconds, s[0], "no draft", s[1], atMost(1.2))
	r.compare("start, 100,000 files", inSeconds, s[1], "1,000 files", s[2], noTarget)

	diffOf := func(p *project, changes int) func() float64 {
		name := unique("d")
		p.draft(name).ssh(fmt.Sprintf(`for f in $(find d0 -type f | sort | head -n %d); do echo changed >>$f; done`, changes)).ok()
		diff := alice.agentuser(t, "draft", "diff", p.name, name).ok()
		diff.require(strings.Count(diff.stdout, "\n+changed") == changes, "%d changes", changes)
		return func() float64 { return elapsed(alice.command(t, "agentuser", "draft", "diff", p.name, name)) }
	}
	s = interleave(15, diffOf(large, 100), diffOf(small, 100), diffOf(large, 1000))
	r.compare("`draft diff`, 100 changes in 100,000 files", inSeconds, s[0], "in 1,000 files", s[1], atMost(1.2))
	r.compare("`draft diff`, 1,000 changes", inSeconds, s[2], "100 changes", s[0], tenfold)
}

// benchProjects times `list` and `audit`, with 20 files in each project.
func benchProjects(t *testing.T, r *benchTable) {
	count := 0
	measure := func(projects int) (list, audit benchSample) {
		// Not newProject: undoing each of these would take minutes.
		for ; count < projects; count++ {
			name := unique("p")
			p := &project{t: t, name: name, dir: filepath.Join(alice.home(), name), owner: alice}
			alice.sh(t, `mkdir "$1"; for i in {1..20}; do echo text >"$1/f$i"; done`, p.dir).ok()
			p.provision().ok()
		}
		listed := alice.agentuser(t, "list").ok()
		listed.require(strings.Count(listed.stdout, "\n") >= projects, "%d projects", projects)
		s := interleave(7,
			func() float64 { return elapsed(alice.command(t, "agentuser", "list")) },
			func() float64 { return elapsed(root.command(t, "agentuser", "audit")) },
		)
		return s[0], s[1]
	}
	list, audit := measure(200)
	r.bound("`list`, 200 projects", inSeconds, list, 0.1)
	r.bound("`audit`, 200 projects", inSeconds, audit, 2)
	longList, longAudit := measure(2000)
	r.compare("`list`, 2,000 projects", inSeconds, longList, "200 projects", list, tenfold)
	r.compare("`audit`, 2,000 projects", inSeconds, longAudit, "200 projects", audit, tenfold)
}
