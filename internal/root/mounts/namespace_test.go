package mounts

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func TestNoChildInheritsAFileThatIsBeingWritten(t *testing.T) {
	// A process's first exec probes for pidfds with a clone that ignores the
	// fork lock. The monitor is past that: it has started the sandbox.
	if err := exec.Command("true").Run(); err != nil {
		t.Fatal(err)
	}

	var forks sync.WaitGroup
	for range 4 {
		forks.Go(func() {
			for range 100 {
				if err := exec.Command("true").Run(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	done := make(chan struct{})
	go func() { forks.Wait(); close(done) }()
	defer func() { <-done }()

	dir := t.TempDir()
	for i := 0; ; i++ {
		select {
		case <-done:
			return
		default:
		}
		path := filepath.Join(dir, fmt.Sprint(i))
		if err := writeAt(unix.AT_FDCWD, path, []byte("text")); err != nil {
			t.Fatal(err)
		}
		f, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		// Like a read-only mount, a read lease is refused while anybody can write.
		_, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
		f.Close()
		if err != nil {
			t.Fatalf("file %d is still open for writing: %v", i, err)
		}
	}
}
