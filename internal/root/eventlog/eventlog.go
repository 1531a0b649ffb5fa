// Package eventlog is root's side of its connection to a log writer, the helper
// that has the log's folder for its root. The monitor and each keeper have their
// own, so an entry reaches the chain whichever other process has died.
package eventlog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
)

// Log is safe for concurrent use. It starts a writer whenever it needs one.
type Log struct {
	As child.Identity

	mu      sync.Mutex
	writer  *wire.Conn
	folder  os.FileInfo // the writer's
	running sync.WaitGroup
}

// Append returns the lines of the order's Entry, clipped, when readers can see
// them. A full disk stops nobody's work: the writer tries again.
func (l *Log) Append(order job.LogOrder) []journal.Entry {
	order.Entry.Time, order.Entry.Project = time.Now(), cmp.Or(order.Stream.Project, order.Entry.Project)
	reply, _, err := l.ask(order)
	if err != nil {
		slog.Error("cannot write the log", "error", err)
	}
	return reply.Logged
}

// Refusals sums up, and forgets, the decisions that were appended for a session.
func (l *Log) Refusals(stream journal.Stream, session string) []string {
	reply, _, _ := l.ask(job.LogOrder{Stream: stream, Refusals: session}) // Append reports a failure
	return reply.Refusals
}

// Record returns the files that let a console record a session.
func (l *Log) Record(stream journal.Stream, session string) ([]*os.File, error) {
	_, files, err := l.ask(job.LogOrder{Stream: stream, Record: session})
	return files, err
}

// Prestart takes the writer's start off the path of a login. A failure shows again later.
func (l *Log) Prestart() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.connect()
}

// Close returns when all that is pending has been written.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hangUp()
	l.running.Wait()
}

// ask goes on to a new writer if one has died. That may write an entry twice.
func (l *Log) ask(order job.LogOrder) (reply job.LogReply, files []*os.File, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for range 3 {
		if err = l.connect(); err == nil {
			_ = l.writer.Send(order) // the read reports it
			if files, err = l.writer.ReceiveFiles(&reply); err == nil {
				return reply, files, reply.Failure.Err()
			}
		}
		l.hangUp()
	}
	return reply, nil, fmt.Errorf("the log writer does not answer: %w", err)
}

func (l *Log) hangUp() {
	if l.writer != nil {
		_ = l.writer.Close()
		l.writer = nil
	}
}

// connect starts a writer, unless there is one and its folder is still the log's.
func (l *Log) connect() error {
	if now, _ := os.Stat(layout.LogDir); l.writer != nil && os.SameFile(now, l.folder) {
		return nil
	}
	l.hangUp()
	_ = os.MkdirAll(layout.LogDir, 0o700) // opening reports it
	folder, err := os.Open(layout.LogDir)
	if err != nil {
		return err
	}
	var far *os.File
	l.folder, _ = folder.Stat()
	if l.writer, far, err = wire.Pair(); err != nil {
		return errors.Join(err, folder.Close())
	}
	l.writer.SetLimit(job.MaxLogMessage)
	opts := child.Options{Files: []*os.File{folder, far}, Answer: dialSystemLog}
	l.running.Go(func() {
		defer wire.CloseAll(opts.Files)
		if _, err := job.WriteLog.Run(context.Background(), l.As, os.Getpid(), opts); err != nil {
			slog.Error("the log writer has failed", "error", err)
		}
	})
	return nil
}

func dialSystemLog(json.RawMessage, []*os.File) (any, *os.File, error) {
	conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: layout.SystemLog})
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close()
	socket, err := conn.File()
	return control.None{}, socket, err
}
