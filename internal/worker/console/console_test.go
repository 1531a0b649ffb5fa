package console

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type tape struct{ bytes.Buffer }

func (*tape) Close() error    { return nil }
func (*tape) Resize(int, int) {}

// open returns a console that is not running yet, and the program's side of its terminal.
func open(t *testing.T, recorder Recorder) (*Console, *os.File) {
	t.Helper()
	blocking, tty, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = tty.Close() })
	defer blocking.Close()
	if _, err := term.MakeRaw(int(tty.Fd())); err != nil {
		t.Fatal(err)
	}
	fd, _ := unix.Dup(int(blocking.Fd()))
	_ = unix.SetNonblock(fd, true)
	return New(os.NewFile(uintptr(fd), "master"), unix.Winsize{}, recorder, true), tty
}

func attach(t *testing.T, c *Console) *Viewer {
	t.Helper()
	v, err := c.Attach()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = v.Stdin.Close(), v.Stdout.Close() })
	return v
}

func expect(t *testing.T, r io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func TestLastOutputArrivesAlthoughTheTerminalStaysOpenAndTheViewerIsLate(t *testing.T) {
	recorded := &tape{}
	c, tty := open(t, recorded)
	v := attach(t, c)
	want := strings.Repeat("last words\n", 300)
	_, _ = tty.WriteString(want)
	c.Finish()
	if err := c.Run(); err != nil {
		t.Fatal(err)
	}
	if got, _ := io.ReadAll(v.Stdout); string(got) != want || recorded.String() != want {
		t.Errorf("the viewer got %d bytes and the recorder %d, of %d", len(got), recorded.Len(), len(want))
	}
}

func TestANewViewerGetsThePastAndTheKeyboard(t *testing.T) {
	c, tty := open(t, nil)
	first := attach(t, c)
	done := make(chan error)
	go func() { done <- c.Run() }()
	_, _ = tty.WriteString("past ")
	expect(t, first.Stdout, "past ")

	second := attach(t, c)
	_, _ = tty.WriteString("present")
	expect(t, second.Stdout, "past present")
	if rest, _ := io.ReadAll(first.Stdout); len(rest) > 0 || second.Replayed != len("past ") {
		t.Errorf("the first viewer still got %q; replayed %d", rest, second.Replayed)
	}
	_, _ = second.Stdin.WriteString("typed")
	expect(t, tty, "typed")
	c.Hangup()
	<-done
}

func TestAViewerThatLeavesTakesItsWaitingKeysAlong(t *testing.T) {
	c, _ := open(t, nil) // nothing reads the terminal
	defer c.Hangup()
	ignored := goleak.IgnoreCurrent()
	for range 3 {
		v := attach(t, c)
		_ = v.Stdin.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
		_, _ = v.Stdin.Write(make([]byte, 1<<20))
		c.Detach(v)
	}
	goleak.VerifyNone(t, ignored)
}

func TestBacklogIsBoundedAndStartsAtALine(t *testing.T) {
	c, tty := open(t, nil)
	done := make(chan error)
	go func() { done <- c.Run() }()
	for i := range 30_000 { // with no viewer, this must not block
		fmt.Fprintf(tty, "line %d\n", i)
	}
	c.Finish()
	<-done
	got, _ := io.ReadAll(attach(t, c).Stdout)
	if len(got) > Backlog || len(got) < Backlog-20 || !bytes.HasPrefix(got, []byte("line ")) || !bytes.HasSuffix(got, []byte("line 29999\n")) {
		t.Errorf("%d bytes, from %.12q", len(got), got)
	}
}
