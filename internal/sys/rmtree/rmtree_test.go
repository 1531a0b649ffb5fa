package rmtree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/tests/workstation"
)

func TestMain(m *testing.M) { workstation.Main(m) }

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func removeFully(t *testing.T, path string) {
	t.Helper()
	must(t, Remove(path))
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("after Remove, Lstat = %v", err)
	}
}

// outside returns a folder with a file in it, which must outlive the test.
func outside(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "precious"), nil, 0o600))
	t.Cleanup(func() {
		_, err := os.Stat(filepath.Join(dir, "precious"))
		must(t, err)
	})
	return dir
}

func TestLinksAreRemovedAndNotFollowed(t *testing.T) {
	tree, link, target := t.TempDir(), filepath.Join(t.TempDir(), "link"), outside(t)
	must(t, os.Symlink(target, filepath.Join(tree, "link")), os.Symlink(target, link))
	removeFully(t, tree)
	removeFully(t, link)
	removeFully(t, filepath.Join(tree, "missing", "too"))
}

func TestABindMountOfTheSameFilesystemIsNotEntered(t *testing.T) {
	tree := t.TempDir()
	point := filepath.Join(tree, "a", "point")
	must(t, os.MkdirAll(point, 0o700), unix.Mount(outside(t), point, "", unix.MS_BIND, ""))
	if err := Remove(tree); err == nil || !strings.Contains(err.Error(), `mounted on "point"`) {
		t.Errorf("Remove = %v", err)
	}
	must(t, unix.Unmount(point, 0))
	removeFully(t, tree)
}

func TestADeepAndWideTreeNeedsFewDescriptors(t *testing.T) {
	tree := t.TempDir()
	for i := range 2049 {
		must(t, os.WriteFile(filepath.Join(tree, fmt.Sprint(i)), nil, 0o600))
	}
	dir, err := unix.Open(tree, unix.O_PATH, 0)
	must(t, err)
	for range 3000 {
		must(t, unix.Mkdirat(dir, "deeper", 0))
		below, err := unix.Openat(dir, "deeper", unix.O_PATH, 0)
		must(t, err, unix.Close(dir))
		dir = below
	}
	var limit unix.Rlimit
	must(t, unix.Close(dir), unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 2 * maxDepth, Max: limit.Max}))
	defer func() { must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()
	removeFully(t, tree)
}

func TestAChildOfTheRootIsRemovedInAChroot(t *testing.T) {
	root := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(root, "name", strings.Repeat("d/", 2*maxDepth)), 0o700))
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // the thread ends with the goroutine, and the chroot with it
		err := unix.Unshare(unix.CLONE_FS)
		if err == nil {
			err = unix.Chroot(root)
		}
		if err == nil {
			err = Remove("/name")
		}
		done <- err
	}()
	must(t, <-done)
	if left, err := os.ReadDir(root); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestAPathThatEndsInNoNameIsRefused(t *testing.T) {
	dir := outside(t)
	must(t, os.Mkdir(dir+"/sub", 0o700))
	t.Chdir(dir)
	for _, path := range []string{"", ".", "sub/..", dir + "/"} {
		if err := Remove(path); err == nil {
			t.Errorf("Remove(%q) succeeded", path)
		}
	}
}

func TestAMountAtTheTopOrOnAFileStopsTheRemoval(t *testing.T) {
	top, holder, source := t.TempDir(), t.TempDir(), outside(t)
	file := filepath.Join(holder, "file")
	must(t, os.WriteFile(file, nil, 0o600))
	must(t, unix.Mount(source, top, "", unix.MS_BIND, ""), unix.Mount(source+"/precious", file, "", unix.MS_BIND, ""))
	defer func() { must(t, unix.Unmount(top, 0), unix.Unmount(file, 0)) }()
	for _, path := range []string{top, holder} {
		if err := Remove(path); err == nil || !strings.Contains(err.Error(), "something is mounted on") {
			t.Errorf("Remove(%q) = %v", path, err)
		}
	}
}
