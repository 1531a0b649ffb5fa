// Package logwriter is the helper that writes the log for the monitor or for one
// keeper. Shut in the log's folder, it folds and chains entries, whose text may be
// an agent's, keeps recordings within their bound, and sums up refusals.
package logwriter

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/logchain"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/idle"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
)

// Handler must be given to child.Main.
func Handler() child.Handler {
	return job.WriteLog.Handler(func(ctx context.Context, call *child.Call, pid int) (control.None, error) {
		signal.Ignore(syscall.SIGTERM) // when the machine shuts down, the ends of sessions are still to come
		go idle.Trim(ctx)
		orders, err := wire.FromFile(call.Files[1])
		if err != nil {
			return control.None{}, err
		}
		w := newWriter("/")
		w.log.SystemLog = logchain.SystemLog{PID: pid, Connect: func() (net.Conn, error) {
			socket, err := call.Ask(control.None{}, &control.None{})
			if err != nil {
				return nil, err
			}
			defer socket.Close()
			return net.FileConn(socket)
		}}
		w.serve(orders)
		return control.None{}, w.log.Close()
	})
}

type writer struct {
	dir        string
	log        *logchain.Writer
	recordings map[journal.Stream]*recordings
	refusals   map[string]refusals // by session
}

func newWriter(dir string) *writer {
	return &writer{dir: dir, log: logchain.Open(dir), recordings: map[journal.Stream]*recordings{}, refusals: map[string]refusals{}}
}

// serve returns when the connection ends.
func (w *writer) serve(orders *wire.Conn) {
	orders.SetLimit(job.MaxLogMessage)
	for {
		var order job.LogOrder
		if orders.Receive(&order) != nil {
			return
		}
		reply, files := w.obey(order)
		_ = orders.Send(reply, wire.Files(files)...) // the next read reports it
		wire.CloseAll(files)
	}
}

func (w *writer) obey(order job.LogOrder) (reply job.LogReply, files []*os.File) {
	var err error
	switch {
	case order.Entry != nil:
		e := *order.Entry
		if order.Decision != nil {
			e = decided(e, *order.Decision)
		}
		for _, session := range order.Sessions {
			w.refusals[session] = w.refusals[session].with(e)
		}
		reply.Logged, err = logchain.Lines(e), w.log.Append(order.Stream, e)
	case order.Refusals != "":
		reply.Refusals = w.refusals[order.Refusals].summary(order.Stream.Project)
		delete(w.refusals, order.Refusals)
	default:
		if w.recordings[order.Stream] == nil {
			w.recordings[order.Stream] = openRecordings(w.dir, order.Stream)
		}
		files, err = w.recordings[order.Stream].begin(order.Record)
	}
	if err != nil { // its paths start at our root
		reply.Failure = hint.Pack(fmt.Errorf("in %s: %w", layout.LogDir, err))
	}
	return reply, files
}
