// Package sshgate is an SSH server that runs nothing and opens nothing itself.
// It asks a backend who may log in, and has it start commands and make sockets.
//
//	server := sshgate.NewServer(hostKey)
//	go server.Serve(ctx, conn, door) // for each accepted connection
//
// It serves commands, shells and SFTP, terminals with their modes, signals,
// several sessions on one connection, and TCP forwarding in both directions.
// It refuses passwords, certificates, and the forwarding of agents, X11, unix
// sockets and tunnels.
//
// It limits what one connection and one person can hold. Limiting the number of
// connections is the caller's job. It sends no keepalives of its own, so a
// suspended client keeps its sessions.
//
// The Server of gliderlabs/ssh does the handshake and routes channels and
// requests. The handlers are this package's own and work on x/crypto's raw
// channels, because those of gliderlabs act in the server's process and network.
//
// The package works around several habits of gliderlabs/ssh 0.3.8, each noted where it matters.
// serve_test.go and conn_test.go test them, so run those after upgrading either library.
package sshgate

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"

	"golang.org/x/crypto/ssh"
)

// ErrKeyRequired is what Door.Login wraps if it was given no key and needs one.
var ErrKeyRequired = errors.New("this login needs a key")

// A Door decides who may log in on one connection.
//
// The text of an error from a Door or an Account is shown on the client's
// terminal as it is.
type Door interface {
	// Knows reports whether the client should try to sign with key. Anyone can
	// offer any public key, so the call says nothing about who is there.
	Knows(ctx context.Context, key ssh.PublicKey) bool

	// Login admits the client as user. The client has proved that it holds key,
	// or key is nil. Once Login succeeds it is not called again.
	Login(ctx context.Context, user string, key ssh.PublicKey) (Account, error)
}

// An Account is what a client may use once it has logged in. Its methods are
// called concurrently.
type Account interface {
	// Person is the same for all accounts that share MaxChannels.
	Person() uint32

	// Start starts a command.
	Start(ctx context.Context, command Command) (Process, error)

	// Dial connects to a name or address, for ssh -L, -D and -W.
	Dial(ctx context.Context, host string, port uint16) (Stream, error)

	// Listen opens one or more listeners on the same port, for ssh -R. Port 0
	// means any. Their connections must implement Stream.
	Listen(ctx context.Context, host string, port uint16) ([]net.Listener, error)
}

// A Responder is an Account that answers global requests of its own.
type Responder interface {
	// Respond gets each request that the server does not know, one at a time. ctx
	// ends with the connection. If ok is false, the request is refused.
	Respond(ctx context.Context, name string) (reply []byte, ok bool)
}

// A Stream is a connection whose two directions end separately.
type Stream interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Kind says what a session runs.
type Kind int

// The kinds of session.
const (
	Shell Kind = iota // a login shell
	Exec              // Command.Line, under the shell
	SFTP              // a process that calls ServeSFTP
)

// Command describes a session. No string in it holds a NUL, but the client
// chooses all of them, and they need not be UTF-8.
type Command struct {
	Kind Kind
	Line string
	// Env holds NAME=value for the locale and a few other harmless variables.
	Env []string
	// Terminal is nil if the client asked for none.
	Terminal *Terminal
}

// Terminal is the pseudo-terminal that a client asked for.
type Terminal struct {
	// Name is the value for TERM. It may be empty.
	Name string
	Size Size
	// Modes is for ApplyModes.
	Modes []byte
}

// Size is a terminal's size in characters, and in pixels where known.
type Size struct {
	Columns, Rows, Width, Height uint16
}

// A Process is a running command. Its methods are called concurrently.
type Process interface {
	// Streams returns the command's standard streams. stderr may be nil. Closing
	// one must end a Read or Write that waits on it.
	Streams() (stdin io.WriteCloser, stdout, stderr io.ReadCloser)

	// Notice is shown on the client's stderr before any output, if not empty.
	Notice() string

	Resize(Size) error
	Signal(syscall.Signal) error

	// Wait is called once the output has ended.
	Wait() Exit

	// Close ends the command if it still runs, closes its streams, and makes
	// Wait return. It is called exactly once.
	Close() error
}

// SlowToEnd is a Process whose Wait may return long after its command has ended. Without this, a
// command whose output has ended is soon taken to be running on, and its Exit's Notice is given up.
type SlowToEnd interface {
	// Exited is closed during Wait, once the command has ended.
	Exited() <-chan struct{}
}

// Exit is how a command ended.
type Exit struct {
	// Status should be 128+n after signal n, and StatusFailed if it is unknown.
	Status int
	// Notice is shown on the client's stderr after all output, if not empty.
	Notice string
}

// StatusFailed is what ssh itself exits with when it cannot run a command.
const StatusFailed = 255
