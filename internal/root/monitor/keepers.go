package monitor

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/model/record"
	"agentuser/internal/root/keeper"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
)

const (
	// spareDelay lets the login that took the spare get ahead of the work on the next one.
	spareDelay = 100 * time.Millisecond
	// farewell is how long an SSH client has to hear that its keeper is gone.
	farewell = 200 * time.Millisecond
)

// keepers holds those that the monitor follows. The zero value is ready.
type keepers struct {
	gates sync.Map // a channel with room for one, by project

	mu    sync.Mutex
	all   map[string]*followed // by project, until the keeper has been cleared up after
	spare *child.Process       // started, and not yet any project's
}

// followed is one keeper.
type followed struct {
	project string
	uid     atomic.Uint32
	// people holds a people.User, by uid, for everybody who may have something open there.
	people sync.Map
	// refreshing says that a refresh is waiting at the gate.
	refreshing atomic.Bool
	gone       chan struct{} // closed when another may start
}

// gate orders all that tells a project's keeper what is allowed. Whoever has
// taken access away, and then passes the gate, finds every request that was
// authorized before. It fails only if ctx ends first.
func (ks *keepers) gate(ctx context.Context, project string) (unlock func(), err error) {
	value, _ := ks.gates.LoadOrStore(project, make(chan struct{}, 1))
	gate := value.(chan struct{})
	select {
	case gate <- struct{}{}:
		return sync.OnceFunc(func() { <-gate }), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (ks *keepers) find(project string) *followed {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	return ks.all[project]
}

func (ks *keepers) list() []*followed {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	return slices.SortedFunc(maps.Values(ks.all), func(a, b *followed) int { return cmp.Compare(a.project, b.project) })
}

// findKeepers follows those that an earlier monitor has started, and brings them
// up to date with what has changed since. It clears up after those that are gone.
func (s *Server) findKeepers() {
	var found sync.WaitGroup
	for _, project := range keeperapi.Projects() {
		found.Go(func() {
			unlock, err := s.keepers.gate(s.background, project)
			if err != nil {
				return
			}
			k, err := s.follow(project, nil)
			if unlock(); err == nil {
				go s.catchUp(k)
			}
		})
	}
	found.Wait()
	s.startSpare()
}

func (s *Server) catchUp(k *followed) {
	s.expel(k)
	if err := s.refresh(k.project); err != nil {
		slog.Warn("running sessions are not up to date", "project", k.project, "error", err)
	}
}

func (s *Server) startKeeper() (*child.Process, error) {
	return keeper.Service.Start(child.Root(), s.Machine, child.Options{Start: s.Cgroups.StartService})
}

// startSpare takes the start of a keeper off the path of the next first login.
func (s *Server) startSpare() {
	s.keepers.mu.Lock()
	defer s.keepers.mu.Unlock()
	if s.keepers.spare == nil && s.ctx.Err() == nil {
		s.keepers.spare, _ = s.startKeeper() // after a failure, assign tries for itself and reports it
	}
}

func (ks *keepers) takeSpare() *child.Process {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	spare := ks.spare
	ks.spare = nil
	return spare
}

// withKeeper calls use with the project's keeper, starting one if need be, and
// again with another if that one was just ending. The caller holds the gate.
func (s *Server) withKeeper(p *record.Project, use func(*followed) error) (err error) {
	for range 3 {
		k := s.keepers.find(p.Name)
		if k == nil {
			if k, err = s.assign(p); keeperapi.Gone(err) {
				continue
			} else if err != nil {
				return err
			}
		}
		if k.uid.Load() != p.UID { // an earlier namesake's
			err = cmp.Or(keeper.Quit(s.background, p.Name), control.ErrHungUp)
		} else if err = use(k); !keeperapi.Gone(err) {
			return err
		}
		select {
		case <-k.gone:
		case <-time.After(keeperapi.Patience):
		}
	}
	return hint.Errorf("the keeper of %s does not start: %w", p.Name, err).Next("Check this machine with: agentuser doctor")
}

// assign makes the spare, or a new keeper, the project's.
func (s *Server) assign(p *record.Project) (*followed, error) {
	if err := context.Cause(s.ctx); err != nil {
		return nil, err
	}
	owner, err := store.OwnerOf(s.background, &s.users, p)
	if err != nil { // its sessions will be refused, but its drafts can be discarded
		owner = p.OwnerIDs()
	}
	process := s.keepers.takeSpare()
	time.AfterFunc(spareDelay, s.startSpare)
	if process == nil {
		if process, err = s.startKeeper(); err != nil {
			return nil, err
		}
	}
	var failure *hint.Failure
	_ = process.SetReadDeadline(time.Now().Add(keeperapi.Patience))
	_ = process.Send(keeper.Assignment{Project: p, Owner: owner})
	if err := process.Receive(&failure); err != nil || failure != nil {
		process.Kill()
		keeper.Bury(p.Name, s.Cgroups, s.logTo)
		return nil, cmp.Or(failure.Err(), control.ErrHungUp)
	}
	return s.follow(p.Name, process)
}

// follow returns once a keeper's doors are served, and goes on taking its events
// until it is gone. process is nil unless it is our child. The caller holds the gate.
func (s *Server) follow(project string, process *child.Process) (*followed, error) {
	k := &followed{project: project, gone: make(chan struct{})}
	s.keepers.mu.Lock()
	if s.keepers.all == nil {
		s.keepers.all = map[string]*followed{}
	}
	s.keepers.all[project] = k
	s.keepers.mu.Unlock()

	greeted := make(chan struct{})
	go func() {
		if conn, pid, err := keeperapi.Dial(s.background, project); err == nil {
			s.takeEvents(k, conn, keeperapi.Outdated(pid), sync.OnceFunc(func() { close(greeted) }))
		}
		if s.background.Err() == nil {
			s.clearUp(k)
		}
		if process != nil {
			process.Release()
		}
	}()
	select {
	case <-greeted:
		return k, nil
	case <-k.gone:
		return nil, control.ErrHungUp
	case <-time.After(keeperapi.Patience):
		return nil, keeperapi.Silent(project)
	}
}

func (s *Server) takeEvents(k *followed, conn *wire.Conn, outdated bool, greeted func()) {
	client := control.Client{Connect: func(context.Context) (*wire.Conn, error) { return conn, nil }}
	doors := 0
	err := keeperapi.Follow.EachWithFiles(s.background, client, outdated, func(e keeperapi.Event, files []*os.File) error {
		defer wire.CloseAll(files)
		switch {
		case e.Hello != nil && e.Hello.Protocol != keeperapi.Protocol:
			return fmt.Errorf("it speaks version %d of the protocol", e.Hello.Protocol)
		case e.Hello != nil:
			k.uid.Store(e.Hello.UID)
			doors = e.Hello.Doors
		case e.Entry != nil:
			s.watchers.publish(*e.Entry)
		case e.Questions != nil:
			s.asked(k.project, *e.Questions)
		default:
			if doors--; e.Door != nil {
				s.resumeDoor(k, *e.Door, files[0])
			}
		}
		if doors == 0 {
			greeted()
		}
		return nil
	})
	if !keeperapi.Gone(err) && s.background.Err() == nil {
		slog.Error("ending a keeper that cannot be followed", "project", k.project, "error", err)
	}
}

// clearUp makes sure that a keeper is gone, and removes what it has left.
func (s *Server) clearUp(k *followed) {
	for err := keeper.Quit(s.background, k.project); err != nil; err = keeper.Quit(s.background, k.project) {
		if s.background.Err() != nil {
			return
		}
		slog.Error("cannot end a keeper", "project", k.project, "error", err)
		time.Sleep(time.Second)
	}
	keeper.Bury(k.project, s.Cgroups, s.logTo)
	s.asked(k.project, nil)
	time.AfterFunc(farewell, func() { s.shutDoors(func(d *door) bool { return d.keeper == k }) })
	s.keepers.mu.Lock()
	defer s.keepers.mu.Unlock()
	delete(s.keepers.all, k.project)
	close(k.gone)
}

func (s *Server) quitKeepers() {
	if spare := s.keepers.takeSpare(); spare != nil {
		spare.Kill()
	}
	var quitting sync.WaitGroup
	for _, k := range s.keepers.list() {
		quitting.Go(func() {
			if err := keeper.Quit(s.background, k.project); err != nil {
				slog.Error("cannot end a keeper", "project", k.project, "error", err)
				return
			}
			<-k.gone
		})
	}
	quitting.Wait()
}
