package files_test

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/system"
)

// watch watches the served folder. Its result returns the events since the last call. To know that none is
// still to come, that makes a folder outside, and reads up to its event.
func (r *rig) watch() func() string {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	must(r.t, err)
	inotify := os.NewFile(uintptr(fd), "inotify")
	r.t.Cleanup(func() { _ = inotify.Close() })
	words := map[uint32]string{
		unix.IN_CREATE: "create", unix.IN_DELETE: "delete", unix.IN_MODIFY: "modify", unix.IN_ATTRIB: "attrib", unix.IN_CLOSE_WRITE: "close",
	}
	_, err = unix.InotifyAddWatch(fd, r.served, unix.IN_CREATE|unix.IN_DELETE|unix.IN_MODIFY|unix.IN_ATTRIB|unix.IN_CLOSE_WRITE)
	must(r.t, err)
	events := bufio.NewReader(inotify)
	return func() string {
		mark, err := os.MkdirTemp(r.real, "mark")
		must(r.t, err)
		must(r.t, inotify.SetReadDeadline(time.Now().Add(time.Minute)))
		var seen []string
		for {
			var header unix.InotifyEvent
			must(r.t, binary.Read(events, binary.NativeEndian, &header))
			padded := make([]byte, header.Len)
			_, err := io.ReadFull(events, padded)
			must(r.t, err)
			name := unix.ByteSliceToString(padded)
			if r.real+"/"+name == mark {
				slices.Sort(seen)
				return strings.Join(slices.Compact(seen), ", ")
			}
			if header.Mask&unix.IN_ISDIR != 0 {
				name += "/"
			}
			seen = append(seen, fmt.Sprint(words[header.Mask&^unix.IN_ISDIR], " ", name))
		}
	}
}

func TestWatchersLearnOfChangesMadeOutside(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{AsCaller: true})
	r.direct(`mkdir spare; echo saved >spare/f`)
	events := r.watch()
	events()
	const state = `; find . -mindepth 1 -name 'mark*' -prune -o -printf '%p %i %m %s %T@ %C@\n' | sort`
	for _, step := range [][2]string{
		{`echo one >f`, "close f, create f, modify f"},
		{`echo two >>f`, "close f, modify f"},
		{`touch -d yesterday f`, "attrib f"},
		{`mv spare/f f`, "close f, modify f"},
		{`mv f g`, "close g, create g, delete f, modify g"},
		{`rm g`, "delete g"},
		{`mkdir d`, "create d/"},
		{`rmdir d`, "delete d/"},
		{`ln -s nowhere l`, "create l, modify l"},
		{`true`, ""},
	} {
		before := r.direct(step[0] + state)
		r.equal(events(), step[1])
		r.equal(r.direct(`true`+state), before)
		r.equal(r.through(root, `ls -I 'mark*'`), r.direct(`ls -I 'mark*'`))
	}
}

func TestAReplayDoesNotEcho(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{AsCaller: true})
	r.direct(`echo text >closed; chmod 0 closed`)
	events := r.watch()
	r.through(root, `cat closed`)
	events()
	r.through(root, `cat closed`) // as a watcher would, after the event for the widened mode
	r.equal(events(), "")

	// The kernel reports a caller's rename itself, by events that are not asked for here.
	r.through(root, `mv closed moved`)
	r.equal(events(), "")
}

func TestAReplayRemovesNoFileThatIsBack(t *testing.T) {
	t.Parallel()
	r := start(t, system.FilesConfig{AsCaller: true})
	r.direct(`mkdir d; touch d/f`)
	events := r.watch()
	r.through(root, `ls d`)
	r.direct(`for i in $(seq 150); do rm d/f; echo $i >d/f; test "$(cat d/f)" = $i; done`)
	events()
	r.equal(r.through(root, `cat d/f`), "150")
}

// A server that waited for its own answer could not be killed, and Kill would never return.
func TestTheServerCanBeKilledDuringAReplay(t *testing.T) {
	t.Parallel()
	for range 10 {
		t.Run("", func(t *testing.T) {
			r := start(t, system.FilesConfig{AsCaller: true})
			fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
			must(t, err)
			inotify := os.NewFile(uintptr(fd), "inotify")
			defer inotify.Close()
			_, err = unix.InotifyAddWatch(fd, r.served, unix.IN_CREATE)
			must(t, err)
			for i := range 500 {
				must(t, os.WriteFile(fmt.Sprint(r.real, "/", i), nil, 0o644))
			}
			_, err = inotify.Read(make([]byte, 4096))
			must(t, err)
		})
	}
}
