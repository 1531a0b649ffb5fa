package diskwatch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
	"agentuser/tests/workstation"
)

const mib = 1 << 20

func TestMain(m *testing.M) { workstation.Main(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// bench is a Watcher on a small filesystem of its own. Tests drive it step by
// step, so that nothing depends on timing.
type bench struct {
	*Watcher
	t        *testing.T
	dir      string
	breaches chan Breach
}

func newBench(t *testing.T, reserve int64) *bench {
	dir, err := os.MkdirTemp("", "disk")
	must(t, err)
	mount := exec.CommandContext(t.Context(), "sh", "-ec", `truncate -s 256M $0.img; mkfs.ext4 -qm0 -N 4096 $0.img; mount -o loop $0.img $0; rm $0.img`, dir)
	if out, err := mount.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	b := &bench{t: t, dir: dir, breaches: make(chan Breach, 16)}
	b.Watcher = New(Config{Dir: dir, Reserve: reserve, Stop: func(breach Breach) { b.breaches <- breach }})
	return b
}

func (b *bench) project(name string, uid uint32, limit int64) Project {
	home := filepath.Join(b.dir, name)
	must(b.t, errors.Join(os.Mkdir(home, 0o700), os.Chown(home, int(uid), int(uid))))
	return Project{Name: name, UID: uid, Dirs: []string{home, filepath.Join(b.dir, "absent")}, Limit: limit}
}

// session is a shell that runs as a project's account, in its home.
type session struct {
	notice string
	run    func(script string)
	end    func()
}

func (b *bench) enter(p Project) session {
	notice, leave := b.Enter(p)
	s := b.shell(p.Dirs[0], p.UID, 0, leave)
	s.notice = notice
	return s
}

func (b *bench) shell(dir string, uid uint32, namespaces uintptr, leave func()) session {
	shell := exec.CommandContext(b.t.Context(), "sh", "-e")
	shell.Dir, shell.Stderr = dir, os.Stderr
	shell.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}, Cloneflags: namespaces}
	in, _ := shell.StdinPipe()
	out, _ := shell.StdoutPipe()
	must(b.t, shell.Start())
	s := session{end: func() { _, _ = in.Close(), shell.Wait(); leave() }}
	s.run = func(script string) {
		b.t.Helper()
		fmt.Fprintf(in, "put() { head -c $1M /dev/zero; }; %s; echo\n", script)
		_, err := out.Read(make([]byte, 1))
		must(b.t, err)
	}
	b.t.Cleanup(s.end)
	return s
}

// expect polls once, and compares who was stopped and why.
func (b *bench) expect(want ...string) {
	b.t.Helper()
	for _, p := range b.projects {
		p.rest = time.Time{}
	}
	b.step(b.t.Context())
	b.tasks.Wait()
	got := map[string]bool{}
	for len(b.breaches) > 0 {
		breach := <-b.breaches
		got[breach.Project+" "+string(breach.Cause)] = true
	}
	for _, stopped := range want {
		if !got[stopped] {
			b.t.Fatalf("stopped: %v, want %q", got, want)
		}
	}
	if len(got) != len(want) {
		b.t.Fatalf("stopped: %v, want %q", got, want)
	}
}

func TestProjectOverItsLimitIsStoppedAndMayCleanUp(t *testing.T) {
	b := newBench(t, mib)
	hog := b.project("hog", 70001, 32*mib)
	s, other := b.enter(hog), b.enter(b.project("other", 70002, 100*mib))
	s.run("put 30 >a")
	other.run("put 50 >a")
	b.expect()
	s.run("put 20 >b")
	b.expect("hog over-limit")
	s.run("put 20 >c") // until the kill arrives
	s.end()

	s = b.enter(hog)
	if !strings.Contains(s.notice, "take 70 MiB") || other.notice != "" {
		t.Errorf("notices: %q, %q", s.notice, other.notice)
	}
	s.run("put 1 >history")
	other.run("put 20 >b")
	b.expect()
	s.run("put 10 >d")
	b.expect("hog over-limit")
	s.end()

	s = b.enter(hog)
	s.run("rm a b c")
	s.end()
	if s = b.enter(hog); s.notice != "" {
		t.Errorf("after cleaning up: %s", s.notice)
	}
	s.run("put 30 >a")
	b.expect("hog over-limit")
}

func TestLoggingInAgainDoesNotRenewTheGrace(t *testing.T) {
	b := newBench(t, mib)
	p := b.project("p", 70001, 10*mib)
	for _, login := range []struct {
		script  string
		stopped []string
	}{
		{"put 20 >a", []string{"p over-limit"}},
		{"put 5 >b", nil},
		{"put 5 >c", []string{"p over-limit"}},
		{"echo ls >history", nil},
		{"put 5 >d", []string{"p over-limit"}},
	} {
		s := b.enter(p)
		s.run(login.script)
		b.expect(login.stopped...)
		s.end()
	}
}

func TestFoldersAreMeasuredOnlyWhenSpaceHasGone(t *testing.T) {
	b := newBench(t, mib)
	s := b.enter(b.project("p", 70001, 64*mib))
	for _, c := range []struct {
		script string
		want   int64 // MiB at the last measurement
	}{{"put 2 >a", 0}, {"put 10 >b", 12}, {"put 40 >c", 12}, {"rm c", 12}, {"put 20 >c", 32}} {
		s.run(c.script)
		b.expect()
		if used := b.projects["p"].used; used/mib != c.want {
			t.Errorf("after %s: %d MiB", c.script, used/mib)
		}
	}
	b.SetLimit("p", 16*mib)
	b.expect("p over-limit")
}

func TestSpaceCannotBeHidden(t *testing.T) {
	for name, c := range map[string]struct{ script, want string }{
		"deleted but open": {"exec 3>a; rm a; put 20 >&3", "p over-limit"},
		"unreadable":       {"mkdir d; put 20 >d/a; chmod 0 d", "p over-limit"},
		"empty files":      {"seq 3000 | xargs touch", "p over-limit"},
		"deep":             {"d=$(printf 'a/%.0s' $(seq 600)); mkdir -p $d; put 20 >$d/f", "p too-deep"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, mib)
			b.enter(b.project("p", 70001, 10*mib)).run(c.script)
			b.expect(c.want)
		})
	}
}

// inRange starts a shell with an id of the first range, in namespaces of its own. The watcher is not told of it.
func (b *bench) inRange(p Project) session {
	dir := filepath.Join(p.Dirs[0], "installed")
	must(b.t, errors.Join(os.Mkdir(dir, 0o700), os.Chown(dir, system.FirstID+999, system.FirstID+999), os.Chmod(p.Dirs[0], 0o711)))
	return b.shell(dir, system.FirstID+999, unix.CLONE_NEWPID|unix.CLONE_NEWNS, func() {})
}

func TestDeletedFilesOfTheRangeCountOnceItIsKnown(t *testing.T) {
	b := newBench(t, mib)
	p, other := b.project("p", 70001, 10*mib), b.project("other", 70002, 10*mib)
	other.IDs = system.FirstID + system.RangeSize
	b.enter(other)
	b.enter(p)
	s := b.inRange(p)
	s.run("exec 3>a; rm a; put 20 >&3")
	b.expect()
	withSudo := p
	withSudo.IDs = system.FirstID
	b.enter(withSudo)
	b.enter(p) // a later session without sudo changes nothing
	s.run("put 12 >&3")
	b.expect("p over-limit")
}

func TestReserveStopsTheProjectWhoseRangeWrites(t *testing.T) {
	b := newBench(t, 150*mib)
	p := b.project("writer", 70001, 0)
	p.IDs = system.FirstID
	b.enter(p)
	b.enter(b.project("idle", 70002, 0))
	s := b.inRange(p)
	s.run("put 110 >a")
	b.expect()
	s.run("put 10 >b")
	b.expect("writer reserve")
}

func TestOnlyTheProjectsOwnBlocksCount(t *testing.T) {
	b := newBench(t, mib)
	p := b.project("p", 70001, 16*mib)
	b.enter(b.project("other", 70002, 0)).run("put 40 >big")
	b.enter(p).run("put 10 >a; ln a b; truncate -s 1T sparse; ln -s ../other link; mkdir mount; exec 3<a")
	must(t, unix.Mount(filepath.Join(b.dir, "other"), filepath.Join(p.Dirs[0], "mount"), "", unix.MS_BIND, ""))
	b.expect()
	if used := b.projects["p"].used; used/mib != 10 {
		t.Errorf("it uses %d bytes", used)
	}
}

func TestReserveStopsTheWriterAndSparesTheRest(t *testing.T) {
	b := newBench(t, 150*mib)
	p := b.project("writer", 70001, 0)
	writer := b.enter(p)
	b.enter(b.project("idle", 70002, 0))
	writer.run("put 110 >a")
	b.expect()
	writer.run("put 10 >b")
	b.expect("writer reserve")
	writer.end()

	if writer = b.enter(p); !strings.Contains(writer.notice, "nearly out of space") {
		t.Errorf("notice: %q", writer.notice)
	}
	must(t, os.WriteFile(filepath.Join(b.dir, "a person's"), make([]byte, 20*mib), 0o600))
	b.expect()
	writer.run("rm a b")
	b.expect()
	writer.run("put 20 >a")
	b.expect()
}

func TestLastOfTheReserveStopsEveryProject(t *testing.T) {
	b := newBench(t, 150*mib)
	b.enter(b.project("one", 70001, 0))
	b.enter(b.project("two", 70002, 0))
	for i, want := range [][]string{nil, {"one disk-full", "two disk-full"}} {
		must(t, os.WriteFile(filepath.Join(b.dir, fmt.Sprint("nobody's", i)), make([]byte, 105*mib), 0o600))
		b.expect(want...)
	}
	b.expect() // while nothing more goes, people can work on making room
}

func TestRunStopsAnEndlessWriter(t *testing.T) {
	b := newBench(t, mib)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() { b.Run(ctx); close(done) }()
	defer func() { cancel(); <-done }()
	s := b.enter(b.project("p", 70001, 16*mib))
	for range 200 {
		select {
		case breach := <-b.breaches:
			if !strings.Contains(breach.String(), "its disk limit is 16 MiB") {
				t.Error(breach)
			}
			return
		default:
			s.run("put 1 >>a; sleep 0.02")
		}
	}
	t.Error("it was never stopped")
}

func TestLoginRightAfterAStopMayCleanUp(t *testing.T) {
	b := newBench(t, mib)
	stopping, stopped := make(chan struct{}), make(chan struct{})
	report := b.config.Stop
	b.config.Stop = func(Breach) { close(stopping); <-stopped }
	p := b.project("p", 70001, 10*mib)
	old := b.enter(p)
	old.run("put 20 >a")
	b.step(t.Context())
	<-stopping
	b.enter(p) // while the old session is still being cleared away
	old.end()
	close(stopped)
	b.tasks.Wait()
	b.config.Stop = report
	b.expect()
}
