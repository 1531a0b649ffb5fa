package files

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyTheFoldersUsedLastAreWatched(t *testing.T) {
	w, err := newWatches()
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(w.inotify)
	base := t.TempDir()
	folders := make([]*node, mostWatches+10)
	for i := range folders {
		p := fmt.Sprint(base, "/", i)
		if err := os.Mkdir(p, 0o755); err != nil {
			t.Fatal(err)
		}
		folders[i] = &node{kind: unix.S_IFDIR}
		w.add(folders[i], p, fileID{inode: uint64(i)})
		w.use(folders[0])
	}
	info, err := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", w.inotify))
	if got := strings.Count(string(info), "inotify wd:"); got != mostWatches {
		t.Errorf("the kernel has %d watches (%v)", got, err)
	}
	if w.byNode[folders[0]] == nil || w.byNode[folders[1]] != nil {
		t.Error("the wrong watch has ended")
	}
}
