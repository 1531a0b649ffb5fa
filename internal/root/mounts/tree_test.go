package mounts

import (
	"slices"
	"testing"
)

func TestSwappedMapsEveryIDExactlyOnce(t *testing.T) {
	for _, ids := range [][2]uint32{{1000, 70000}, {70001, 70000}, {1<<32 - 2, 1}} {
		ranges := swapped(ids[0], ids[1])
		next := 0
		for _, r := range ranges {
			want := r.ContainerID
			if i := slices.Index(ids[:], uint32(want)); i >= 0 {
				want = int(ids[1-i])
			}
			if r.ContainerID != next || r.HostID != want || r.Size < 1 {
				t.Errorf("%v: bad range %+v", ids, r)
			}
			next += r.Size
		}
		if next != 1<<32-1 {
			t.Errorf("%v: the map ends at %d", ids, next)
		}
	}
}
