package monitor

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"agentuser/internal/admin/writes"
	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/model/monitorapi"
	"agentuser/internal/model/record"
	"agentuser/internal/root/keeper"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/layout"
	"agentuser/tests/fakelaunch"
)

// stuck is how long a test waits for a session, before it fails.
const stuck = 20 * time.Second

// running is a monitor whose keepers are real processes with a fake launcher.
type running struct {
	*Server
	t *testing.T
	// leave ends the monitor as a restart does, which leaves its keepers running.
	leave func()
}

// keepersFolder gives the test an empty one, and ends the keepers that are in it afterwards.
func keepersFolder(t *testing.T) {
	fakelaunch.WatchDisk(t)
	t.Cleanup(func() {
		for _, project := range keeperapi.Projects() {
			must(t, keeper.Quit(context.Background(), project))
		}
		must(t, os.RemoveAll(layout.KeepersDir))
	})
}

func startMonitor(t *testing.T) running {
	ctx, cancel := context.WithCancel(t.Context())
	s := testServer(ctx, t)
	s.background = ctx
	leave := func() {
		cancel()
		if spare := s.keepers.takeSpare(); spare != nil {
			spare.Kill()
		}
	}
	t.Cleanup(leave)
	s.findKeepers()
	return running{s, t, leave}
}

func (m running) start(p *record.Project, uid uint32) *api.Session {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), stuck)
	m.t.Cleanup(cancel)
	session, err := api.Start(ctx, clientOf(m.Server, uid, bySocket, nil), control.Launch{Project: p.Name})
	must(m.t, err)
	return session
}

// awaitKeeper returns when the monitor has cleared up after the project's keeper, if that is gone.
func (m running) awaitKeeper(p *record.Project) {
	m.t.Helper()
	_, err := monitorapi.Await.Call(m.t.Context(), clientOf(m.Server, rootUID, bySocket, nil), p.Name)
	must(m.t, err)
}

func keeperPID(t *testing.T, p *record.Project) int {
	t.Helper()
	conn, pid, err := keeperapi.Dial(t.Context(), p.Name)
	must(t, err)
	must(t, conn.Close())
	return pid
}

// killKeeper returns when the keeper's process is gone.
func killKeeper(t *testing.T, p *record.Project) (pid int) {
	t.Helper()
	conn, pid, err := keeperapi.Dial(t.Context(), p.Name)
	must(t, err)
	defer conn.Close()
	process, err := unix.PidfdOpen(pid, 0)
	must(t, err)
	defer unix.Close(process)
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(process), Events: unix.POLLIN}}, -1); !errors.Is(err, unix.EINTR) {
			must(t, err)
			return pid
		}
	}
}

func listed(p *record.Project) (ids []string) {
	for _, s := range store.Running.List(p.Name) {
		ids = append(ids, s.ID)
	}
	return ids
}

// checkKilled checks that the sessions' ends, and no others, are logged as their keeper's doing.
func checkKilled(t *testing.T, p *record.Project, sessions ...*api.Session) {
	t.Helper()
	ends := fakelaunch.Logged(t, p, "end")
	if len(ends) != len(sessions) {
		t.Fatalf("%d sessions, and the ends %+v", len(sessions), ends)
	}
	for i, e := range ends {
		if e.Session != sessions[i].ID || *e.Status != 137 || !strings.Contains(e.Reason, "keeper ended") {
			t.Errorf("the end of %s: %+v", sessions[i].ID, e)
		}
	}
	if ids := listed(p); len(ids) > 0 {
		t.Errorf("still listed: %v", ids)
	}
}

func TestAProjectGetsOneKeeperAtItsFirstRequest(t *testing.T) {
	keepersFolder(t)
	web, shop := sharedProject(t, "web"), sharedProject(t, "shop")
	m := startMonitor(t)
	if _, err := api.Start(t.Context(), clientOf(m.Server, strangerUID, bySocket, nil), control.Launch{Project: "web"}); err == nil {
		t.Fatal("a stranger got a session")
	}
	if projects := keeperapi.Projects(); len(projects) > 0 {
		t.Fatalf("keepers before any request was let through: %v", projects)
	}

	first := m.start(web, ownerUID)
	pid := keeperPID(t, web)
	fakelaunch.Exit(first, 3)
	if end, err := first.Wait(); err != nil || end.Status != 3 {
		t.Errorf("got %+v, %v", end, err)
	}
	fakelaunch.CheckAlive(t, m.start(web, memberUID))
	if next := keeperPID(t, web); next != pid {
		t.Errorf("the keeper was %d, and is %d", pid, next)
	}
	if starts := fakelaunch.Logged(t, web, "start"); len(starts) != 2 || starts[0].Human != "alice" || starts[1].Human != "bob" {
		t.Errorf("logged: %+v", starts)
	}
	m.start(shop, ownerUID)
	if keeperPID(t, shop) == pid {
		t.Error("two projects have one keeper")
	}
}

func TestFirstRequestsAtOnceShareAKeeper(t *testing.T) {
	keepersFolder(t)
	web := sharedProject(t, "web")
	m := startMonitor(t)
	const sessions = 8
	var starting sync.WaitGroup
	for range sessions {
		starting.Go(func() {
			if session, err := api.Start(t.Context(), clientOf(m.Server, ownerUID, bySocket, nil), control.Launch{Project: "web"}); err != nil {
				t.Error(err)
			} else {
				t.Cleanup(func() { _ = session.Close() })
			}
		})
	}
	starting.Wait()
	if ids, err := keeperapi.Ask(t.Context(), web.Name, keeperapi.Stop, keeperapi.Stopping{}); len(ids) != sessions {
		t.Errorf("the keeper had %v, %v", ids, err)
	}
}

func TestAKilledKeeperIsClearedUpAfterAndReplaced(t *testing.T) {
	keepersFolder(t)
	web, shop := sharedProject(t, "web"), sharedProject(t, "shop")
	m := startMonitor(t)
	first, second, bystander := m.start(web, ownerUID), m.start(web, memberUID), m.start(shop, ownerUID)

	pid := killKeeper(t, web)
	if end, err := first.Wait(); !errors.Is(err, control.ErrHungUp) {
		t.Errorf("the client got %+v, %v", end, err)
	}
	m.awaitKeeper(web)
	checkKilled(t, web, first, second)
	if projects := keeperapi.Projects(); !slices.Equal(projects, []string{"shop"}) {
		t.Errorf("keepers' folders: %v", projects)
	}
	fakelaunch.CheckAlive(t, bystander)

	fakelaunch.CheckAlive(t, m.start(web, ownerUID))
	if keeperPID(t, web) == pid {
		t.Error("the keeper is the same")
	}
}

func TestTheNextMonitorFindsTheKeeperAndExpelsAFormerMember(t *testing.T) {
	keepersFolder(t)
	web := sharedProject(t, "web")
	first := startMonitor(t)
	owners, members := first.start(web, ownerUID), first.start(web, memberUID)
	pid := keeperPID(t, web)
	first.leave()
	web.Users = nil
	must(t, writes.Save(web))
	fakelaunch.CheckAlive(t, members)

	second := startMonitor(t)
	end, err := members.Wait()
	if err != nil || !strings.Contains(strings.Join(end.Notices, "\n"), "no longer shared with you") {
		t.Errorf("the former member got %+v, %v", end, err)
	}
	fakelaunch.CheckAlive(t, owners)
	later := second.start(web, ownerUID)
	if next := keeperPID(t, web); next != pid {
		t.Errorf("the keeper was %d, and is %d", pid, next)
	}
	if ids := listed(web); !slices.Equal(ids, []string{owners.ID, later.ID}) {
		t.Errorf("listed: %v, want %s and %s", ids, owners.ID, later.ID)
	}

	second.quitKeepers()
	if end, err := owners.Wait(); err != nil || !strings.Contains(strings.Join(end.Notices, "\n"), "service was stopped") {
		t.Errorf("when the second monitor stops: %+v, %v", end, err)
	}
}

func TestTheNextMonitorClearsUpAfterAKeeperThatDiedMeanwhile(t *testing.T) {
	keepersFolder(t)
	web := sharedProject(t, "web")
	first := startMonitor(t)
	session := first.start(web, ownerUID)
	first.leave()
	killKeeper(t, web)
	if ids := listed(web); len(ids) != 1 {
		t.Fatalf("listed with no monitor: %v", ids)
	}

	startMonitor(t)
	checkKilled(t, web, session)
	if projects := keeperapi.Projects(); len(projects) > 0 {
		t.Errorf("keepers' folders: %v", projects)
	}
}

func TestANamesakeDoesNotInheritAKeeper(t *testing.T) {
	keepersFolder(t)
	earlier := sharedProject(t, "web")
	m := startMonitor(t)
	old := m.start(earlier, ownerUID)
	pid := keeperPID(t, earlier)

	web := sharedProject(t, "web")
	session := m.start(web, ownerUID)
	if keeperPID(t, web) == pid {
		t.Fatal("the keeper is the same")
	}
	if ends := fakelaunch.Logged(t, earlier, "end"); len(ends) != 1 || ends[0].Session != old.ID {
		t.Errorf("the earlier project's ends: %+v", ends)
	}
	if starts := fakelaunch.Logged(t, web, "start"); len(starts) != 1 || starts[0].Session != session.ID {
		t.Errorf("the later project's starts: %+v", starts)
	}
}
