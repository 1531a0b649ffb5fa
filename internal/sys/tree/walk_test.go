package tree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/google/go-cmp/cmp"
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

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// newTree makes a folder with empty files at paths, and opens it.
func newTree(t *testing.T, paths ...string) (string, *Dir) {
	t.Helper()
	root := t.TempDir()
	for _, path := range paths {
		path = filepath.Join(root, path)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, 0o644))
	}
	dir, err := OpenPath(root)
	must(t, err)
	t.Cleanup(dir.Close)
	return root, dir
}

func wideTree(t *testing.T, folders, files int) *Dir {
	t.Helper()
	var paths []string
	for i := range folders * files {
		paths = append(paths, fmt.Sprintf("%d/sub/%d", i%folders, i))
	}
	_, dir := newTree(t, paths...)
	return dir
}

func bind(t *testing.T, source, point string) {
	t.Helper()
	must(t, unix.Mount(source, point, "", unix.MS_BIND, ""))
	t.Cleanup(func() { must(t, unix.Unmount(point, 0)) })
}

// onOwnThread runs the steps on a thread that ends with them, until one fails.
func onOwnThread(steps ...func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		var err error
		for i := 0; err == nil && i < len(steps); i++ {
			err = steps[i]()
		}
		done <- err
	}()
	return <-done
}

// A recorder notes by path what a walk found.
type recorder struct {
	mu      sync.Mutex
	listed  map[string]Kind
	visits  int
	reasons map[string]error
}

// newRecorder returns a walker that enters all that is listed as a folder.
func newRecorder(workers int) (*recorder, Walker[string]) {
	r := &recorder{listed: map[string]Kind{}, reasons: map[string]error{}}
	return r, Walker[string]{
		MaxDepth: 100,
		Workers:  workers,
		Visit: func(e Entry[string]) (bool, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if _, left := r.reasons[strings.TrimSuffix(e.State, "/")]; left {
				return false, fmt.Errorf("%q was visited after its folder was left", e.Name)
			}
			r.listed[e.State+e.Name] = e.Listed
			r.visits++
			return e.Listed == Folder, nil
		},
		Enter: func(e Entry[string], _ *Dir) (string, error) { return e.State + e.Name + "/", nil },
		Leave: func(e Entry[string], reason error) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.reasons[e.State+e.Name] = reason
			return nil
		},
	}
}

func (r *recorder) leftWith(t *testing.T, path string, want error) {
	t.Helper()
	if got, left := r.reasons[path]; !left || !errors.Is(got, want) {
		t.Errorf("%q: left is %v, with %v; want %v", path, left, got, want)
	}
}

func openDescriptors(t *testing.T) int {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	return len(entries)
}

func TestEachEntryIsVisitedOnceBeforeItsFolderIsLeft(t *testing.T) {
	dir := wideTree(t, 4, 700)
	for _, workers := range []int{0, 4} {
		r, w := newRecorder(workers)
		must(t, w.Run(t.Context(), dir, ""))
		same(t, "visits", r.visits, 4*702)
		same(t, "paths", len(r.listed), 4*702)
		same(t, "folders left", len(r.reasons), 8)
	}
}

func TestWorkersRunAtOnceAndWithinTheirLimit(t *testing.T) {
	_, w := newRecorder(3)
	var active atomic.Int32
	var once sync.Once
	met := make(chan struct{})
	w.Visit = func(e Entry[string]) (bool, error) {
		defer active.Add(-1)
		switch now := active.Add(1); {
		case now > 3:
			return false, errors.New("too many workers")
		case now == 3:
			once.Do(func() { close(met) })
		}
		<-met
		return e.Listed == Folder, nil
	}
	must(t, w.Run(t.Context(), wideTree(t, 8, 100), ""))
}

func TestASingleWorkerStaysOnTheCallersThread(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := unix.Gettid()
	_, w := newRecorder(0)
	w.Visit = func(e Entry[string]) (bool, error) {
		if unix.Gettid() != thread {
			return false, errors.New("visited on another thread")
		}
		return e.Listed == Folder, nil
	}
	must(t, w.Run(t.Context(), wideTree(t, 4, 100), ""))
}

func TestLinksAndMountsAreNotEntered(t *testing.T) {
	outside, _ := newTree(t, "secret")
	root, dir := newTree(t, "bound/hidden", "file")
	must(t, os.Symlink(outside, root+"/link"), unix.Mkfifo(root+"/pipe", 0o600))
	bind(t, outside, root+"/bound")
	r, w := newRecorder(0)
	visit := w.Visit
	w.Visit = func(e Entry[string]) (bool, error) {
		_, err := visit(e)
		return true, err
	}
	must(t, w.Run(t.Context(), dir, ""))
	same(t, "listed", r.listed, map[string]Kind{"bound": Folder, "file": File, "link": Link, "pipe": Special})
	r.leftWith(t, "bound", ErrMount)
	for _, name := range []string{"file", "link", "pipe"} {
		r.leftWith(t, name, ErrGone)
	}
}

func TestAKindThatTheListingLacksIsLookedUp(t *testing.T) {
	root, dir := newTree(t, "folder/file", "file")
	must(t, os.Symlink("folder", root+"/link"))
	for name, want := range map[string]Kind{"folder": Folder, "file": File, "link": Link, "missing": Folder} {
		same(t, name, dir.listedKind(name, unix.DT_UNKNOWN), want)
	}
}

func TestDepthBoundsTheDescriptors(t *testing.T) {
	_, dir := newTree(t, strings.Repeat("d/", 50)+"file")
	r, w := newRecorder(0)
	w.MaxDepth = 10
	before, most := openDescriptors(t), 0
	enter := w.Enter
	w.Enter = func(e Entry[string], dir *Dir) (string, error) {
		most = max(most, openDescriptors(t)-before)
		return enter(e, dir)
	}
	must(t, w.Run(t.Context(), dir, ""))
	same(t, "visits", r.visits, 10)
	same(t, "descriptors held", most, 11)
	same(t, "descriptors afterwards", openDescriptors(t), before)
	r.leftWith(t, strings.Repeat("d/", 9)+"d", ErrTooDeep)
}

func TestAnUnreadableFolderIsOpenedAndReported(t *testing.T) {
	root, dir := newTree(t, "closed/file")
	must(t, os.Chmod(root, 0o755), os.Chmod(root+"/closed", 0))
	r, w := newRecorder(0)
	var entered Info
	w.Enter = func(_ Entry[string], dir *Dir) (_ string, err error) {
		entered, err = dir.Stat("")
		return "", err
	}
	must(t, onOwnThread(
		func() error { return unix.Setfsuid(workstation.AliceUID) },
		func() error { return w.Run(t.Context(), dir, "") },
	))
	same(t, "entered", entered.Kind, Folder)
	r.leftWith(t, "closed", ErrUnreadable)
	r.leftWith(t, "closed", fs.ErrPermission)
}

func TestSkipDirLeavesOutOneFolder(t *testing.T) {
	_, dir := newTree(t, "a/file", "b/file")
	r, w := newRecorder(0)
	w.Enter = func(e Entry[string], _ *Dir) (string, error) {
		if e.Name == "a" {
			return "", fs.SkipDir
		}
		return e.Name + "/", nil
	}
	must(t, w.Run(t.Context(), dir, ""))
	same(t, "listed", r.listed, map[string]Kind{"a": Folder, "b": Folder, "b/file": File})
	same(t, "left", r.reasons, map[string]error{"b": nil})
}

func TestAnErrorOrACancellationEndsTheWalk(t *testing.T) {
	dir, failure := wideTree(t, 4, 100), errors.New("failure")
	before := openDescriptors(t)
	for _, workers := range []int{1, 4} {
		for _, cancelled := range []bool{false, true} {
			ctx, cancel := context.WithCancelCause(t.Context())
			r, w := newRecorder(workers)
			w.Visit = func(e Entry[string]) (bool, error) {
				if e.Listed == Folder {
					return true, nil
				} else if cancelled {
					cancel(failure)
					return false, nil
				}
				return false, failure
			}
			if err := w.Run(ctx, dir, ""); !errors.Is(err, failure) {
				t.Errorf("Run = %v", err)
			}
			cancel(nil)
			same(t, "folders left", len(r.reasons), 0)
		}
	}
	same(t, "descriptors afterwards", openDescriptors(t), before)
}

func TestAFolderIsReadByItsDescriptorAfterALinkTookItsName(t *testing.T) {
	outside, _ := newTree(t, "secret")
	root, dir := newTree(t, "a/file")
	r, w := newRecorder(0)
	w.Enter = func(Entry[string], *Dir) (string, error) {
		return "a/", errors.Join(os.Rename(root+"/a", t.TempDir()+"/a"), os.Symlink(outside, root+"/a"))
	}
	must(t, w.Run(t.Context(), dir, ""))
	same(t, "the folder's file", r.listed["a/file"], File)
	same(t, "the outside file", r.listed["a/secret"], Absent)
}

// neverFindsSecret repeats walks while meddle is called over and over.
func neverFindsSecret(t *testing.T, dir *Dir, meddle func() error) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	var meddler sync.WaitGroup
	var calls atomic.Int64
	defer meddler.Wait()
	defer stop()
	meddler.Go(func() {
		for ; ctx.Err() == nil; calls.Add(1) {
			if err := meddle(); err != nil {
				t.Error(err)
			}
		}
	})
	for round := 0; round < 3000 || calls.Load() < 3000; round++ {
		must(t, Walker[struct{}]{
			MaxDepth: 10,
			Workers:  1 + round%2,
			Visit: func(e Entry[struct{}]) (bool, error) {
				if e.Name == "secret" {
					return false, errors.New("the walk left the tree")
				}
				return true, nil
			},
			Leave: func(_ Entry[struct{}], reason error) error {
				if errors.Is(reason, ErrGone) || errors.Is(reason, ErrMount) {
					return nil
				}
				return reason
			},
		}.Run(t.Context(), dir, struct{}{}))
	}
}

func exchange(a, b string) error {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
}

func TestSwappedLinksDoNotSteerAWalk(t *testing.T) {
	outside, _ := newTree(t, "secret")
	root, dir := newTree(t, "a/file", "b/file")
	must(t, os.Symlink(outside, root+"/link"))
	neverFindsSecret(t, dir, func() error { return exchange(root+"/a", root+"/link") })
}

func TestAFolderThatIsMovedOutDoesNotLeadAWalkOut(t *testing.T) {
	outside, _ := newTree(t, "secret", "a/sub/file")
	root, dir := newTree(t, "a/sub/file", "b/file")
	neverFindsSecret(t, dir, func() error { return exchange(root+"/a", outside+"/a") })
}

func TestMountsThatComeAndGoAreNotEntered(t *testing.T) {
	outside, _ := newTree(t, "secret")
	root, dir := newTree(t, "a/file")
	neverFindsSecret(t, dir, func() error {
		return errors.Join(unix.Mount(outside, root+"/a", "", unix.MS_BIND, ""), unix.Unmount(root+"/a", unix.MNT_DETACH))
	})
}

// refuseOpenat2 makes the call fail on this thread, as it does in a sandbox.
func refuseOpenat2() error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_OPENAT2, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

func TestWalkNeedsNeitherProcNorOpenat2(t *testing.T) {
	outside, _ := newTree(t, "secret")
	root, dir := newTree(t, "a/b/file", "bound/hidden", "skipped/file")
	bind(t, outside, root+"/bound")
	found := map[string]Kind{}
	visit := func(_ *Dir, name, path string, info Info) (bool, error) {
		found[path] = info.Kind
		return name != "skipped", nil
	}
	must(t, onOwnThread(
		func() error { return unix.Unshare(unix.CLONE_FS) },
		func() error { return unix.Chroot(root) },
		refuseOpenat2,
		func() error { return dir.Walk("top/", visit) },
	))
	same(t, "found", found, map[string]Kind{
		"top/a": Folder, "top/a/b": Folder, "top/a/b/file": File, "top/bound": Mount, "top/skipped": Folder,
	})
}

func TestWalkDoesNotEnterAFolderWhosePathIsTooLong(t *testing.T) {
	_, dir := newTree(t, "a/b/file")
	var names []string
	must(t, dir.Walk(strings.Repeat("x", unix.PathMax-2), func(_ *Dir, name, _ string, _ Info) (bool, error) {
		names = append(names, name)
		return true, nil
	}))
	same(t, "names", names, []string{"a", "b"})
}
