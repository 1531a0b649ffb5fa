package control

import (
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	"agentuser/internal/model/record"
	"agentuser/internal/sys/safetext"

	"golang.org/x/sys/unix"
)

// Requests about sessions. Package api has their client.
const (
	Start  Stream[Launch, SessionEvent]     = "start"
	Attach Stream[Attachment, SessionEvent] = "attach"
)

// Launch asks for a session. At most one of Line, Argv and SFTP is set; with
// none, the session is a login shell.
type Launch struct {
	// Project and Draft are ignored on a door, whose Login has set them.
	Project string `json:"project,omitempty"`
	Draft   string `json:"draft,omitempty"`

	Line []byte   `json:"line,omitempty"` // for the shell's -c
	Argv [][]byte `json:"argv,omitempty"` // run without a shell; see Words
	SFTP bool     `json:"sftp,omitempty"`

	// Dir is the folder to start in, relative to the project.
	Dir string `json:"dir,omitempty"`
	// Env holds NAME=value pairs. Only those of the locale and the terminal
	// are passed on.
	Env      []string  `json:"env,omitempty"`
	Terminal *Terminal `json:"terminal,omitempty"`

	// Detachable keeps the session running when its client leaves. It needs a Terminal.
	Detachable bool `json:"detachable,omitempty"`
	// Discard removes the draft when the session ends.
	Discard bool `json:"discard,omitempty"`
	// TellExit asks for a SessionEvent with Exited. It is ignored with a Terminal.
	TellExit bool `json:"tell_exit,omitempty"`
}

// Check refuses a launch that contradicts itself, or leaves the project.
func (l Launch) Check() error {
	switch {
	case l.Dir != "" && !filepath.IsLocal(l.Dir):
		return fmt.Errorf("%.200q is not a folder inside the project", l.Dir)
	case l.Detachable && l.Terminal == nil:
		return errors.New("only a session with a terminal can be detached")
	case l.Discard && l.Draft == "":
		return errors.New("there is no draft to discard")
	case l.Draft != "":
		return record.CheckName(l.Draft)
	}
	return nil
}

// Describe returns the command as it is logged and listed.
func (l Launch) Describe() string {
	const maxCommand = 1000 // characters
	words := make([]string, len(l.Argv))
	for i, word := range l.Argv {
		words[i] = string(word)
	}
	switch {
	case l.SFTP:
		return "(sftp)"
	case len(words) > 0:
		return safetext.Clip(safetext.Shell(words...), maxCommand)
	case len(l.Line) > 0:
		return safetext.Clip(string(l.Line), maxCommand)
	}
	return "(shell)"
}

// Words converts arguments for Launch.Argv. They cross as bytes because JSON
// would change a string that is not UTF-8.
func Words(args ...string) [][]byte {
	words := make([][]byte, len(args))
	for i, arg := range args {
		words[i] = []byte(arg)
	}
	return words
}

// Size is a terminal's size, in characters and in pixels.
type Size struct {
	Rows   uint16 `json:"rows"`
	Cols   uint16 `json:"cols"`
	Width  uint16 `json:"width,omitempty"`
	Height uint16 `json:"height,omitempty"`
}

// Winsize returns the size as the kernel takes it.
func (s Size) Winsize() unix.Winsize {
	return unix.Winsize{Row: s.Rows, Col: s.Cols, Xpixel: s.Width, Ypixel: s.Height}
}

// Terminal asks for a pseudo-terminal.
type Terminal struct {
	Term  string `json:"term"`
	Size  Size   `json:"size"`
	Modes []byte `json:"modes,omitempty"` // as in RFC 4254; only the sandbox reads them
}

// Attachment asks to take over a detachable session from whoever has it.
type Attachment struct {
	ID   string `json:"id"`
	Size Size   `json:"size"`
}

// SessionEvent is what the keeper says when a client gets a session, with the
// descriptors of its input, output and error, and again when it loses it.
type SessionEvent struct {
	ID string `json:"id"`
	// Notices are whole lines for the person, already escaped, for standard error.
	Notices []string `json:"notices,omitempty"`
	// Replayed is the number of bytes at the start of the output that are old.
	Replayed int `json:"replayed,omitempty"`
	// Status is the command's, or 128 plus the signal that ended it.
	Status int `json:"status"`
	// Detached means that the session goes on, with another client.
	Detached bool `json:"detached,omitempty"`
	// Exited means only that the command has ended. The last event follows when the session has been wound up.
	Exited bool `json:"exited,omitempty"`
}

// Action is what a client may send while it has a session.
type Action struct {
	Resize *Size          `json:"resize,omitempty"`
	Signal syscall.Signal `json:"signal,omitempty"`
}

// SessionState is what a listed session is doing.
type SessionState string

// The states of a session.
const (
	Running   SessionState = "running"
	Detached  SessionState = "detached"
	Lingering SessionState = "lingering" // the command has ended, and its background processes have not
)

// SessionInfo is one line of `ps`. Command is not escaped.
type SessionInfo struct {
	ID      string       `json:"id"`
	Project string       `json:"project"`
	Draft   string       `json:"draft,omitempty"`
	Human   string       `json:"human"`
	Command string       `json:"command"`
	State   SessionState `json:"state"`
	Started time.Time    `json:"started"`
	Usage   *Usage       `json:"usage,omitempty"` // of the whole project
	// Outdated says that the project's keeper runs another binary than the service.
	Outdated bool `json:"outdated,omitempty"`
}

// Usage is what a project's sessions use together.
type Usage struct {
	Memory     int64   `json:"memory"`
	CPUSeconds float64 `json:"cpu_seconds"`
	Processes  int64   `json:"processes"`
}
