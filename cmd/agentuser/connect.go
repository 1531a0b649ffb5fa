package main

// This file joins the caller's standard input and output to a session.

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/environ"
	"agentuser/internal/sys/termfilter"
)

// detachKey matches Ctrl-] as a plain byte, and as terminals send it once a
// program has turned on the kitty protocol or xterm's modifyOtherKeys.
const detachKey = `\x1d|\x1b\[93;(5|69|133|197)(:1)?u|\x1b\[27;5;93~`

// leaveModes undoes what a program that goes on running has done to the
// terminal: alternate screen, cursor, mouse, focus, paste and keyboard modes, and colours.
const leaveModes = "\x1b7\x1b[?1049l\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l\x1b[?1l\x1b>\x1b[<99u\x1b[>4m\x1b[0m\r\n"

func (a *app) atTerminal() bool { return isTerminal(a.in) && isTerminal(a.out) }

func (a *app) terminalSize() control.Size {
	size, err := unix.IoctlGetWinsize(int(a.out.Fd()), unix.TIOCGWINSZ)
	if err != nil {
		return control.Size{}
	}
	return control.Size{Rows: size.Row, Cols: size.Col, Width: size.Xpixel, Height: size.Ypixel}
}

// withSettings adds the caller's locale and, if wanted, terminal.
func (a *app) withSettings(launch control.Launch, terminal bool) control.Launch {
	launch.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !environ.FromClient(name) || name == "TERM"
	})
	if terminal {
		launch.Terminal = &control.Terminal{Term: cmp.Or(os.Getenv("TERM"), "xterm-256color"), Size: a.terminalSize()}
		if launch.Terminal.Size.Cols == 0 {
			launch.Terminal.Size = control.Size{Rows: 24, Cols: 80}
		}
	}
	return launch
}

func (a *app) printNotices(notices []string) {
	for _, notice := range notices {
		a.notef("%s\n", notice)
	}
}

// runSession runs a command to its end, on a terminal if the caller is at one.
// It no longer reads a.in when it returns.
func (a *app) runSession(ctx context.Context, launch control.Launch) (control.SessionEvent, error) {
	session, err := api.Start(ctx, a.client, a.withSettings(launch, a.atTerminal()))
	if err != nil {
		return control.SessionEvent{}, err
	}
	return a.connect(session, nil)
}

func (a *app) runDetached(ctx context.Context, launch control.Launch) error {
	session, err := api.Start(ctx, a.client, a.withSettings(launch, true))
	if err != nil {
		return err
	}
	a.printNotices(session.Notices)
	a.printf("%s\n", session.ID)
	if isTerminal(a.err) {
		a.notef("Take it up with: agentuser attach %s\n", session.ID)
	}
	return session.Close()
}

func (a *app) attachSession(ctx context.Context, id string) (control.SessionEvent, error) {
	session, err := api.Attach(ctx, a.client, control.Attachment{ID: id, Size: a.terminalSize()})
	if err != nil {
		return control.SessionEvent{}, err
	}
	a.notef("Attached to %s. Ctrl-] leaves it running.\n", session.ID)
	end, err := a.connect(session, regexp.MustCompile(detachKey))
	if end.Detached {
		if isTerminal(a.out) {
			_, _ = a.out.WriteString(leaveModes)
		}
		a.notef("Detached. Take it up again with: agentuser attach %s\n", session.ID)
	}
	return end, err
}

// connect copies until the session ends, or until leave, which may be nil, matches the input.
func (a *app) connect(session *api.Session, leave *regexp.Regexp) (end control.SessionEvent, err error) {
	defer session.Close()
	a.printNotices(session.Notices)
	defer func() { a.printNotices(end.Notices) }() // once the terminal is itself again
	if session.Stderr == nil && isTerminal(a.in) {
		cooked, err := term.MakeRaw(int(a.in.Fd()))
		if err != nil {
			return end, err
		}
		defer func() { _ = term.Restore(int(a.in.Fd()), cooked) }()
	}

	var left atomic.Bool
	detach := func() {
		left.Store(true)
		_ = session.Close()
	}
	defer a.forwardSignals(session, leave != nil, detach)()
	stopInput, err := a.copyInput(session.Stdin, leave, detach)
	if err != nil {
		return end, err
	}
	defer stopInput()

	var output errgroup.Group
	output.Go(func() error { return copyOutput(a.out, session.Stdout, session.Replayed) })
	if session.Stderr != nil {
		output.Go(func() error { return copyOutput(a.err, session.Stderr, 0) })
	}
	end, err = session.Wait()
	err = errors.Join(err, output.Wait())
	if left.Load() {
		return control.SessionEvent{ID: session.ID, Detached: true}, nil
	}
	return end, err
}

// copyOutput closes from at the end, so that the command notices a failed write.
// The first bytes are old: a question in them would have the terminal type its
// answer into a program that asked long ago.
func copyOutput(to, from *os.File, old int) (err error) {
	defer from.Close()
	if isTerminal(to) { // the command need not have one of its own, with a console that filters
		screen := termfilter.NewWriter(to, termfilter.Modes)
		if _, err = io.Copy(screen, io.LimitReader(from, int64(old))); err == nil {
			screen.Level = termfilter.Live
			_, err = io.Copy(screen, from)
		}
	} else {
		_, err = io.Copy(to, from)
	}
	if errors.Is(err, os.ErrClosed) {
		return nil
	}
	return err
}

// forwardSignals passes on signals and changes of size. Those that would end
// this process end only the attachment, if it is one.
func (a *app) forwardSignals(session *api.Session, attached bool, detach func()) (stop func()) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGWINCH, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	go func() {
		for received := range signals {
			switch {
			case received == syscall.SIGWINCH:
				_ = session.Resize(a.terminalSize())
			case attached:
				detach()
			case received == syscall.SIGHUP:
				_ = session.Close() // which also kills a command that ignores it
			default:
				if session.Signal(received.(syscall.Signal)) != nil {
					_ = session.Close() // the command has ended, and only what lingers holds its output
				}
			}
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}

// copyInput copies a.in until stop is called. It polls before each read, as a
// blocked read could not be called off and would swallow the next line.
func (a *app) copyInput(to *os.File, leave *regexp.Regexp, detach func()) (stop func(), err error) {
	stopped, stopper, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer stopped.Close()
		defer to.Close()
		watched := []unix.PollFd{{Fd: int32(a.in.Fd()), Events: unix.POLLIN}, {Fd: int32(stopped.Fd()), Events: unix.POLLIN}}
		for buffer := make([]byte, 64<<10); ; {
			if _, err := unix.Poll(watched, -1); errors.Is(err, unix.EINTR) {
				continue
			} else if err != nil || watched[1].Revents != 0 {
				return
			}
			n, err := a.in.Read(buffer)
			if leave != nil {
				if at := leave.FindIndex(buffer[:n]); at != nil {
					_, _ = to.Write(buffer[:at[0]])
					detach()
					return
				}
			}
			if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
				return
			}
		}
	}()
	return func() {
		_, _ = stopper.Close(), to.Close()
		<-done
	}, nil
}
