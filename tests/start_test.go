package tests

import (
	"regexp"
	"strconv"
	"testing"
)

// A login starts the binary several times, and each start runs every package's initialisation.
func TestNoPackageDoesMuchWorkWhenTheBinaryStarts(t *testing.T) {
	t.Parallel()
	const maxAllocations = 500
	trace := alice.command(t, "agentuser", "--version").env("GODEBUG=inittrace=1").run().ok().stderr
	packages := regexp.MustCompile(`(?m)^init (\S+) .* (\d+) allocs$`).FindAllStringSubmatch(trace, -1)
	if len(packages) == 0 {
		t.Fatalf("the trace names no package:\n%s", trace)
	}
	for _, p := range packages {
		if allocations, _ := strconv.Atoi(p[2]); allocations > maxAllocations {
			t.Errorf("%s allocates %d times at every start; make its values on first use", p[1], allocations)
		}
	}
}
