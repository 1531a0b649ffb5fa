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
		for line := range strings.Lines(string(swapped(ids[0], ids[1]))) {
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
