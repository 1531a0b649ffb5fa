package monitor

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/model/record"
	"agentuser/internal/root/eventlog"
	"agentuser/internal/root/keeper"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/idle"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/memo"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/wire"
)

// drainTime is how long requests in progress have to finish when the monitor ends.
const drainTime = 2 * time.Second

// Server is the monitor's state.
type Server struct {
	// ctx ends when the monitor is to end, and background when it has seen to the keepers.
	ctx, background context.Context
	version         string
	table           []row
	keeper.Machine

	journal eventlog.Log
	users   people.Cache
	quota   quota
	calls   atomic.Int64 // in progress
	configs memo.Memo[[]byte, job.Config]
	plans   memo.Memo[job.Stored, job.Plan]

	gateway  gateway
	keepers  keepers
	watchers watchers
}

func newServer(ctx context.Context, version string, machine keeper.Machine) *Server {
	s := &Server{ctx: ctx, background: context.WithoutCancel(ctx), version: version, Machine: machine}
	s.plans.Stale = func(plan job.Plan) bool { return !plan.Sources.Current() }
	s.journal.As = machine.As.Helper
	s.table = s.requests()
	s.gateway.arrivals = make(chan arrival)
	s.watchers.questions = map[string][]job.Question{}
	return s
}

// Files are what a monitor starts with.
type Files struct {
	HostKey []byte
	// Disks is the listener of job.Disk. Edits becomes readable when a policy or the configuration is saved.
	Disks, Edits *os.File
}

// Serve runs the service until ctx ends, and calls ready once both sockets listen.
// It then ends every session, unless the cause is child.ErrHandedOn: keepers and
// open SSH connections go on then, and the next monitor finds them.
// The caller makes sure that no other monitor is running.
func Serve(ctx context.Context, version string, machine keeper.Machine, files Files, ready func()) error {
	s := newServer(ctx, version, machine)
	defer s.journal.Close()

	var running sync.WaitGroup
	var stopBackground context.CancelCauseFunc
	s.background, stopBackground = context.WithCancelCause(s.background)
	defer running.Wait()
	defer stopBackground(child.ErrHandedOn) // a monitor that cannot start ends nothing
	if err := s.startBackground(&running, files); err != nil {
		return err
	}
	if err := s.listen(ready); err != nil {
		return err
	}

	entry := journal.Entry{Kind: journal.Service, Action: "stop", Human: "root", Detail: "for a restart: sessions go on"}
	if !errors.Is(context.Cause(s.ctx), child.ErrHandedOn) {
		entry.Detail = ""
		s.quitKeepers()
		stopBackground(nil)
		running.Wait()
	}
	s.log(nil, entry)
	return nil
}

// listen serves the sockets until the monitor is to end, and then lets the last requests finish.
func (s *Server) listen(ready func()) error {
	if _, err := s.keysChanged(nil, control.None{}); err != nil {
		slog.Error("logins with keys are off", "error", err)
	}
	// The control socket opens last and closes first: an answer there means that all is up.
	ssh, err := wire.Listen(layout.SSHSocket, 0o666)
	if err != nil {
		return err
	}
	requests, err := wire.Listen(layout.ControlSocket, 0o666)
	if err != nil {
		return errors.Join(err, ssh.Close())
	}
	go wire.Accept(ssh, s.admitLocal)
	go wire.Accept(requests, s.serveControl)
	s.log(nil, journal.Entry{Kind: journal.Service, Action: "start", Human: "root", Detail: s.version})
	ready()

	<-s.ctx.Done()
	_, _ = requests.Close(), ssh.Close()
	for start := time.Now(); s.calls.Load() > 0 && time.Since(start) < drainTime; {
		time.Sleep(2 * time.Millisecond)
	}
	return nil
}

func (s *Server) startBackground(running *sync.WaitGroup, files Files) error {
	config, err := s.config()
	if err != nil {
		return err
	}
	ctx, opts := s.background, child.Options{Start: s.Cgroups.StartService}
	running.Go(func() { s.followPolicies(files.Edits) })
	running.Go(s.followPeople)
	running.Go(func() { wire.FreeThreads(ctx) })
	running.Go(func() { idle.Trim(ctx) })
	running.Go(func() {
		job.Gateway.Supervise(ctx, s.As.Gateway, files.HostKey, opts, s.gateway.feed, s.logRestart(s.As.Gateway))
	})
	running.Go(func() {
		opts := child.Options{Start: opts.Start, Files: []*os.File{files.Disks}}
		job.Disk.Supervise(ctx, s.As.Disk, config.DiskReserve, opts, func(conn *wire.Conn) error { return conn.Receive(nil) }, s.logRestart(s.As.Disk))
	})
	s.findKeepers()
	return nil
}

func (s *Server) logRestart(worker child.Identity) func(error) {
	return func(err error) {
		s.log(nil, journal.Entry{Kind: journal.Service, Action: "restart", Human: "root", Items: []string{worker.User.Name}, Detail: err.Error()})
	}
}

func (s *Server) ping(*call, control.None) (control.Service, error) {
	return control.Service{Version: s.version, PID: os.Getpid(), Protocol: keeperapi.Protocol}, nil
}

// log writes an entry to the project's stream, or the machine's if p is nil.
func (s *Server) log(p *record.Project, e journal.Entry) {
	stream := journal.Machine()
	if p != nil {
		stream = journal.Of(p.Name, p.UID)
	}
	s.logTo(stream, e)
}

// logTo also shows the entry to those who watch.
func (s *Server) logTo(stream journal.Stream, e journal.Entry) {
	for _, line := range s.journal.Append(job.LogOrder{Stream: stream, Entry: &e}) {
		if stream != journal.Machine() {
			s.watchers.publish(line)
		}
	}
}
