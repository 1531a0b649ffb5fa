package sshgate_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/google/go-cmp/cmp"
	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"agentuser/sshgate"
)

func status(t *testing.T, err error) int {
	t.Helper()
	var exit *ssh.ExitError
	if errors.As(err, &exit) {
		return exit.ExitStatus()
	}
	check(t, err)
	return 0
}

// begin starts line and returns once it has printed its first line.
func begin(t *testing.T, client *ssh.Client, line string) (*ssh.Session, string) {
	t.Helper()
	session := must(client.NewSession())
	must(session.StdinPipe())
	stdout := bufio.NewReader(must(session.StdoutPipe()))
	check(t, session.Start(line))
	return session, strings.TrimSpace(must(stdout.ReadString('\n')))
}

func TestBytesStderrAndStatusArriveExactly(t *testing.T) {
	input := make([]byte, 5<<20) // more than a channel's window
	must(rand.NewChaCha8([32]byte{}).Read(input))
	session := must(connect(t, local{}).NewSession())
	var stdout, stderr bytes.Buffer
	session.Stdin, session.Stdout, session.Stderr = bytes.NewReader(input), &stdout, &stderr
	if got := status(t, session.Run(`cat; printf 'a\nb' >&2; exit 7`)); got != 7 {
		t.Errorf("status %d", got)
	}
	if !bytes.Equal(stdout.Bytes(), input) || stderr.String() != "a\nb" {
		t.Errorf("got %d bytes and the stderr %q", stdout.Len(), &stderr)
	}
}

func TestEndOfOutputReachesAPlainClientWhileTheCommandRuns(t *testing.T) {
	client := connect(t, local{})
	session := must(client.NewSession())
	_, _, err := client.SendRequest("no-more-sessions@openssh.com", true, nil)
	check(t, err)
	stdin, stdout := must(session.StdinPipe()), must(session.StdoutPipe())
	check(t, session.Start("echo bye; exec >&- 2>&-; read n; exit $n"))
	if got := must(io.ReadAll(stdout)); string(got) != "bye\n" {
		t.Errorf("read %q", got)
	}
	must(io.WriteString(stdin, "3\n"))
	if got := status(t, session.Wait()); got != 3 {
		t.Errorf("status %d", got)
	}
}

func TestSignalsReachTheCommand(t *testing.T) {
	session, _ := begin(t, connect(t, local{}), "echo ready; exec sleep 600")
	if ok := must(session.SendRequest("signal", true, ssh.Marshal(struct{ S string }{"STOP"}))); ok {
		t.Error("accepted a signal that SSH does not define")
	}
	check(t, session.Signal(ssh.SIGTERM))
	if got := status(t, session.Wait()); got != 128+int(syscall.SIGTERM) {
		t.Errorf("status %d", got)
	}
}

func TestClosingOneChannelEndsOnlyItsCommand(t *testing.T) {
	client := connect(t, local{})
	first, firstPID := begin(t, client, "echo $$; exec sleep 600")
	_, secondPID := begin(t, client, "echo $$; exec sleep 600")
	gone := func(pid string) bool { return syscall.Kill(must(strconv.Atoi(pid)), 0) != nil }
	first.Close()
	eventually(t, "the first command ends", func() bool { return gone(firstPID) })
	if gone(secondPID) {
		t.Error("the second command ended too")
	}
	client.Close()
	eventually(t, "the second command ends", func() bool { return gone(secondPID) })
}

func TestAClientThatNeverReadsHoldsUpOnlyThatSession(t *testing.T) {
	client := connect(t, local{})
	begin(t, client, "exec yes")
	if got := must(must(client.NewSession()).Output("echo fine")); string(got) != "fine\n" {
		t.Errorf("got %q", got)
	}
}

func TestBackendGetsTheTerminalAndOnlyAllowedVariables(t *testing.T) {
	got := make(chan sshgate.Command, 1)
	session := must(connect(t, local{start: func(_ context.Context, c sshgate.Command) (sshgate.Process, error) {
		got <- c
		return nil, errors.New("no sandbox\ntry again")
	}}).NewSession())
	for _, v := range [][2]string{{"LANG", "C"}, {"LC_TIME", "de_DE"}, {"LANG", "fr_FR"}} {
		check(t, session.Setenv(v[0], v[1]))
	}
	for _, v := range [][2]string{{"LD_PRELOAD", "x"}, {"PATH", "x"}, {"LC_A=B", "x"}, {"TZ", "a\x00b"}, {"TZ", strings.Repeat("x", 2000)}} {
		if session.Setenv(v[0], v[1]) == nil {
			t.Errorf("accepted %.20q", v)
		}
	}
	if must(session.SendRequest("pty-req", true, []byte{0, 0, 0, 9, 'x'})) {
		t.Error("accepted a malformed pty-req")
	}
	if must(session.SendRequest("auth-agent-req@openssh.com", true, nil)) || must(session.SendRequest("x11-req", true, nil)) {
		t.Error("accepted agent or X11 forwarding")
	}
	check(t, session.RequestPty("vt100", 24, 1<<20, ssh.TerminalModes{ssh.ECHO: 0}))
	told, err := session.CombinedOutput("caf\xe9")

	want := sshgate.Command{
		Kind: sshgate.Exec, Line: "caf\xe9", Env: []string{"LC_TIME=de_DE", "LANG=fr_FR"},
		Terminal: &sshgate.Terminal{
			Name: "vt100", Size: sshgate.Size{Columns: 65535, Rows: 24, Width: 65535, Height: 192},
			Modes: []byte{ssh.ECHO, 0, 0, 0, 0, 0},
		},
	}
	if diff := cmp.Diff(want, <-got); diff != "" {
		t.Error(diff)
	}
	for _, part := range []string{"ssh-agent forwarding is refused", "X11 forwarding is refused", "no sandbox\r\ntry again\r\n"} {
		if !bytes.Contains(told, []byte(part)) {
			t.Errorf("%q lacks %q", told, part)
		}
	}
	if got := status(t, err); got != 255 {
		t.Errorf("a failed start has status %d", got)
	}
}

// wrapped overrides parts of a real process.
type wrapped struct {
	sshgate.Process
	size atomic.Value
}

func (w *wrapped) Resize(size sshgate.Size) error { w.size.Store(size); return nil }

func (w *wrapped) Notice() string { return "before" }

func (w *wrapped) Wait() sshgate.Exit {
	return sshgate.Exit{Status: w.Process.Wait().Status, Notice: "after"}
}

func (w *wrapped) start(ctx context.Context, c sshgate.Command) (_ sshgate.Process, err error) {
	w.Process, err = local{}.Start(ctx, c)
	return w, err
}

func TestResizesDuringASlowStartStallNothingAndTheLastWins(t *testing.T) {
	release, process := make(chan struct{}), &wrapped{}
	client := connect(t, local{start: func(ctx context.Context, c sshgate.Command) (sshgate.Process, error) {
		<-release
		return process.start(ctx, c)
	}})
	session := must(client.NewSession())
	check(t, session.RequestPty("xterm", 1, 1, nil))
	check(t, session.Start("exec sleep 600"))
	for rows := range 1000 {
		check(t, session.WindowChange(rows+1, 80))
	}
	_, _, err := client.SendRequest("keepalive@openssh.com", true, nil)
	check(t, err)
	close(release)
	eventually(t, "the last size arrives", func() bool {
		size, _ := process.size.Load().(sshgate.Size)
		return size.Rows == 1000
	})
}

func TestNoticesSurroundTheOutput(t *testing.T) {
	session := must(connect(t, local{start: new(wrapped).start}).NewSession())
	var stderr strings.Builder
	session.Stderr = &stderr
	check(t, session.RequestPty("xterm", 24, 80, nil))
	check(t, session.Run("echo during >&2"))
	if got := stderr.String(); got != "before\r\nduring\nafter\r\n" {
		t.Errorf("got %q", got)
	}
}

// slowToEnd takes longer to wind up than the server waits for a command without output.
type slowToEnd struct {
	wrapped
	exited chan struct{}
}

func (s *slowToEnd) Exited() <-chan struct{} { return s.exited }

func (s *slowToEnd) Wait() sshgate.Exit {
	exit := s.wrapped.Wait()
	close(s.exited)
	time.Sleep(3 * time.Second)
	return exit
}

func TestTheClosingNoticeOutlastsASlowEnd(t *testing.T) {
	process := &slowToEnd{exited: make(chan struct{})}
	client := connect(t, local{start: func(ctx context.Context, c sshgate.Command) (sshgate.Process, error) {
		_, err := process.start(ctx, c)
		return process, err
	}})
	_, _, err := client.SendRequest("no-more-sessions@openssh.com", true, nil) // as a plain ssh does
	check(t, err)
	session := must(client.NewSession())
	var stderr strings.Builder
	session.Stderr = &stderr
	check(t, session.Run("true"))
	if got := stderr.String(); got != "before\nafter\n" {
		t.Errorf("got %q", got)
	}
}

func TestSessionsPastTheLimitAreRefusedUntilOneCloses(t *testing.T) {
	client := connect(t, local{})
	var last *ssh.Session
	for range sshgate.MaxSessions {
		last = must(client.NewSession())
	}
	if _, err := client.NewSession(); err == nil || !strings.Contains(err.Error(), "at most 64 session") {
		t.Errorf("one more: %v", err)
	}
	last.Close()
	eventually(t, "a session can be opened", func() bool { _, err := client.NewSession(); return err == nil })
}

func TestSFTPIsTheOnlySubsystem(t *testing.T) {
	client := connect(t, local{})
	if must(client.NewSession()).RequestSubsystem("netconf") == nil {
		t.Error("accepted netconf")
	}
	files := must(sftp.NewClient(client))
	defer files.Close()
	path := filepath.Join(t.TempDir(), "f")
	file := must(files.Create(path))
	must(file.Write([]byte("content")))
	check(t, file.Close())
	if got := must(os.ReadFile(path)); string(got) != "content" {
		t.Errorf("got %q", got)
	}
}

func TestApplyModes(t *testing.T) {
	master, terminal, err := pty.Open()
	check(t, err)
	defer master.Close()
	defer terminal.Close()
	fd := int(terminal.Fd())
	want := must(unix.IoctlGetTermios(fd, unix.TCGETS))
	want.Cc[unix.VERASE], want.Cc[unix.VSUSP] = 8, 0
	want.Lflag &^= unix.ECHO
	want.Iflag |= unix.IUTF8

	check(t, sshgate.ApplyModes(fd, []byte{
		ssh.VERASE, 0, 0, 0, 8, ssh.VSUSP, 0, 0, 0, 255, ssh.ECHO, 0, 0, 0, 0,
		99, 0, 0, 0, 1, // unknown, and skipped
		ssh.IUTF8, 0, 0, 0, 1,
		200, ssh.ISIG, 0, 0, 0, 0, // undefined, and the end
	}))
	if sshgate.ApplyModes(fd, []byte{ssh.ICANON, 0, 0, 0, 0, ssh.ISIG, 0}) == nil {
		t.Error("accepted truncated modes")
	}
	if diff := cmp.Diff(want, must(unix.IoctlGetTermios(fd, unix.TCGETS))); diff != "" {
		t.Error(diff)
	}
}
