package audit

import (
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func TestAFileHasOneLocationThroughEveryMount(t *testing.T) {
	mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(`20 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw
21 20 0:5 / /home rw - tmpfs hidden rw
22 21 8:2 /@home /home rw shared:2 master:1 - btrfs /dev/sda2 rw
23 20 8:2 /@home/alice/my\040app /srv/back\134slash rw - btrfs /dev/sda2 rw
24 20 0:9 / /net rw - nfs4 server:/ rw
25 20 8:2 /@old /snapshot ro,relatime - btrfs /dev/sda2 rw
`), nil)
	if err != nil {
		t.Fatal(err)
	}
	table := newMountTable(mounts)
	want := location{"8:2", "/@home/alice/my app/src"}
	for _, path := range []string{"/home/alice/my app/src", `/srv/back\slash/src`} {
		if got := table.locate(path); got != want {
			t.Errorf("%s is at %v, want %v", path, got, want)
		}
	}
	if got, want := table.locate("/homely"), (location{"8:1", "/homely"}); got != want {
		t.Errorf("/homely is at %v, want %v", got, want)
	}
	if len(table) != 5 || !table[0].isSearched() || table[3].isSearched() || table[4].isSearched() {
		t.Errorf("the table is %v", table)
	}
}
