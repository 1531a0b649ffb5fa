package mounttable

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/moby/sys/mountinfo"
)

func sample(t *testing.T) Table {
	t.Helper()
	mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(`2 1 0:2 / /proc rw - proc proc rw
1 0 8:1 / / rw - ext4 disk rw
3 1 0:3 / /home/old rw - tmpfs covered rw
4 1 8:2 / /data rw - xfs disk rw
5 1 8:2 /home /home rw - xfs disk rw
6 1 8:2 /home/alice/p /srv/p ro - xfs disk rw
7 1 0:7 / /mnt rw - tmpfs under rw
8 7 0:8 / /mnt/lost rw - tmpfs under rw
9 7 8:2 /other /mnt rw - xfs disk rw
10 5 0:10 / /home/alice/p/cache rw - tmpfs cache rw
`), nil)
	if err != nil {
		t.Fatal(err)
	}
	return New(mounts)
}

func TestCoveredMountsAreLeftOut(t *testing.T) {
	table := sample(t)
	want := []string{"/data", "/home", "/home/alice/p/cache", "/mnt", "/proc", "/srv/p"}
	if diff := cmp.Diff(want, slices.Sorted(slices.Values(table.Beneath("/")))); diff != "" {
		t.Error(diff)
	}
	if got := table.Locate("/mnt/lost/x"); got != (Location{[2]int{8, 2}, "/other/lost/x"}) {
		t.Errorf("got %v", got)
	}
}

func TestAliasesFollowBindMountsInBothDirections(t *testing.T) {
	for path, want := range map[string][]Alias{
		"/home/alice":      {{"/home/alice", "/home/alice"}, {"/home/alice", "/data/home/alice"}, {"/home/alice/p", "/srv/p"}},
		"/srv/p/cache/dir": {{"/srv/p/cache/dir", "/srv/p/cache/dir"}, {"/srv/p/cache/dir", "/data/home/alice/p/cache/dir"}},
		"/usr":             {{"/usr", "/usr"}},
	} {
		if diff := cmp.Diff(want, sample(t).Aliases(path)); diff != "" {
			t.Errorf("%s: %s", path, diff)
		}
	}
}
