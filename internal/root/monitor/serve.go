package monitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/cast"
	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/record"
	"agentuser/internal/owner/guard"
	"agentuser/internal/root/cgroup"
	"agentuser/internal/root/draft"
	"agentuser/internal/root/keys"
	"agentuser/internal/root/link"
	"agentuser/internal/root/logwriter"
	"agentuser/internal/root/sandbox"
	"agentuser/internal/root/upkeep"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/idle"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/wire"
	"agentuser/internal/worker/diskwatch"
)

// The two workers.
const (
	Gateway child.Service[control.None] = "gate"
	Filter  child.Service[control.None] = "net"
)

// Server is the monitor's state.
type Server struct {
	ctx     context.Context // ends when the service stops
	version string
	table   []row

	journal *logwriter.Writer
	casts   *cast.Store
	users   people.Cache
	quota   quota
	idmaps  sandbox.IDMaps
	drafts  draft.Store
	upkeep  upkeep.Queue
	configs memo[[]byte, job.Config]
	plans   memo[job.Stored, job.Plan]
	filter  *link.Link

	// These are nil for a direct request.
	keys    *keys.Store
	cgroups *cgroup.Manager
	disks   *diskwatch.Watcher
	guard   *guard.Watcher

	gateway  gateway
	spaces   spaces
	sessions sessions
	watchers watchers
}

func newServer(ctx context.Context, version string) *Server {
	s := &Server{ctx: ctx, version: version, journal: logwriter.Open(layout.LogDir), casts: cast.NewStore(layout.RecordingsDir)}
	s.table = s.requests()
	s.filter = link.New(link.Events{Decision: s.decided, Ask: s.asked, AskEnded: s.askEnded})
	s.gateway.arrivals = make(chan arrival)
	return s
}

// Serve runs the service until ctx ends, and then ends every session. It calls
// ready once both sockets listen.
func Serve(ctx context.Context, version string, ready func()) error {
	// What our own caller left open must reach no child.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return hint.Errorf("close_range: %w", err).Next("agentuser needs Linux 5.12 or later.")
	}
	unix.Umask(0o022)
	pidFile, err := claimPIDFile()
	if err != nil {
		return err
	}
	defer pidFile.Close()
	defer os.Remove(layout.PIDFile)

	// Workers and watchers outlast the sessions, whose ends need them.
	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	s := newServer(ctx, version)
	s.cgroups = cgroup.Open()
	defer s.journal.Close()
	defer s.cgroups.Close()
	defer s.spaces.spare.Close()
	defer running.Wait()
	defer stopBackground()
	if s.guard, err = guard.NewWatcher(); err != nil {
		return err
	}
	defer s.guard.Close()
	if err := s.startBackground(background, &running); err != nil {
		return err
	}

	if _, err := s.syncTCP(); err != nil {
		slog.Error("logins with keys are off", "error", err)
	}
	// The control socket opens last and closes first: an answer there means that all is up.
	ssh, err := listenUnix(layout.SSHSocket)
	if err != nil {
		return err
	}
	requests, err := listenUnix(layout.ControlSocket)
	if err != nil {
		return errors.Join(err, ssh.Close())
	}
	go accept(ssh, s.admitLocal)
	go accept(requests, s.serveControl)
	s.log(nil, journal.Entry{Kind: journal.Service, Action: "start", Human: "root", Detail: version})
	ready()

	<-ctx.Done()
	_, _ = requests.Close(), ssh.Close()
	s.endSessions(s.sessions.close(), "the service was stopped")
	s.dropClients(s.findDoors(func(*door) bool { return true }))
	s.log(nil, journal.Entry{Kind: journal.Service, Action: "stop", Human: "root"})
	return nil
}

func (s *Server) startBackground(ctx context.Context, running *sync.WaitGroup) error {
	config, err := s.config()
	if err != nil {
		return err
	}
	hostKey, keyErr := os.ReadFile(layout.HostKey)
	gatewayUser, gatewayErr := people.ByName(ctx, layout.GatewayUser)
	filterUser, filterErr := people.ByName(ctx, layout.FilterUser)
	if err := errors.Join(keyErr, gatewayErr, filterErr); err != nil {
		return hint.Errorf("this machine is not set up: %w", err).Next("Run: sudo agentuser setup")
	}
	if s.keys, err = keys.Open(layout.KeysDir); err != nil {
		return err
	}
	if err := clearTmpAfterBoot(); err != nil {
		return err
	}
	edits, err := watchPolicies()
	if err != nil {
		return err
	}
	s.disks = diskwatch.New(diskwatch.Config{Dir: layout.StateDir, Reserve: config.DiskReserve, Stop: s.diskFull})

	running.Go(func() { s.followPolicies(ctx, edits) })
	running.Go(func() { s.disks.Run(ctx) })
	running.Go(func() { wire.FreeThreads(ctx) })
	running.Go(func() { idle.Trim(ctx) })
	online := child.Confined(filterUser)
	online.Offline = false
	running.Go(func() { s.supervise(ctx, Gateway, child.Confined(gatewayUser), s.gateway.feeder(hostKey)) })
	running.Go(func() { s.supervise(ctx, Filter, online, s.filter.Serve) })
	return nil
}

func (s *Server) ping(*call, control.None) (control.Service, error) {
	return control.Service{Version: s.version, PID: os.Getpid()}, nil
}

// log writes an entry to the project's stream, or the machine's if p is nil,
// and shows it to those who watch. A full disk does not stop anybody's work:
// the journal keeps the entry and tries again.
func (s *Server) log(p *record.Project, e journal.Entry) {
	e.Time = time.Now()
	stream := journal.Machine()
	if p != nil {
		stream, e.Project = journal.Of(p.Name, p.UID), p.Name
	}
	if err := s.journal.Append(stream, e); err != nil {
		slog.Error("cannot write the log", "error", err)
	}
	if p != nil {
		s.watchers.publish(e)
	}
}

func (s *Server) supervise(ctx context.Context, worker child.Service[control.None], as child.Identity, serve func(*wire.Conn) error) {
	child.Supervise(ctx, func() error {
		p, err := worker.Start(as, control.None{}, child.Options{})
		if err != nil {
			return err
		}
		defer context.AfterFunc(ctx, func() { _ = p.Close() })()
		err = serve(p.Conn)
		return fmt.Errorf("%w (%s)", err, p.Kill())
	}, func(err error) {
		slog.Error("restarting a worker", "user", as.User.Name, "error", err)
		s.log(nil, journal.Entry{Kind: journal.Service, Action: "restart", Human: "root", Items: []string{as.User.Name}, Detail: err.Error()})
	})
}

// account is the identity of a child that runs as one of the service's accounts.
func (s *Server) account(name string) (child.Identity, error) {
	user, err := s.users.ByName(s.ctx, name)
	if err != nil {
		return child.Identity{}, hint.Errorf("this machine is not set up: %w", err).Next("Run: sudo agentuser setup")
	}
	return child.Confined(user), nil
}
