package tests

import (
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/creack/pty"
)

// A terminal is a process on an 80x24 pty of its own. All that it prints,
// escape sequences and echoed input too, counts as stdout.
type terminal struct {
	*process
	master *os.File
}

func (c *command) terminal() *terminal {
	c.t.Helper()
	master, slave, err := pty.Open()
	must(c.t, err)
	defer slave.Close()
	c.t.Cleanup(func() { master.Close() })
	must(c.t, slave.Chown(int(c.SysProcAttr.Credential.Uid), -1))

	term := &terminal{master: master, process: &process{command: c, stdin: master, ended: make(chan struct{})}}
	term.resize(80, 24)
	c.Env = append([]string{"TERM=xterm-256color"}, c.Env...)
	c.Stdin, c.Stdout, c.Stderr = slave, slave, slave
	c.SysProcAttr.Setctty = true
	must(c.t, c.Start())
	go func() {
		_, _ = io.Copy(&term.stdout, master) // A pty ends with EIO.
		term.err = c.Wait()
		close(term.ended)
	}()
	c.t.Cleanup(term.kill)
	return term
}

func (term *terminal) resize(columns, rows uint16) {
	term.t.Helper()
	must(term.t, pty.Setsize(term.master, &pty.Winsize{Cols: columns, Rows: rows}))
}

// A screen is a command in a 120x40 tmux window: what a person would see of a
// program that draws. It stays readable after the command ends.
type screen struct {
	t      testing.TB
	who    person
	socket string
}

func (c *command) tmux() *screen {
	c.t.Helper()
	s := &screen{t: c.t, who: c.who, socket: unique("tmux")}
	argv := []string{
		"tmux", "-L", s.socket, "-f", "/dev/null", "-u", "start-server", ";", "set", "-g", "remain-on-exit", "on", ";",
		"new-session", "-d", "-x", "120", "-y", "40", "env",
	}
	c.who.command(c.t, append(argv, c.Args...)...).in(c.Dir).env(c.Env...).run().ok()
	c.t.Cleanup(func() { s.control("kill-server") })
	return s
}

func (s *screen) control(args ...string) string {
	s.t.Helper()
	return s.who.run(s.t, append([]string{"tmux", "-L", s.socket}, args...)...).text()
}

// enter types a line.
func (s *screen) enter(line string) {
	s.t.Helper()
	s.control("send-keys", "-l", "--", line)
	s.press("Enter")
}

// press sends keys by tmux's names for them, such as C-c, Up or y.
func (s *screen) press(keys ...string) {
	s.t.Helper()
	s.control(append([]string{"send-keys"}, keys...)...)
}

func (s *screen) resize(columns, rows int) {
	s.t.Helper()
	s.control("resize-window", "-x", strconv.Itoa(columns), "-y", strconv.Itoa(rows))
}

// text returns the window and what has scrolled off it.
func (s *screen) text() string {
	s.t.Helper()
	return s.control("capture-pane", "-p", "-J", "-S", "-")
}

func (s *screen) expect(text string) {
	s.t.Helper()
	if !poll(func() bool { return strings.Contains(s.text(), text) }) {
		s.t.Fatalf("the screen never showed %q:\n%s", text, s.text())
	}
}
