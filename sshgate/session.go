package sshgate

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// signalBacklog is how many signals wait for a slow backend. More are refused.
	signalBacklog = 16
	// noticeGrace is how long the end of the output waits for the command's.
	noticeGrace = 2 * time.Second
)

// A session is one "session" channel. Requests describe a command, one starts
// it, and later ones steer it.
//
// The goroutine that reads requests never waits for the backend: that would
// stall every channel of the connection. It leaves them for steer.
type session struct {
	channel ssh.Channel
	account Account
	plain   *atomic.Bool // the connection's

	outputEnded bool // only run uses it

	// Only the goroutine that reads requests uses these.
	command Command
	refused []string // kinds of forwarding that the client asked for in vain
	started bool

	sizes      chan Size // the newest size that is not yet applied
	signals    chan syscall.Signal
	stopOutput chan struct{}
}

func (c *connection) serveSession(ctx context.Context, opening ssh.NewChannel) {
	channel, requests, err := opening.Accept()
	if err != nil {
		return
	}
	s := &session{
		channel:    channel,
		account:    c.account,
		plain:      &c.plain,
		sizes:      make(chan Size, 1),
		signals:    make(chan syscall.Signal, signalBacklog),
		stopOutput: make(chan struct{}, 1),
	}
	// The context ends with this channel, not with the whole connection.
	ctx, cancel := context.WithCancel(context.WithValue(ctx, connectionKey{}, c))
	var running sync.WaitGroup
	for request := range requests {
		wasStarted := s.started
		_ = request.Reply(s.handle(request), nil)
		if s.started && !wasStarted {
			running.Go(func() { s.run(ctx) })
		}
	}
	cancel()
	running.Wait()
}

// handle reports whether it granted the request.
func (s *session) handle(request *ssh.Request) bool {
	if s.started {
		return s.enqueue(request)
	}
	return s.describe(request)
}

// describe handles a request that comes before the command starts.
func (s *session) describe(request *ssh.Request) bool {
	switch request.Type {
	case "env":
		name, value, ok := decodeVariable(request.Payload)
		return ok && s.setVariable(name, value)
	case "pty-req":
		terminal, ok := decodeTerminal(request.Payload)
		if ok = ok && s.command.Terminal == nil; ok {
			s.command.Terminal = terminal
		}
		return ok
	case "window-change":
		size, ok := decodeSize(request.Payload)
		if ok = ok && s.command.Terminal != nil; ok {
			s.command.Terminal.Size = size
		}
		return ok
	case "auth-agent-req@openssh.com":
		s.refuse("ssh-agent")
	case "x11-req":
		s.refuse("X11")
	case "shell":
		s.command.Kind, s.started = Shell, true
	case "exec":
		if line, ok := decodeString(request.Payload); ok {
			s.command.Kind, s.command.Line, s.started = Exec, line, true
		}
	case "subsystem":
		if name, ok := decodeString(request.Payload); ok && name == "sftp" {
			s.command.Kind, s.started = SFTP, true
		}
	}
	return s.started
}

func (s *session) setVariable(name, value string) bool {
	s.command.Env = slices.DeleteFunc(s.command.Env, func(v string) bool { return strings.HasPrefix(v, name+"=") })
	if len(s.command.Env) == maxVariables {
		return false
	}
	s.command.Env = append(s.command.Env, name+"="+value)
	return true
}

func (s *session) refuse(forwarding string) {
	if !slices.Contains(s.refused, forwarding) {
		s.refused = append(s.refused, forwarding)
	}
}

// enqueue handles a request that comes after the command starts.
func (s *session) enqueue(request *ssh.Request) bool {
	switch request.Type {
	case "window-change":
		size, ok := decodeSize(request.Payload)
		if !ok || s.command.Terminal == nil {
			return false
		}
		select {
		case <-s.sizes: // out of date
		default:
		}
		return offer(s.sizes, size)
	case "signal":
		signal, ok := decodeSignal(request.Payload)
		return ok && offer(s.signals, signal)
	case "eow@openssh.com": // the client's stdout has closed
		return offer(s.stopOutput, struct{}{})
	case "break": // means nothing to a pseudo-terminal
		return s.command.Terminal != nil
	}
	return false
}

func offer[T any](queue chan<- T, value T) bool {
	select {
	case queue <- value:
		return true
	default:
		return false
	}
}

// run takes the command from its start to the channel's end. Clients need all
// output first, then the status, then the end of the output and the close.
func (s *session) run(ctx context.Context) {
	if s.command.Terminal != nil { // a script's stderr stays exact
		for _, forwarding := range s.refused {
			s.tell(forwarding + " forwarding is refused: every program in the session could use it.")
		}
	}
	process, err := s.account.Start(ctx, s.command)
	if err != nil {
		s.tell(err.Error())
		s.finish(StatusFailed)
		return
	}
	stdin, stdout, stderr := process.Streams()

	// These end when the channel has closed, which finish or the client begins.
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { s.steer(ctx, process, stdout) })
	helpers.Go(func() {
		<-ctx.Done()
		_ = process.Close()
	})
	helpers.Go(func() {
		_, _ = io.Copy(stdin, s.channel) // a command need not read its input
		if s.command.Terminal == nil {   // a terminal has no end of input
			_ = stdin.Close()
		}
	})

	s.tell(process.Notice())
	var output sync.WaitGroup
	if stderr != nil {
		output.Go(func() { _, _ = io.Copy(s.channel.Stderr(), stderr) })
	}
	copyOutput(s.channel, stdout) // fails only if the client wants no more
	output.Wait()
	s.finish(s.await(process))
}

// await returns the status of a command whose output has ended.
//
// The client normally learns of that end after the status. A ControlMaster
// closes a channel as soon as both directions have ended, and x/crypto agrees
// at once, which would end the command and lose its status.
//
// But a command can close its output and run on, and its client may be waiting
// for just that. A plain ssh leaves the channel open, so it is told. No data may
// follow, so the closing notice is then given up.
func (s *session) await(process Process) int {
	exited := make(chan Exit, 1)
	go func() { exited <- process.Wait() }()
	var patience <-chan time.Time
	if s.command.Terminal == nil {
		patience = time.After(noticeGrace)
	}
	var windingUp <-chan struct{}
	if slow, ok := process.(SlowToEnd); ok {
		windingUp = slow.Exited()
	}
	for {
		select {
		case <-windingUp:
			windingUp, patience = nil, nil
		case exit := <-exited:
			if !s.outputEnded {
				s.tell(exit.Notice)
			}
			return exit.Status
		case <-patience:
			if s.plain.Load() {
				s.endOutput()
			}
		}
	}
}

func (s *session) endOutput() {
	if !s.outputEnded {
		s.outputEnded = true
		_ = s.channel.CloseWrite()
	}
}

// steer passes queued requests on. They fail only once the command has ended.
func (s *session) steer(ctx context.Context, process Process, stdout io.Closer) {
	for {
		select {
		case size := <-s.sizes:
			_ = process.Resize(size)
		case signal := <-s.signals:
			_ = process.Signal(signal)
		case <-s.stopOutput:
			_ = stdout.Close()
		case <-ctx.Done():
			return
		}
	}
}

// tell writes a message of the server's own on the client's stderr.
func (s *session) tell(message string) {
	if message == "" {
		return
	}
	message += "\n"
	if s.command.Terminal != nil { // the client's terminal is raw
		message = strings.ReplaceAll(message, "\n", "\r\n")
	}
	_, _ = io.WriteString(s.channel.Stderr(), message)
}

func (s *session) finish(status int) {
	_, _ = s.channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)})) //nolint:gosec // 0 to 255
	s.endOutput()
	_ = s.channel.Close()
}
