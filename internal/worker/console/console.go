// Package console relays a pseudo-terminal to one viewer at a time, so that it
// can be recorded, left, and taken up again. Viewers get the output through
// package termfilter, and a recording gets it as it was written.
package console

import (
	"bytes"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/termfilter"
	"agentuser/internal/sys/wire"
)

const (
	// Backlog is how much recent output a Console can replay.
	Backlog = 64 << 10

	// lastOutput bounds what is still relayed after Finish. A terminal buffers
	// less, but a lingering process could write for ever.
	lastOutput = 256 << 10
	// lastWrite is how long a viewer has to make room for that.
	lastWrite = time.Minute
	// redrawPause lets a program notice the first of two changes of size.
	redrawPause = 50 * time.Millisecond
)

// Recorder gets all output and every change of size.
type Recorder interface {
	io.WriteCloser
	Resize(cols, rows int)
}

// Console owns a terminal's master. Its methods may be called concurrently.
type Console struct {
	master   *os.File
	recorder Recorder // may be nil
	replays  bool
	filter   *termfilter.Writer // writes to filtered; only Run uses the two
	filtered bytes.Buffer

	mu        sync.Mutex
	viewer    *Viewer
	replaying sync.WaitGroup
	typing    sync.WaitGroup // the copying of the viewer's keys
	recent    []byte
	size      unix.Winsize
	finished  bool
}

// New takes over a non-blocking master and a recorder, which may be nil. With
// replays, each viewer first gets the Backlog. Nothing is relayed before Run.
func New(master *os.File, size unix.Winsize, recorder Recorder, replays bool) *Console {
	c := &Console{master: master, size: size, recorder: recorder, replays: replays}
	c.filter = termfilter.NewWriter(&c.filtered, termfilter.Live)
	return c
}

// Viewer is one client's attachment.
type Viewer struct {
	// Stdin and Stdout are the client's ends of two pipes. The caller closes them.
	Stdin, Stdout *os.File
	// Replayed is the number of bytes at the start of Stdout that are old.
	Replayed int

	keys, screen *os.File
	writing      sync.Mutex // orders the replay before new output
}

func (v *Viewer) close() { wire.CloseAll([]*os.File{v.keys, v.screen}) }

// Attach makes a new viewer the only one. After Finish it gets just the replay.
func (c *Console) Attach() (*Viewer, error) {
	v := &Viewer{}
	var inErr, outErr error
	v.keys, v.Stdin, inErr = os.Pipe()
	v.Stdout, v.screen, outErr = os.Pipe()
	if err := errors.Join(inErr, outErr); err != nil {
		wire.CloseAll([]*os.File{v.keys, v.Stdin, v.Stdout, v.screen})
		return nil, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropViewer()
	c.viewer = v
	replay, finished := c.backlog(), c.finished
	v.Replayed = len(replay)
	v.writing.Lock()
	c.replaying.Go(func() {
		defer v.writing.Unlock()
		if finished {
			v.makeRoom()
			defer v.close()
		}
		_, _ = v.screen.Write(replay) // fails if the client has left
	})
	c.typing.Go(func() {
		_, _ = io.CopyBuffer(struct{ io.Writer }{c.master}, struct{ io.Reader }{v.keys}, make([]byte, 4096))
	})
	return v, nil
}

// backlog starts at a line's beginning if it had to be cut.
func (c *Console) backlog() []byte {
	recent := c.recent
	if len(recent) > Backlog {
		recent = recent[len(recent)-Backlog:]
		recent = recent[bytes.IndexByte(recent, '\n')+1:]
	}
	return bytes.Clone(recent)
}

// Detach drops v, if it is still the viewer. Output goes on being read.
func (c *Console) Detach(v *Viewer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.viewer == v {
		c.dropViewer()
	}
}

// dropViewer also discards keys that wait for a program that does not read.
func (c *Console) dropViewer() {
	if c.viewer == nil {
		return
	}
	c.viewer.close()
	c.viewer = nil
	_ = c.master.SetWriteDeadline(time.Unix(1, 0))
	c.typing.Wait()
	_ = c.master.SetWriteDeadline(time.Time{})
}

// Run relays output until Finish or Hangup, or until no process has the
// terminal open. A viewer that does not read stalls the terminal, as a real one
// would. Run then closes the master, and returns the recorder's last error.
func (c *Console) Run() error {
	buffer := make([]byte, 32<<10)
	var err error
	for err == nil {
		var n int
		n, err = c.master.Read(buffer)
		c.show(buffer[:n])
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.drain(buffer)
	}

	c.mu.Lock()
	v := c.viewer
	c.finished = true
	c.mu.Unlock()
	if v != nil {
		v.writing.Lock()
		v.close()
		v.writing.Unlock()
	}
	_ = c.master.Close()
	if c.recorder == nil {
		return nil
	}
	return c.recorder.Close()
}

// drain relays what has been written already, without waiting for more.
func (c *Console) drain(buffer []byte) {
	for total, n := 0, 1; total < lastOutput && n > 0; total += n {
		n = 0
		c.control(func(fd int) { n, _ = unix.Read(fd, buffer) })
		c.show(buffer[:max(n, 0)])
	}
}

func (c *Console) show(output []byte) {
	if len(output) == 0 {
		return
	}
	if c.recorder != nil {
		_, _ = c.recorder.Write(output) // Close reports it
	}
	c.filtered.Reset()
	_, _ = c.filter.Write(output) // a buffer does not fail
	output = c.filtered.Bytes()
	c.mu.Lock()
	if c.replays {
		if len(c.recent) > 2*Backlog {
			c.recent = c.recent[:copy(c.recent, c.recent[len(c.recent)-Backlog:])]
		}
		c.recent = append(c.recent, output...)
	}
	v := c.viewer
	c.mu.Unlock()
	if v != nil {
		v.writing.Lock()
		defer v.writing.Unlock()
		_, _ = v.screen.Write(output) // fails if the client has left
	}
}

// Finish makes Run relay what the command has left behind, and return.
func (c *Console) Finish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.viewer != nil {
		c.viewer.makeRoom()
	}
	_ = c.master.SetReadDeadline(time.Unix(1, 0))
}

// makeRoom lets the last output wait in the pipe, however slow the client is.
func (v *Viewer) makeRoom() {
	if raw, err := v.screen.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 2*lastOutput) })
	}
	_ = v.screen.SetWriteDeadline(time.Now().Add(lastWrite))
}

// Hangup closes the terminal, so that the kernel sends its session SIGHUP.
func (c *Console) Hangup() { _ = c.master.Close() }

// Resize changes the terminal's size.
func (c *Console) Resize(size unix.Winsize) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recorder != nil && !c.finished && size != c.size {
		c.recorder.Resize(int(size.Col), int(size.Row))
	}
	c.size = size
	c.setSize(size)
}

// Redraw is Resize, and makes programs repaint even if the size is the same:
// many ignore a SIGWINCH that changes nothing.
func (c *Console) Redraw(size unix.Winsize) {
	nudged := size
	nudged.Col++
	c.setSize(nudged)
	time.Sleep(redrawPause)
	c.Resize(size)
}

func (c *Console) setSize(size unix.Winsize) {
	c.control(func(fd int) { _ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &size) })
}

// control calls f with the master's descriptor, unless it is closed.
func (c *Console) control(f func(fd int)) {
	if raw, err := c.master.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { f(int(fd)) })
	}
}
