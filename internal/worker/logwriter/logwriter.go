// Package logwriter is the helper that writes the log for the monitor or for one
// keeper. It folds and chains entries, whose text may be an agent's, keeps
// recordings within their bound, and keeps a tally for each session. Root opens its files for it.
package logwriter

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/logchain"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/idle"
	"agentuser/internal/sys/task"
	"agentuser/internal/sys/wire"
)

// Handler must be given to child.Main.
func Handler() child.Handler {
	return task.Handler(job.WriteLog, func(ctx context.Context, call *task.Call, _ control.None) (control.None, error) {
		signal.Ignore(syscall.SIGTERM) // when the machine shuts down, the ends of sessions are still to come
		go idle.Trim(ctx)
		orders, err := wire.FromFile(call.Files[0])
		if err != nil {
			return control.None{}, err
		}
		w := newWriter(throughRoot(call))
		w.serve(orders)
		w.commands.finishAll()
		w.tallies.saveAll()
		return control.None{}, w.log.Close()
	})
}

func throughRoot(call *task.Call) logchain.Access {
	var asking sync.Mutex
	return func(a job.LogAccess) (files []job.LogFile, file *os.File, err error) {
		asking.Lock()
		defer asking.Unlock()
		received, err := call.Ask(a, &files)
		if received == nil {
			return files, nil, err
		}
		defer received.Close()
		fd, err := unix.FcntlInt(received.Fd(), unix.F_DUPFD_CLOEXEC, 0) // to give it a name, for errors
		if err != nil {
			return nil, nil, os.NewSyscallError("dup", err)
		}
		return nil, os.NewFile(uintptr(fd), a.Name), nil
	}
}

type writer struct {
	log      *logchain.Writer
	shelves  *shelves
	tallies  *tallies
	commands commands
}

func newWriter(access logchain.Access) *writer {
	kept := &shelves{access: access}
	counted := &tallies{shelves: kept, all: map[string]*tally{}, added: map[journal.Stream]int64{}}
	return &writer{log: logchain.Open(access), shelves: kept, tallies: counted}
}

// serve returns when the connection ends.
func (w *writer) serve(orders *wire.Conn) {
	orders.SetLimit(job.MaxLogMessage)
	for {
		var order job.LogOrder
		given, err := orders.ReceiveFiles(&order)
		if err != nil {
			return
		}
		reply, files := w.obey(order, given...)
		err = orders.Send(reply, wire.Files(files)...)
		if wire.CloseAll(files); err != nil {
			return
		}
	}
}

func (w *writer) obey(order job.LogOrder, given ...*os.File) (reply job.LogReply, files []*os.File) {
	if order.Lost > 0 {
		w.log.Lost(order.Stream, order.Lost)
	}
	var err error
	switch {
	case order.Decision != nil && order.Decision.Traffic != nil:
		w.tallies.count(order.Stream, order.Sessions, traffic(*order.Decision))
	case order.Entry != nil:
		reply.Logged, err = w.append(order)
	case order.Commands != nil:
		err = w.commands.follow(w.log, order.Stream, *order.Commands, given[0])
	case order.Tally != nil:
		if order.Tally.Sum {
			reply.Summary = w.tallies.summary(order.Stream, *order.Tally)
		}
		err = w.log.Append(order.Stream, w.tallies.flush(order.Stream, *order.Tally)...)
	default:
		files, err = w.shelves.of(order.Stream, order.Record).begin(order.Record)
	}
	reply.Failure = hint.Pack(err)
	return reply, files
}

// append logs an order's entry, and counts it in the tallies that it concerns.
func (w *writer) append(order job.LogOrder) ([]journal.Entry, error) {
	e := *order.Entry
	var before []journal.Entry
	switch {
	case order.Decision != nil:
		e = decided(e, *order.Decision)
		w.tallies.count(order.Stream, order.Sessions, e)
	case e.Kind == journal.Guard:
		w.tallies.notice(e)
	case e.Kind == journal.Session && e.Action == "start":
		w.tallies.begin(order.Stream, e)
	case e.Kind == journal.Session && e.Action == "end":
		w.commands.catchUp(e.Session)
		before = w.tallies.end(order.Stream, e)
	}
	return logchain.Lines(e), w.log.Append(order.Stream, append(before, e)...)
}
