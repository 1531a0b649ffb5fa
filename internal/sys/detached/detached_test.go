package detached

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestSwappedMapsEveryIDExactlyOnce(t *testing.T) {
	for _, ids := range [][2]uint32{{1000, 70000}, {70001, 70000}, {1<<32 - 2, 1}} {
		var next uint32
		for line := range strings.Lines(string(Swap{}.text(ids[0], ids[1]))) {
			var inside, outside, count uint32
			_, err := fmt.Sscan(line, &inside, &outside, &count)
			want := inside
			if i := slices.Index(ids[:], want); i >= 0 {
				want = ids[1-i]
			}
			if err != nil || inside != next || outside != want || count < 1 {
				t.Errorf("%v: bad range %q", ids, line)
			}
			next += count
		}
		if next != 1<<32-1 {
			t.Errorf("%v: the map ends at %d", ids, next)
		}
	}
}

func TestTheGapLeavesOutAllButTheSwappedIDs(t *testing.T) {
	got := string(Swap{GapFrom: 100, GapTo: 200}.text(150, 300))
	if want := "0 0 100\n150 300 1\n200 200 100\n300 150 1\n301 301 4294966994\n"; got != want {
		t.Errorf("the map is\n%swant\n%s", got, want)
	}
}
