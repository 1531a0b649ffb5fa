package child

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"agentuser/internal/sys/idle"
	"agentuser/internal/sys/wire"
)

// Service names a child that talks to its parent until either hangs up, and
// that may outlive it. Its diagnostics go where the parent's do.
type Service[In any] string

// Start starts the service, without waiting for it. The caller must be root.
func (s Service[In]) Start(as Identity, in In, opts Options) (*Process, error) {
	var stderr io.Writer = os.Stderr
	if as.User.UID != 0 {
		stderr = struct{ io.Writer }{stderr} // through a pipe, so that it cannot truncate a log file
	}
	return start(string(s), as, in, opts, stderr)
}

// Handler is the child's side of the service.
func (s Service[In]) Handler(serve func(*Call, In) error) Handler {
	return handler(string(s), func(call *Call, in In) error {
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

// Supervise calls run again and again until ctx ends, and failed before each new try.
func Supervise(ctx context.Context, run func() error, failed func(error)) {
	for pause := shortestPause; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		began := time.Now()
		err := run()
		if ctx.Err() != nil {
			return
		}
		failed(err)
		if time.Since(began) > longestPause {
			pause = shortestPause
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}
