//go:build bench

package tests

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// benchCommands compares sandboxes that record their commands with one that does not. The builds and the loop are
// timed by the shell's own clock, which leaves the login out. The last row times whole logins.
func benchCommands(t *testing.T, r *benchTable) {
	on, off, ruled := newProject(t), newProject(t), newProject(t)
	off.setPolicy("[commands]\nlog = false\n")
	ruled.setPolicy("[commands]\ndeny = [\"terraform destroy\", \"git push --force\"]\n")
	timed := func(p *project, prepare, script string, times float64) func() float64 {
		return func() float64 {
			quiet()
			return parseNumber(t, p.sshCommand(alice, prepare+"; TIMEFORMAT=%3R; { time "+script+"; } 2>&1").timeout(10*time.Minute).run().text()) / times
		}
	}

	goroot := root.run(t, "go", "env", "GOROOT").text()
	for _, p := range []*project{on, off} {
		if !strings.HasPrefix(goroot, "/usr/") {
			alice.agentuser(t, "set", p.name, "files.read", goroot).ok()
		}
	}
	compile := "CGO_ENABLED=0 " + goroot + "/bin/go build -a -o gofmt cmd/gofmt"
	s := interleave(9, timed(on, ":", compile, 1), timed(off, ":", compile, 1))
	r.compare("`go build -a cmd/gofmt`, commands recorded", inSeconds, s[0], "not recorded", s[1], atMost(1.03))

	// Small files make many programs for little work: make starts sh, mkdir, gcc, cc1 and as for each.
	const files = 100
	for _, p := range []*project{on, off} {
		p.write("Makefile", "app: $(patsubst %.c,out/%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\nout/%.o: %.c\n\tmkdir -p out && $(CC) -O2 -c -o $@ $<\n")
		p.write("main.c", "int main(void) { return 0; }\n")
		for i := range files {
			p.write(fmt.Sprintf("part%d.c", i), strings.ReplaceAll(benchSource, "NAME", fmt.Sprint("part", i)))
		}
	}
	const clean, build = "rm -rf out app", "make -s -j$(nproc) && ./app"
	s = interleave(15, timed(on, clean, build, 1), timed(off, clean, build, 1))
	r.compare("`make -j`, 100 C files of 14 lines, commands recorded", inSeconds, s[0], "not recorded", s[1], noTarget)

	const programs = 2000
	loop := fmt.Sprintf("for i in {1..%d}; do /bin/true; done", programs)
	s = interleave(9, timed(on, ":", loop, programs), timed(ruled, ":", loop, programs), timed(off, ":", loop, programs))
	r.compare("starting `/bin/true`, recorded", inSeconds, s[0], "not recorded", s[2], noTarget)
	r.compare("starting `/bin/true`, recorded, with two rules", inSeconds, s[1], "not recorded", s[2], noTarget)

	login := func(p *project) func() float64 {
		return func() float64 { return elapsedAtRest(p.sshCommand(alice, "true")) }
	}
	s = interleave(40, login(on), login(off))
	r.compare("`ssh agent-x@localhost true`, commands recorded", inSeconds, s[0], "not recorded", s[1], noTarget)
	if ran, _ := commandsOf(t, on); len(ran) < 9*programs+15*4*files {
		t.Errorf("only %d commands are recorded", len(ran))
	}
}

const benchSource = `#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int order(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

int NAME(char **words, size_t count, FILE *out) {
	int distinct = 0;
	qsort(words, count, sizeof *words, order);
	for (size_t i = 0; i < count; i++)
		if (i == 0 || strcmp(words[i], words[i - 1]) != 0)
			distinct += fprintf(out, "%zu %s\n", i, words[i]) > 0;
	return distinct;
}
`
