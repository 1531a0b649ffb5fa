package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"agentuser/internal/sys/idle"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/wire"
)

// Service names a child that talks to its parent until either hangs up, and
// that may outlive it. Its diagnostics go where the parent's do.
type Service[In any] string

// Start starts the service, without waiting for it. The caller must be root.
func (s Service[In]) Start(as Identity, in In, opts Options) (*Process, error) {
	if as.User.UID == 0 && as.Namespace == nil {
		return start(string(s), as, in, opts, os.Stderr)
	}
	return start(string(s), as, in, opts, pipedStderr())
}

// Prestart starts the service before its identity is known, which must be
// Confined and Keep nothing. It waits, still root, for Process.Begin.
func (s Service[In]) Prestart() (*Process, error) {
	return spawn(string(s), Confined(people.User{}), Options{}, pipedStderr())
}

// pipedStderr reaches a child as a pipe, so that it cannot truncate a log file.
func pipedStderr() io.Writer { return struct{ io.Writer }{os.Stderr} }

// Handler is the child's side of the service.
func (s Service[In]) Handler(serve func(*Call, In) error) Handler {
	return NewHandler(string(s), func(call *Call, in In) error {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // standard error ends with the parent
		go wire.FreeThreads(context.Background())
		go idle.Trim(context.Background())
		return serve(call, in)
	}, false)
}

// The pause before a restart doubles while a service keeps failing.
const (
	shortestPause = 50 * time.Millisecond
	longestPause  = 5 * time.Second
)

// Supervise keeps the service running until ctx ends, and calls failed before
// each restart. serve talks to one process, and returns when that is of no more
// use. If the cause of ctx's end is ErrHandedOn, the last process is left running.
func (s Service[In]) Supervise(ctx context.Context, as Identity, in In, opts Options, serve func(*wire.Conn) error, failed func(error)) {
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		err := s.runOnce(ctx, as, in, opts, serve)
		if ctx.Err() != nil {
			return
		}
		slog.Error("restarting a worker", "name", string(s), "error", err)
		failed(err)
		if time.Since(began) > longestPause {
			pause = shortestPause
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// ErrHandedOn is the cause of an end after which children go on.
var ErrHandedOn = errors.New("the service is being restarted")

func (s Service[In]) runOnce(ctx context.Context, as Identity, in In, opts Options, serve func(*wire.Conn) error) error {
	p, err := s.Start(as, in, opts)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = p.Close() })()
	err = serve(p.Conn)
	if errors.Is(context.Cause(ctx), ErrHandedOn) {
		p.Release()
		return nil
	}
	return fmt.Errorf("%w (%s)", err, p.Kill())
}
