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

// Append returns when readers can see the entry, and sets its time and project.
// sessions is for Refusals. A full disk stops nobody's work: the writer tries again.
func (l *Log) Append(stream journal.Stream, e *journal.Entry, sessions ...string) {
	e.Time, e.Project = time.Now(), cmp.Or(stream.Project, e.Project)
	if _, _, err := l.ask(job.LogOrder{Stream: stream, Entry: e, Sessions: sessions}); err != nil {
		slog.Error("cannot write the log", "error", err)
	}
}

// Refusals sums up, and forgets, the decisions that were appended for a session.
func (l *Log) Refusals(stream journal.Stream, session string) []string {
	lines, _, _ := l.ask(job.LogOrder{Stream: stream, Refusals: session}) // Append reports a failure
	return lines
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
func (l *Log) ask(order job.LogOrder) (lines []string, files []*os.File, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for range 3 {
		var reply job.LogReply
		if err = l.connect(); err == nil {
			_ = l.writer.Send(order) // the read reports it
			if files, err = l.writer.ReceiveFiles(&reply); err == nil {
				return reply.Lines, files, reply.Failure.Err()
			}
		}
		l.hangUp()
	}
	return nil, nil, fmt.Errorf("the log writer does not answer: %w", err)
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
