package keeper_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/job"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/model/record"
	"agentuser/internal/root/keeper"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/wire"
	"agentuser/tests/fakelaunch"
	"agentuser/tests/workstation"
)

func TestMain(m *testing.M) { fakelaunch.Main(m) }

const (
	alice = workstation.AliceUID
	bob   = workstation.BobUID

	// never is an idle time that no test reaches.
	never = time.Hour
	// stuck is how long a test waits for what must happen, before it fails.
	stuck = 20 * time.Second
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// kept is a keeper that runs in the test's process. The test plays its monitor.
type kept struct {
	*fakelaunch.Launcher
	t       *testing.T
	ctx     context.Context // of the requests
	project *record.Project
	// plan and noPlan go with each request.
	plan   job.Plan
	noPlan error

	cancel   func()
	returned chan struct{} // closed when Run has
}

// projects counts those made. Each needs a name of its own, as a keeper listens until its process ends.
var projects atomic.Uint32

func keep(t *testing.T, idle time.Duration, launcher *fakelaunch.Launcher) *kept {
	t.Helper()
	fakelaunch.WatchDisk(t)
	uid := 70000 + projects.Add(1)
	p := &record.Project{Name: fmt.Sprint("p", uid), UID: uid, GID: uid, Owner: "alice", OwnerUID: alice, Dir: "/home/alice/project"}
	requests, giveUp := context.WithTimeout(context.Background(), stuck)
	life, cancel := context.WithCancel(context.Background())
	k := &kept{Launcher: launcher, t: t, ctx: requests, project: p, cancel: cancel, returned: make(chan struct{})}

	monitor, far, err := wire.Pair()
	must(t, err)
	defer monitor.Close()
	parent, err := wire.FromFile(far)
	must(t, err)
	go func() {
		defer close(k.returned)
		if err := keeper.Run(life, parent, keeper.Machine{As: fakelaunch.Identities()}, keeper.Options{IdleTime: idle, Launcher: launcher}); err != nil {
			t.Errorf("Run: %v", err)
		}
	}()
	t.Cleanup(func() {
		cancel()
		giveUp()
		<-k.returned
	})
	must(t, monitor.Send(keeper.Assignment{Project: p}))
	var failure *hint.Failure
	must(t, monitor.Receive(&failure))
	must(t, failure.Err())
	return k
}

// client hands each of its requests to the keeper, as a monitor does once it has authorized it.
func (k *kept) client(person uint32, d *keeperapi.Door) control.Client {
	h := keeperapi.Handover{
		Person: person, Human: map[uint32]string{alice: "alice", bob: "bob"}[person], Door: d,
		Project: k.project, Plan: k.plan, NoPlan: hint.Pack(k.noPlan),
	}
	return control.Client{Connect: func(context.Context) (*wire.Conn, error) {
		near, far, err := wire.Pair()
		if err != nil {
			return nil, err
		}
		conn, err := wire.FromFile(far)
		if err != nil {
			return nil, err
		}
		go func(h keeperapi.Handover) {
			defer conn.Close()
			if conn.Receive(&h.Request) == nil { // a failure reaches the client as a hangup
				_ = keeperapi.Serve.Each(k.ctx, keeperapi.Client(k.project.Name, conn), h, func(control.None) error { return conn.Close() })
			}
		}(h)
		return near, nil
	}}
}

func (k *kept) tryStart(person uint32, line string) (*api.Session, error) {
	return api.Start(k.ctx, k.client(person, nil), control.Launch{Line: []byte(line)})
}

func (k *kept) start(person uint32, line string) *api.Session {
	k.t.Helper()
	session, err := k.tryStart(person, line)
	must(k.t, err)
	return session
}

// hold gives the keeper a door, and returns the gateway's end of it.
func (k *kept) hold(d keeperapi.Door) *wire.Conn {
	k.t.Helper()
	gateway, far, err := wire.Pair()
	must(k.t, err)
	defer far.Close()
	k.t.Cleanup(func() { _ = gateway.Close() })
	_, err = keeperapi.Hold.Call(k.ctx, keeperapi.Client(k.project.Name, far), d)
	must(k.t, err)
	return gateway
}

// stop returns the sorted ids of the sessions that it has ended.
func (k *kept) stop(s keeperapi.Stopping) []string {
	k.t.Helper()
	ids, err := keeperapi.Stop.Call(k.ctx, keeperapi.Client(k.project.Name), s)
	must(k.t, err)
	return sorted(ids...)
}

// people returns who, the keeper says, is in the project.
func (k *kept) people() []uint32 {
	k.t.Helper()
	status, err := keeperapi.Look.Call(k.ctx, keeperapi.Client(k.project.Name), control.None{})
	must(k.t, err)
	return status.People
}

// retire cuts the keeper's idle time to nothing, as the monitor of a newer release does.
func (k *kept) retire() {
	k.t.Helper()
	greeted := errors.New("greeted")
	if err := keeperapi.Follow.Each(k.ctx, keeperapi.Client(k.project.Name), true, func(keeperapi.Event) error { return greeted }); !errors.Is(err, greeted) {
		k.t.Fatal(err)
	}
}

func (k *kept) await(what string, done <-chan struct{}) {
	k.t.Helper()
	select {
	case <-done:
	case <-k.ctx.Done():
		k.t.Fatalf("still waiting for %s", what)
	}
}

// end ends the keeper, after which no more calls can reach a view.
func (k *kept) end() {
	k.t.Helper()
	k.cancel()
	k.await("the keeper's end", k.returned)
}

func (k *kept) checkListed(want ...string) {
	k.t.Helper()
	var ids []string
	for _, s := range store.Running.List(k.project.Name) {
		ids = append(ids, s.ID)
	}
	if !slices.Equal(sorted(ids...), sorted(want...)) {
		k.t.Errorf("listed: %v, want %v", ids, want)
	}
}

// checkCalls checks that there are n views, and that each has had these calls.
func (k *kept) checkCalls(n int, want ...string) {
	k.t.Helper()
	if len(k.Views()) != n {
		k.t.Errorf("%d views, want %d", len(k.Views()), n)
	}
	for i, v := range k.Views() {
		if !slices.Equal(v.Calls(), want) {
			k.t.Errorf("view %d had the calls %v, want %v", i, v.Calls(), want)
		}
	}
}

func sorted(ids ...string) []string { return slices.Sorted(slices.Values(ids)) }
