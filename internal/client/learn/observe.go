// Package learn finds out what a command lacks in its sandbox, and proposes the
// smallest change to the policy that would supply it.
//
//	observer, err := learn.Observe(ctx, client, project, dir)
//	// run observer.Wrap(argv) as a session, in any way
//	seen, err := observer.Finish(sessionID)
//	proposal := learn.Propose(seen, place)
//
// All of it runs as the caller, through requests that any member may make. The
// trace comes from inside the sandbox, where a program can write anything into
// it. So a proposal is only ever a question for the owner.
package learn

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/netreason"
	"agentuser/internal/model/netrule"
	"agentuser/internal/sys/distro"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

// collector runs in a session of its own, and copies the FIFO $1 to its stdout
// until its stdin ends. So a long trace takes no room on disk, and the command
// has its three streams to itself.
const collector = `# agentuser learn
command -v strace >/dev/null || exit 127
mkfifo "$1" && exec 3<>"$1" || exit
trap 'rm -f "$1"' EXIT; trap exit HUP TERM
echo; cat <&3 & read -r _; rm -f "$1"; printf '\n%s\n' "` + endOfTrace + `" >&3; wait`

// traceDelay bounds the wait for the end of the trace, which another reader of
// the FIFO could have taken.
const traceDelay = 20 * time.Second

// StatusNotFound is a shell's status for a command that it cannot find.
const StatusNotFound = 127

// Observation is what a command asked for in vain.
type Observation struct {
	Misses Misses
	// Refusals are those of the whole project while the command ran, as its
	// sessions share one network.
	Refusals map[netrule.Dest]netreason.Reason
	// Incomplete says that there was more than could be kept.
	Incomplete bool
}

// An Observer watches one run of a command.
type Observer struct {
	fifo      string
	collector *api.Session
	cancel    context.CancelFunc

	traced  chan error // receives once misses and full are final
	misses  Misses
	full    bool
	watcher *watcher
}

// Observe starts watching a project, for a command that will start in dir. The
// caller must Close the result.
func Observe(ctx context.Context, client control.Client, project, dir string) (_ *Observer, err error) {
	ctx, cancel := context.WithCancel(ctx)
	o := &Observer{fifo: "/tmp/agentuser-learn-" + rand.Text(), cancel: cancel, traced: make(chan error, 1)}
	o.collector, err = api.Start(ctx, client, control.Launch{Project: project, Argv: control.Words("/bin/sh", "-c", collector, "sh", o.fifo)})
	if err != nil {
		cancel()
		return nil, err
	}
	if err = o.awaitCollector(); err == nil {
		o.watcher, err = watch(ctx, client, project)
	}
	if err != nil {
		o.Close()
		return nil, err
	}
	go func() {
		var err error
		o.misses, o.full, err = readTrace(o.collector.Stdout, dir)
		o.traced <- err
	}()
	return o, nil
}

func (o *Observer) awaitCollector() error {
	if _, err := io.ReadFull(o.collector.Stdout, make([]byte, 1)); err == nil {
		return nil
	}
	complaint, _ := io.ReadAll(io.LimitReader(o.collector.Stderr, 1024))
	if end, err := o.collector.Wait(); err != nil {
		return err
	} else if end.Status == StatusNotFound {
		return hint.Errorf("learn needs strace").Next("%s", distro.Install(distro.Strace))
	}
	return fmt.Errorf("prepare the trace: %s", safetext.Line(string(complaint)))
}

// Wrap returns the command line that runs argv under observation. The shell in
// it makes a missing program a traced miss, not an error of strace's.
func (o *Observer) Wrap(argv []string) []string {
	return slices.Concat(straceArgs(o.fifo), []string{"/bin/sh", "-c", `exec "$@"`, "learn"}, argv)
}

// Finish returns what was seen of the session, which must have ended.
func (o *Observer) Finish(session string) (Observation, error) {
	_ = o.collector.Stdin.Close()
	_ = o.collector.Stdout.SetReadDeadline(time.Now().Add(traceDelay))
	if err := <-o.traced; errors.Is(err, os.ErrDeadlineExceeded) {
		o.full = true
	} else if err != nil {
		return Observation{}, fmt.Errorf("read the trace: %w", err)
	}
	refusals, complete := o.watcher.after(session)
	return Observation{Misses: o.misses, Refusals: refusals, Incomplete: o.full || !complete}, nil
}

// Close ends the collector and the watch.
func (o *Observer) Close() {
	o.cancel()
	_ = o.collector.Close()
}
