package api

import (
	"context"
	"errors"
	"os"
	"syscall"

	"agentuser/internal/model/control"
	"agentuser/internal/model/run"
	"agentuser/internal/sys/wire"
)

// Requests about sessions.
const (
	PS control.Op[control.None, []control.SessionInfo] = control.PSOp
	// Stop takes a project's name or a session's id. It returns the ids of the
	// sessions that it ended, once their processes are gone. For a project it
	// also closes every SSH connection, and root may name one in any state.
	Stop control.Op[string, []string] = control.StopOp
	// StopUser is Stop for one person's sessions and connections, in the caller's projects.
	StopUser control.Op[Person, []string] = control.StopUserOp
	// Recording takes a session's id, and returns a descriptor to read it from. For a detached
	// run that is also recorded, a second has the newest output.
	Recording control.Op[string, control.None] = control.RecordingOp
	// Report says what a session has done, or has done so far.
	Report control.Op[run.Wish, run.Run] = control.ReportOp
)

// Person names a user, and a project unless all are meant.
type Person struct {
	User    string `json:"user"`
	Project string `json:"project,omitempty"`
	// UID, if set, tells the user from a namesake, and needs no account.
	UID *uint32 `json:"uid,omitempty"`
}

// Session is a client's end of a running command.
type Session struct {
	ID      string
	Notices []string // to show before any output
	// Replayed is the number of bytes at the start of Stdout that are old.
	Replayed int

	// These are non-blocking pipes, and each may be closed early. With a
	// terminal, Stderr is nil and closing Stdin tells the command nothing.
	// Output ends by itself, and may outlast Wait: read it to the end.
	Stdin, Stdout, Stderr *os.File

	exchange *control.Exchange
}

// Start runs a command. The session is closed when ctx ends.
func Start(ctx context.Context, c control.Client, launch control.Launch) (*Session, error) {
	return session(ctx, c, string(control.Start), launch)
}

// Attach takes over a detachable session. Its output begins with the recent past.
func Attach(ctx context.Context, c control.Client, attachment control.Attachment) (*Session, error) {
	return session(ctx, c, string(control.Attach), attachment)
}

func session(ctx context.Context, c control.Client, op string, args any) (*Session, error) {
	e, err := c.Begin(ctx, op, args)
	if err != nil {
		return nil, err
	}
	var event control.SessionEvent
	files, _, err := e.Next(&event)
	if err == nil && len(files) < 2 {
		wire.CloseAll(files)
		err = errors.New("the service sent a session without its input and output")
	}
	if err != nil {
		_ = e.Close()
		return nil, err
	}
	s := &Session{ID: event.ID, Notices: event.Notices, Replayed: event.Replayed, Stdin: files[0], Stdout: files[1], exchange: e}
	if len(files) > 2 {
		s.Stderr = files[2]
	}
	return s, nil
}

// Resize changes the terminal's size.
func (s *Session) Resize(size control.Size) error {
	return s.exchange.Conn.Send(control.Action{Resize: &size})
}

// Signal sends a signal to the command's process group.
func (s *Session) Signal(signal syscall.Signal) error {
	return s.exchange.Conn.Send(control.Action{Signal: signal})
}

// Wait returns when the command has ended or another client has attached. If it
// returns Exited, which only a Launch with TellExit can, call it again.
func (s *Session) Wait() (control.SessionEvent, error) {
	var event control.SessionEvent
	_, _, err := s.exchange.Next(&event)
	return event, err
}

// Close releases the session and its pipes. A command that is still running
// gets SIGHUP and is then killed, unless the session is detachable.
func (s *Session) Close() error {
	wire.CloseAll([]*os.File{s.Stdin, s.Stdout, s.Stderr})
	return s.exchange.Close()
}
