// Package eventlog is root's side of its connection to a log writer, a helper that
// can open no file by itself. The monitor and each keeper have their own, so an
// entry reaches the chain whichever other process has died.
//
// A writer that is killed takes with it the counts that it had not written yet, and the commands
// that it had just read, which leaves a gap in their numbers. If it was a keeper's, that project's
// running recordings stop within 512 KiB, and this is logged when their sessions end.
package eventlog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"syscall"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/wire"
)

// patience bounds the wait for a writer, which may have to wait for a disk.
const patience = time.Minute

// Log is safe for concurrent use. It starts a writer whenever it needs one.
type Log struct {
	As child.Identity

	granted sync.Map // the uses that the writer has been given an order for

	mu      sync.Mutex
	writer  *wire.Conn
	kill    func()
	lost    map[journal.Stream]int    // entries for which no writer could be had
	pipes   map[*os.File]job.LogOrder // of commands, for each new writer
	running sync.WaitGroup
}

type use struct {
	stream    journal.Stream
	recording bool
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

// Tally saves what the writer has counted of a session, and returns the summary if that is asked for.
func (l *Log) Tally(stream journal.Stream, order job.TallyOrder) []string {
	reply, _, _ := l.ask(job.LogOrder{Stream: stream, Tally: &order}) // Append reports a failure
	return reply.Summary
}

// Record returns the files that let a console write one of a session's.
func (l *Log) Record(stream journal.Stream, name string) ([]*os.File, error) {
	_, files, err := l.ask(job.LogOrder{Stream: stream, Record: name})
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
	if l.writer != nil {
		defer time.AfterFunc(patience, l.kill).Stop()
		_, l.writer = l.writer.Close(), nil
	}
	l.running.Wait()
}

// ask goes on to a new writer if one has died or hangs. That may write an entry twice.
func (l *Log) ask(order job.LogOrder) (reply job.LogReply, files []*os.File, err error) {
	l.granted.Store(use{stream: order.Stream}, true)
	if order.UsesSessionFiles() {
		l.granted.Store(use{stream: order.Stream, recording: true}, true)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	order.Lost = l.lost[order.Stream]
	for range 2 {
		if err = l.connect(); err != nil {
			break
		}
		if reply, files, err = l.exchange(order); err == nil {
			delete(l.lost, order.Stream)
			return reply, files, reply.Failure.Err()
		}
	}
	if order.Entry != nil {
		if l.lost == nil {
			l.lost = map[journal.Stream]int{}
		}
		l.lost[order.Stream]++
	}
	return reply, nil, fmt.Errorf("the log writer does not answer: %w", err)
}

// exchange gives one order to the writer, and gives up on a writer that fails.
func (l *Log) exchange(order job.LogOrder, with ...syscall.Conn) (reply job.LogReply, files []*os.File, err error) {
	defer time.AfterFunc(patience, l.kill).Stop()
	if err = l.writer.Send(order, with...); err == nil {
		files, err = l.writer.ReceiveFiles(&reply)
	}
	if err != nil {
		l.kill()
		_, l.writer = l.writer.Close(), nil
	}
	return reply, files, err
}

// connect starts a writer, unless there is one.
func (l *Log) connect() (err error) {
	if l.writer != nil {
		return nil
	}
	var far *os.File
	if l.writer, far, err = wire.Pair(); err != nil {
		return err
	}
	l.writer.SetLimit(job.MaxLogMessage)
	ctx, kill := context.WithCancel(context.Background())
	l.kill = kill
	writer := l.writer
	l.running.Go(func() {
		defer far.Close()
		if _, err := job.WriteLog.Run(ctx, l.As, control.None{}, child.Options{Files: []*os.File{far}, Answer: l.answer}); err != nil {
			slog.Error("the log writer has failed", "error", err)
			time.AfterFunc(restartDelay, func() { l.replace(writer) })
		}
	})
	for pipe, order := range l.pipes {
		if _, _, err := l.exchange(order, pipe); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) answer(question json.RawMessage, _ []*os.File) (any, *os.File, error) {
	var a job.LogAccess
	if err := json.Unmarshal(question, &a); err != nil {
		return nil, nil, err
	}
	if _, granted := l.granted.Load(use{a.Stream, a.Recording}); !granted {
		return nil, nil, errors.New("those files are not this writer's")
	}
	return Machine().Access(a)
}
