package files_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
)

func TestOwnership(t *testing.T) {
	t.Parallel()
	const script = `touch f; chown 5:6 f; stat -c %u:%g f`
	r := start(t, system.FilesConfig{})
	r.equal(r.through(root, script), "1001:1001")
	r = start(t, system.FilesConfig{AsCaller: true})
	r.equal(r.through(root, script), "0:0")
	r.equal(r.through(somebody, script), "70:70")
	r.equal(r.direct(`stat -c %u:%g f`), "1001:1001")
}

func TestNoAnswerIsStale(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{})
	const look = `for f in *; do stat -c '%n %F %a' "$f"; test -d "$f" || cat "$f"; done 2>&1 || true`
	for _, step := range []string{
		`echo one >x`, `cp -p x y; echo two >x; touch -r y x`, `chmod 600 x`, `rm x; mkdir x`, `rmdir x; ln -s y x`, `mv y x`, `rm x`,
	} {
		r.direct(step)
		r.equal(r.through(root, look), r.direct(look))
	}

	r.direct(`echo old >f`)
	open := r.open(r.served+"/f", unix.O_RDWR|unix.O_APPEND)
	defer open.Close()
	content := func() string {
		all, err := io.ReadAll(io.NewSectionReader(open, 0, 100))
		must(t, err)
		return string(all)
	}
	r.equal(content(), "old\n")
	r.direct(`echo longer >f`)
	_, err := open.WriteString("end")
	must(t, err)
	r.equal(content(), "longer", "end")
	r.direct(`echo replaced >g; mv g f`)
	r.equal(r.through(root, `cat f`), "replaced")
	r.equal(content(), "longer", "end")
}

func TestFilesOfTwoFilesystemsHaveDifferentNumbers(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{})
	r.direct(`mkdir a b`)
	r.mount("tmpfs", r.real+"/a", "tmpfs", 0, "")
	r.mount("tmpfs", r.real+"/b", "tmpfs", 0, "")
	const count = `stat -c %i a/f b/f | uniq | wc -l`
	r.equal(r.direct(`touch a/f b/f; `+count), "1")
	r.equal(r.through(root, count), "2")
}

func TestRenameWithFlags(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{})
	r.direct(`mkdir a; echo inside >a/f; echo file >b`)
	folder := r.open(r.served+"/a", unix.O_PATH)
	defer folder.Close()
	rename := func(from, to string, flags uint) error {
		return unix.Renameat2(unix.AT_FDCWD, r.served+from, unix.AT_FDCWD, r.served+to, flags)
	}
	must(t, rename("/a", "/b", unix.RENAME_EXCHANGE))
	must(t, unix.Faccessat(int(folder.Fd()), "f", unix.R_OK, 0))
	r.fails("replacing", rename("/a", "/b/f", unix.RENAME_NOREPLACE), unix.EEXIST)
	must(t, rename("/a", "/c", unix.RENAME_NOREPLACE))
	r.equal(r.direct(`cat b/f c`), "inside", "file")
}

func TestASharedMappingReachesTheFile(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{})
	r.direct(`echo before >f`)
	r.through(root, `python3 -c 'import mmap; f = open("f", "a+b"); m = mmap.mmap(f.fileno(), 0); m[:2] = b"BE"; m.flush()'`)
	r.equal(r.direct(`cat f`), "BEfore")
}

func TestLocksHoldAcrossTheMount(t *testing.T) {
	t.Parallel()
	for _, call := range []string{"flock", "lockf"} {
		r := start(t, system.FilesConfig{})
		r.direct(`touch f`)
		lock := func(flags, then string) string {
			return fmt.Sprintf(`exec python3 -uc 'import fcntl, sys; f = open("f", "r+"); fcntl.%s(f, fcntl.LOCK_EX%s); print("locked"); %s'`, call, flags, then)
		}
		for _, sides := range [][2]string{{r.served, r.real}, {r.real, r.served}, {r.served, r.served}} {
			holder := r.command(agent, sides[0], lock("", "sys.stdin.read()"))
			release, err := holder.StdinPipe()
			must(t, err)
			said, err := holder.StdoutPipe()
			must(t, err)
			must(t, holder.Start())
			_, err = bufio.NewReader(said).ReadString('\n')
			must(t, err)

			if r.command(agent, sides[1], lock("|fcntl.LOCK_NB", "")).Run() == nil {
				t.Errorf("%s in %s does not hold in %s", call, sides[0], sides[1])
			}
			r.equal(r.run(agent, sides[1], `timeout 0.3 bash -c "$(cat <<'END'`+"\n"+lock("", "")+"\nEND\n"+`)" || echo $?`), "124")
			waiter := r.command(agent, sides[1], lock("", ""))
			must(t, waiter.Start())
			must(t, release.Close())
			must(t, holder.Wait())
			must(t, waiter.Wait())
		}
	}
}

func TestRecordLocksBelongToTheProcess(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{})
	r.direct(`touch f`)
	a, b, outside := r.open(r.served+"/f", unix.O_RDWR), r.open(r.served+"/f", unix.O_RDWR), r.open(r.real+"/f", unix.O_RDWR)
	defer a.Close()
	defer outside.Close()
	lock := func(f *os.File, command int, start int64) error {
		return unix.FcntlFlock(f.Fd(), command, &unix.Flock_t{Type: unix.F_WRLCK, Start: start, Len: 10})
	}
	must(t, lock(a, unix.F_SETLK, 0))
	must(t, lock(b, unix.F_SETLK, 0))
	r.fails("the same bytes", lock(outside, unix.F_OFD_SETLK, 9), unix.EAGAIN)
	must(t, lock(outside, unix.F_OFD_SETLK, 10))
	found := unix.Flock_t{Type: unix.F_WRLCK}
	must(t, unix.FcntlFlock(a.Fd(), unix.F_GETLK, &found))
	r.equal(fmt.Sprint(found.Type, found.Start, found.Len), fmt.Sprint(unix.F_WRLCK, 10, 10))
	must(t, b.Close())
	must(t, lock(outside, unix.F_OFD_SETLK, 0))
}

func TestTheServerEndsWhenItsParentHangsUp(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{AsCaller: true})
	r.through(root, `ls`)
	must(t, r.server.Close())
	for err := error(nil); err == nil; {
		_, err = os.Stat(r.served)
	}
	r.refused(root, `ls`, "not connected")
}

func BenchmarkFiles(b *testing.B) {
	r := start(b, system.FilesConfig{AsCaller: true})
	r.direct(`mkdir -p a/b; head -c 1K /dev/zero >a/b/small; head -c 64M /dev/zero >large`)
	buffer := make([]byte, 128<<10)
	stream := func(b *testing.B, name string, flags int, move func(*os.File, []byte) (int, error)) {
		b.SetBytes(64 << 20)
		f := r.open(name, flags)
		defer f.Close()
		for range 64 << 20 / len(buffer) {
			_, err := move(f, buffer)
			must(b, err)
		}
	}
	for _, work := range []struct {
		name string
		do   func(b *testing.B, folder string)
	}{
		{"stat", func(b *testing.B, folder string) { must(b, unix.Stat(folder+"/a/b/small", new(unix.Stat_t))) }},
		{"read small", func(b *testing.B, folder string) { _, err := os.ReadFile(folder + "/a/b/small"); must(b, err) }},
		{"write and remove small", func(b *testing.B, folder string) {
			must(b, os.WriteFile(folder+"/a/b/new", buffer[:1024], 0o644))
			must(b, os.Remove(folder+"/a/b/new"))
		}},
		{"read large", func(b *testing.B, folder string) { stream(b, folder+"/large", unix.O_RDONLY, (*os.File).Read) }},
		{"write large", func(b *testing.B, folder string) { stream(b, folder+"/large", unix.O_WRONLY, (*os.File).Write) }},
	} {
		for _, side := range [][2]string{{"direct", r.real}, {"served", r.served}} {
			b.Run(work.name+"/"+side[0], func(b *testing.B) {
				for b.Loop() {
					work.do(b, side[1])
				}
			})
		}
	}
}
