package guard

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sys/unix"

	"agentuser/internal/model/cover"
	"agentuser/internal/model/record"
	"agentuser/internal/root/covers"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
	"agentuser/tests/workstation"
)

// The tests have alice's access to files, as the helper has the owner's.
func TestMain(m *testing.M) {
	os.Exit(workstation.Run(workstation.Options{}, func() int {
		if flag.Parse(); flag.Lookup("test.fuzz").Value.String() != "" {
			return m.Run() // the fuzzer's cache is root's
		}
		if err := errors.Join(syscall.Setgroups([]int{alice}), syscall.Setegid(alice), syscall.Seteuid(alice)); err != nil {
			panic(err)
		}
		return m.Run()
	}))
}

// asRoot calls f on a thread that has root's ids again.
func asRoot(f func() error) error {
	return osthread.Run(func() error {
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 0, 0, 0); errno != 0 {
			return errno
		}
		return f()
	})
}

const (
	alice    = workstation.AliceUID
	patience = 30 * time.Second
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatal("timed out waiting for " + what)
		}
	}
}

// A fixture is a project of alice's, at p in a home of its own. It records the
// covers; the end-to-end tests mount them.
type fixture struct {
	t       testing.TB
	cfg     Config
	watcher *Watcher
	lost    atomic.Pointer[error]

	mu      sync.Mutex
	covers  []string // the latest, as "kind path"
	applied int
	logged  []Notice
}

func newFixture(t testing.TB, script string) *fixture {
	t.Helper()
	home, err := os.MkdirTemp("", "guard")
	must(t, err)
	t.Cleanup(func() { must(t, asRoot(func() error { return os.RemoveAll(home) })) })
	f := &fixture{t: t, cfg: Config{
		Project: &record.Project{Name: "p", Dir: home + "/p", UID: 70000, OwnerUID: alice},
		Owner:   people.User{Name: "alice", UID: alice, GID: alice, Groups: []uint32{alice}, Home: home},
		Protect: []string{gitHooks, gitConfig, ".claude/settings.json", ".mcp.json"},
	}}
	f.cfg.Log = func(n Notice) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.logged = append(f.logged, n)
	}
	f.cfg.Lost = func(err error) { f.lost.Store(&err) }
	must(t, os.Mkdir(f.cfg.Project.Dir, 0o755))
	f.cfg.SetAside = func(dir *os.File) (name string, err error) {
		err = asRoot(func() error {
			name, err = covers.SetAside(dir, alice, f.cfg.Project.UID)
			return err
		})
		return name, err
	}
	f.watcher, err = NewWatcher()
	must(t, err)
	t.Cleanup(func() { must(t, f.watcher.Close()) })
	f.sh(`printf '[user]\nname=A\nemail=a@example.com\n[protocol "file"]\nallow=always\n' >~/.gitconfig
		repo() { git init -q "$1"; git -C "$1" commit -q --allow-empty -m first; }
		` + script)
	return f
}

func (f *fixture) sh(script string) string {
	f.t.Helper()
	cmd := exec.Command("/bin/sh", "-ec", script)
	cmd.Dir, cmd.Env = f.cfg.Project.Dir, []string{"HOME=" + f.cfg.Owner.Home, "PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: alice, Gid: alice}}
	var out []byte
	err := asRoot(func() (err error) {
		out, err = cmd.CombinedOutput()
		return err
	})
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (f *fixture) apply(covers []cover.Cover) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.covers = nil
	f.applied++
	for _, c := range covers {
		path := strings.Replace(f.cfg.shown(c.Path), f.cfg.Owner.Home, "~", 1)
		f.covers = append(f.covers, string(c.Kind)+" "+path)
	}
	return nil
}

// begin starts a session once the files' clock has passed what the test has written.
func (f *fixture) begin() *Session {
	f.t.Helper()
	written := time.Now().UnixNano()
	eventually(f.t, "a tick", func() bool {
		var now unix.Timespec
		return unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) == nil && now.Nano() > written
	})
	s, err := f.watcher.Begin(f.cfg, f.apply)
	must(f.t, err)
	return s
}

// planned returns the covers of a session in which nothing happens.
func (f *fixture) planned() []string {
	f.t.Helper()
	same(f.t, "notices", f.begin().End(patience), nil)
	return f.covers
}

func (f *fixture) wantCovers(want ...string) {
	f.t.Helper()
	got := f.planned()
	for _, c := range want {
		if !slices.Contains(got, c) {
			f.t.Errorf("no %q among:\n%s", c, strings.Join(got, "\n"))
		}
	}
}

// awaitCover runs a script, and waits until the cover has been applied since.
func (f *fixture) awaitCover(script, cover string) {
	f.t.Helper()
	f.mu.Lock()
	f.covers = nil
	f.mu.Unlock()
	f.sh(script)
	eventually(f.t, cover, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return slices.Contains(f.covers, cover)
	})
}

func lines(notices []Notice) (out []string) {
	for _, n := range notices {
		out = append(out, strings.TrimSpace(string(n.Event)+" "+n.Path))
	}
	slices.Sort(out)
	return out
}
