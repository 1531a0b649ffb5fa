package layer

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/child"
	"agentuser/tests/workstation"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == child.Role {
		if child.Main(Handlers()...) != nil {
			os.Exit(1)
		}
		return
	}
	workstation.Main(m)
}

const (
	ids      system.Range = system.FirstID
	agentUID              = 70000
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func preparation() system.Preparation {
	return system.Preparation{
		Agent:  system.Account{Name: "agent-web", UID: agentUID, GID: agentUID},
		Shared: []string{"/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/ssl/certs", "/etc/missing"},
		Etc: map[string]string{
			"passwd": "root:x:0:0:root:/root:/usr/sbin/nologin\nagent-web:x:70000:70000::/home/agent-web:/bin/bash\n",
			"group":  "root:x:0:\nagent-web:x:70000:\n",
			"hosts":  "127.0.0.1 localhost\n",
		},
	}
}

// newLayer makes the folders as root does, for the given owner.
func newLayer(t testing.TB, owner int) layer {
	l := layer(filepath.Join(t.TempDir(), "layer"))
	must(t, os.Chmod(filepath.Dir(string(l)), 0o700))
	names := []string{system.Notes}
	for _, part := range system.Parts() {
		names = append(names, part.Seed(), part.Upper())
	}
	for _, name := range names {
		must(t, os.MkdirAll(l.path(name), 0o755))
		must(t, os.Chown(l.path(name), owner, owner))
	}
	return l
}

func runJob(t testing.TB, layers ...layer) system.Prepared {
	t.Helper()
	var files []*os.File
	for _, l := range layers {
		f, err := os.Open(string(l))
		must(t, err)
		defer f.Close()
		files = append(files, f)
	}
	as := child.RootOf(child.UserNamespace{UIDs: ids.Map(agentUID, agentUID), GIDs: ids.Map(agentUID, agentUID)})
	prepared, err := system.Prepare.Run(t.Context(), as, preparation(), child.Options{Files: files})
	must(t, err)
	return prepared
}

func statOf(t testing.TB, path string) *syscall.Stat_t {
	t.Helper()
	info, err := os.Lstat(path)
	must(t, err)
	return info.Sys().(*syscall.Stat_t)
}

func TestTheJobSeedsFromThisMachineAndThenOnlyCompares(t *testing.T) {
	l := newLayer(t, int(ids))
	if prepared := runJob(t, l); !prepared.Sources.Current() || prepared.Replay {
		t.Errorf("root finds other stamps, or a replay is due: %+v", prepared)
	}
	passwd := l.path(system.Rest.Seed(), "etc/passwd")
	text, err := os.ReadFile(passwd)
	must(t, err)
	if !strings.Contains(string(text), "\ndaemon:") || strings.Contains(string(text), "alice") {
		t.Errorf("passwd is:\n%s", text)
	}
	first := statOf(t, passwd)
	runJob(t, l)
	if again := statOf(t, passwd); again.Ctim != first.Ctim || again.Uid != uint32(ids) {
		t.Errorf("passwd was %+v, and is %+v", first, again)
	}
}

func TestADraftsLayerStartsAsACopy(t *testing.T) {
	project, draft := newLayer(t, int(ids)), newLayer(t, int(ids))
	runJob(t, project)
	in := func(l layer, name string) string { return l.path(system.Usr.Upper(), name) }
	must(t, os.MkdirAll(in(project, "own/deep"), 0o755))
	must(t, os.WriteFile(in(project, "own/helper"), []byte("text"), 0o755))
	must(t, os.Link(in(project, "own/helper"), in(project, "own/deep/twin")))
	must(t, os.Symlink("/etc/shadow", in(project, "own/link")))
	must(t, unix.Mknod(in(project, "whiteout"), unix.S_IFCHR, 0))
	must(t, unix.Mkfifo(in(project, "own/pipe"), 0o600))
	owners := map[string]int{"own": int(ids) + 101, "own/deep": agentUID, "own/helper": int(ids) + 102, "own/link": int(ids), "own/pipe": int(ids)}
	for name, owner := range owners {
		must(t, os.Lchown(in(project, name), owner, owner))
	}
	must(t, unix.Chmod(in(project, "own"), 0o2750))
	must(t, unix.Chmod(in(project, "own/helper"), 0o4711))
	must(t, os.WriteFile(in(draft, "left-by-a-killed-copy"), nil, 0o644))

	runJob(t, draft, project)
	for name := range owners {
		if a, b := statOf(t, in(project, name)), statOf(t, in(draft, name)); a.Mode != b.Mode || a.Uid != b.Uid || a.Gid != b.Gid || a.Nlink != b.Nlink {
			t.Errorf("%s is %+v, and its copy %+v", name, a, b)
		}
	}
	if st := statOf(t, in(draft, "whiteout")); st.Mode&unix.S_IFMT != unix.S_IFCHR || st.Rdev != 0 {
		t.Errorf("the whiteout became %+v", st)
	}
	if text, _ := os.ReadFile(in(draft, "own/deep/twin")); string(text) != "text" {
		t.Errorf("the copy holds %q", text)
	}
	if _, err := os.Lstat(in(draft, "left-by-a-killed-copy")); err == nil {
		t.Error("the copy did not start afresh")
	}

	must(t, os.Remove(in(draft, "own/link")))
	runJob(t, draft, project)
	if _, err := os.Lstat(in(draft, "own/link")); err == nil {
		t.Error("the project was copied twice")
	}
}

func BenchmarkPrepare(b *testing.B) {
	b.Run("first", func(b *testing.B) {
		for b.Loop() {
			_, err := newLayer(b, 0).prepare("/", preparation())
			must(b, err)
		}
	})
	b.Run("unchanged", func(b *testing.B) {
		l := newLayer(b, int(ids))
		runJob(b, l)
		for b.Loop() {
			_, err := l.prepare("/", preparation())
			must(b, err)
		}
	})
}
