package keeper_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keeperapi"
	"agentuser/internal/root/launch"
	"agentuser/internal/root/store"
	"agentuser/tests/fakelaunch"
)

// The statuses of a command that a signal has ended.
const (
	hungUp     = 128 + int(syscall.SIGHUP)
	killed     = 128 + int(syscall.SIGKILL)
	terminated = 128 + int(syscall.SIGTERM)
)

// checkEnd checks how a session has ended, for its client and in the log.
func (k *kept) checkEnd(session *api.Session, status int, why string) {
	k.t.Helper()
	end, err := session.Wait()
	if err != nil || end.Status != status || !strings.Contains(strings.Join(end.Notices, "\n"), why) {
		k.t.Errorf("the client got %+v, %v; want status %d and %q", end, err, status, why)
	}
	k.checkLoggedEnd(session.ID, status, why)
}

func (k *kept) checkLoggedEnd(id string, status int, why string) {
	k.t.Helper()
	ends := slices.DeleteFunc(fakelaunch.Logged(k.t, k.project, "end"), func(e journal.Entry) bool { return e.Session != id })
	if len(ends) != 1 || *ends[0].Status != status || ends[0].Reason != why {
		k.t.Errorf("logged %+v, want one end with status %d and %q", ends, status, why)
	}
}

// checkRefused checks that the keeper's only start has failed, and has left nothing.
func (k *kept) checkRefused(err error, why string) {
	k.t.Helper()
	if err == nil || !strings.Contains(err.Error(), why) {
		k.t.Errorf("the client got %v, want %q", err, why)
	}
	starts := fakelaunch.Logged(k.t, k.project, "start")
	if len(starts) != 1 || starts[0].Verdict != journal.Refused || starts[0].Human != "bob" || !strings.Contains(starts[0].Reason, why) {
		k.t.Errorf("logged %+v, want bob's refusal for %q", starts, why)
	}
	if ends := fakelaunch.Logged(k.t, k.project, "end"); len(ends) > 0 {
		k.t.Errorf("the end of what never started is logged: %+v", ends)
	}
	k.checkListed()
	if people := k.people(); len(people) > 0 {
		k.t.Errorf("still in the project: %v", people)
	}
}

func TestASessionIsListedLoggedAndReportsItsStatus(t *testing.T) {
	k := keep(t, never, &fakelaunch.Launcher{})
	k.plan.Hide, k.plan.Warnings = []string{".env"}, []string{"a rule is ignored"}
	session, err := api.Start(k.ctx, k.client(bob, nil), control.Launch{Argv: control.Words("make", "all"), Dir: "src", Draft: "try"})
	must(t, err)
	fakelaunch.CheckAlive(t, session)
	if !slices.Equal(session.Notices, []string{"agentuser: a rule is ignored"}) {
		t.Errorf("notices: %q", session.Notices)
	}
	view := k.Views()[0]
	if spec, dir := view.Spec, view.Command().Dir; spec.Draft != "try" || !slices.Equal(spec.Plan.Hide, k.plan.Hide) || dir != "/home/alice/project/src" {
		t.Errorf("built %+v, and ran in %s", spec, dir)
	}
	if s, _ := store.Running.Find(session.ID); s.State != control.Running || s.Person != bob || s.ProjectUID != k.project.UID {
		t.Errorf("listed as %+v", s)
	}

	fakelaunch.Exit(session, 42)
	k.checkEnd(session, 42, "")
	if !slices.Contains(view.Calls(), "Finish") {
		t.Error("the client heard of the end before the files were finished with")
	}
	k.checkListed()
	for _, action := range []string{"start", "end"} {
		got := fakelaunch.Logged(t, k.project, action)
		if len(got) != 1 || got[0].Session != session.ID || got[0].Human != "bob" || got[0].Command != "make all" || got[0].Draft != "try" || got[0].Verdict != "" {
			t.Errorf("%s: %+v", action, got)
		}
	}
	k.end()
	k.checkCalls(1, "Run", "Wait", "Finish", "Close")
}

func TestAFailedBuildIsLoggedAndLeavesNothing(t *testing.T) {
	k := keep(t, never, &fakelaunch.Launcher{Building: func(context.Context, launch.Spec) error { return errors.New("no mounts") }})
	_, err := k.tryStart(bob, "")
	k.checkRefused(err, "no mounts")
	k.retire()
	k.await("the idle keeper's end", k.returned)
}

func TestAViewWhoseCommandCannotRunIsFinishedAndClosed(t *testing.T) {
	k := keep(t, never, &fakelaunch.Launcher{})
	_, err := k.tryStart(bob, fakelaunch.Missing)
	k.checkRefused(err, fakelaunch.ErrMissing.Error())
	k.end()
	k.checkCalls(1, "Run", "Finish", "Close")
}

func TestNothingIsBuiltWithoutAPlan(t *testing.T) {
	k := keep(t, never, &fakelaunch.Launcher{})
	k.noPlan = errors.New("the policy is invalid")
	_, err := k.tryStart(bob, "")
	k.checkRefused(err, "the policy is invalid")
	k.checkCalls(0)
}

func TestNothingIsBuiltForABadLaunch(t *testing.T) {
	k := keep(t, never, &fakelaunch.Launcher{})
	for _, l := range []control.Launch{{Dir: "../other"}, {Dir: "/etc"}, {Draft: "../other"}, {Discard: true}, {Detachable: true}} {
		if _, err := api.Start(k.ctx, k.client(bob, nil), l); err == nil {
			t.Errorf("%+v was started", l)
		}
	}
	k.checkCalls(0)
}

func TestADoorChoosesTheDraft(t *testing.T) {
	k := keep(t, never, &fakelaunch.Launcher{})
	_, err := api.Start(k.ctx, k.client(bob, &keeperapi.Door{Draft: "tied"}), control.Launch{Draft: "other"})
	must(t, err)
	if draft := k.Views()[0].Spec.Draft; draft != "tied" {
		t.Errorf("built the draft %q", draft)
	}
}

func TestAClientsSignalReachesTheCommand(t *testing.T) {
	k := keep(t, never, &fakelaunch.Launcher{})
	session := k.start(alice, "")
	must(t, session.Signal(syscall.SIGINT))
	k.checkEnd(session, 128+int(syscall.SIGINT), "")
}

func TestAClientThatHangsUpEndsItsSession(t *testing.T) {
	k := keep(t, never, &fakelaunch.Launcher{})
	polite, stubborn, other := k.start(alice, ""), k.start(alice, fakelaunch.Stubborn), k.start(alice, "")
	must(t, errors.Join(polite.Close(), stubborn.Close()))
	k.await("the end of the first command", k.Views()[0].Closed)
	k.await("the end of the command that ignores SIGHUP", k.Views()[1].Closed)
	k.checkLoggedEnd(polite.ID, hungUp, "")
	k.checkLoggedEnd(stubborn.ID, killed, "")
	k.checkListed(other.ID)
	fakelaunch.CheckAlive(t, other)
}

func TestWhatLingersStaysListedUntilItIsStopped(t *testing.T) {
	k := keep(t, never, &fakelaunch.Launcher{})
	k.plan.Linger = true
	session := k.start(alice, "")
	fakelaunch.Exit(session, 5)
	k.checkEnd(session, 5, "")
	if s, _ := store.Running.Find(session.ID); s.State != control.Lingering {
		t.Errorf("listed as %+v", s)
	}
	k.checkCalls(1, "Run", "Wait")

	if ids := k.stop(keeperapi.Stopping{Session: session.ID}); !slices.Equal(ids, []string{session.ID}) {
		t.Errorf("stopped %v", ids)
	}
	k.checkListed()
	k.checkLoggedEnd(session.ID, 5, "")
	k.checkCalls(1, "Run", "Wait", "WaitEmpty", "Finish", "Close")
}

func TestStopEndsASessionThenAPersonsThenAll(t *testing.T) {
	k := keep(t, never, &fakelaunch.Launcher{})
	alices := []*api.Session{k.start(alice, ""), k.start(alice, ""), k.start(alice, fakelaunch.Stubborn)}
	bobs := []*api.Session{k.start(bob, ""), k.start(bob, "")}
	check := func(s keeperapi.Stopping, want ...string) {
		t.Helper()
		if ids := k.stop(s); !slices.Equal(ids, sorted(want...)) {
			t.Fatalf("%+v stopped %v, want %v", s, ids, want)
		}
	}
	check(keeperapi.Stopping{Session: "0000000000"})
	check(keeperapi.Stopping{Session: alices[0].ID, Why: "one", Human: "bob"}, alices[0].ID)
	k.checkListed(alices[1].ID, alices[2].ID, bobs[0].ID, bobs[1].ID)
	k.checkEnd(alices[0], terminated, "one")

	check(keeperapi.Stopping{People: []uint32{bob}, Why: "his"}, bobs[0].ID, bobs[1].ID)
	k.checkListed(alices[1].ID, alices[2].ID)
	k.checkEnd(bobs[0], terminated, "his")
	k.checkEnd(bobs[1], terminated, "his")
	fakelaunch.CheckAlive(t, alices[1])

	check(keeperapi.Stopping{Why: "all"}, alices[1].ID, alices[2].ID)
	k.checkListed()
	k.checkEnd(alices[1], terminated, "all")
	k.checkEnd(alices[2], killed, "all")
	if stops := fakelaunch.Logged(t, k.project, "stop"); len(stops) != 1 || stops[0].Human != "bob" || stops[0].Session != alices[0].ID {
		t.Errorf("logged %+v, want only the stop that names a person", stops)
	}
	k.await("the keeper's end", k.returned)
	k.checkCalls(5, "Run", "Wait", "Finish", "Close")
}

func TestStoppingAPersonShutsOnlyTheirDoors(t *testing.T) {
	k := keep(t, never, &fakelaunch.Launcher{})
	alices, bobs := k.hold(keeperapi.Door{ID: "a", Person: alice}), k.hold(keeperapi.Door{ID: "b", Person: bob})
	if people := k.people(); !slices.Equal(people, []uint32{alice, bob}) {
		t.Errorf("in the project: %v", people)
	}
	k.stop(keeperapi.Stopping{People: []uint32{bob}})
	if err := bobs.Send(nil); err == nil {
		t.Error("bob's door is open")
	}
	if err := alices.Send(nil); err != nil {
		t.Errorf("alice's door: %v", err)
	}
}

func TestStopDuringBuildKeepsTheCommandFromRunning(t *testing.T) {
	for name, c := range map[string]struct {
		result func(context.Context) error
		views  int
	}{
		"Build gives up":              {context.Cause, 0},
		"Build succeeds all the same": {func(context.Context) error { return nil }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			building := make(chan struct{})
			k := keep(t, never, &fakelaunch.Launcher{Building: func(ctx context.Context, _ launch.Spec) error {
				close(building)
				<-ctx.Done()
				return c.result(ctx)
			}})
			refusal := make(chan error, 1)
			go func() {
				_, err := k.tryStart(bob, "")
				refusal <- err
			}()
			k.await("Build", building)
			if people := k.people(); !slices.Equal(people, []uint32{bob}) {
				t.Errorf("in the project during Build: %v", people)
			}
			k.stop(keeperapi.Stopping{People: []uint32{bob}, Why: "no longer shared"})
			k.checkCalls(c.views, "Finish", "Close")
			k.checkRefused(<-refusal, "no longer shared")
		})
	}
}

func TestManyStartsAndStopsAtOnce(t *testing.T) {
	k := keep(t, never, &fakelaunch.Launcher{})
	const clients, rounds = 8, 12
	var working sync.WaitGroup
	stop := func(s keeperapi.Stopping) {
		if _, err := keeperapi.Stop.Call(k.ctx, keeperapi.Client(k.project.Name), s); err != nil {
			t.Error(err)
		}
	}
	for client := range clients {
		person := []uint32{alice, bob}[client%2]
		working.Go(func() {
			for round := range rounds {
				session, err := k.tryStart(person, "")
				if err != nil {
					if person == alice || !strings.Contains(err.Error(), "expelled") {
						t.Errorf("a start of %d: %v", person, err)
					}
					continue
				}
				want := terminated
				switch (client + round) % 4 {
				case 0:
					_ = session.Close()
					continue
				case 1:
					stop(keeperapi.Stopping{Session: session.ID})
				case 2:
					stop(keeperapi.Stopping{People: []uint32{bob}, Why: "expelled"})
					fallthrough
				default:
					want = round
					fakelaunch.Exit(session, want)
				}
				if end, err := session.Wait(); err != nil || person == alice && end.Status != want {
					t.Errorf("a session of %d ended with %+v, %v; want status %d", person, end, err, want)
				}
				_ = session.Close()
			}
		})
	}
	working.Wait()
	k.retire()
	k.await("the idle keeper's end", k.returned)

	k.checkListed()
	var started, ended []string
	starts := 0
	for _, e := range fakelaunch.Logged(t, k.project, "start") {
		if starts += max(e.Count, 1); e.Verdict != journal.Refused {
			started = append(started, e.Session)
		}
	}
	for _, e := range fakelaunch.Logged(t, k.project, "end") {
		ended = append(ended, e.Session)
	}
	if starts != clients*rounds || !slices.Equal(sorted(started...), sorted(ended...)) {
		t.Errorf("of %d starts %d are logged, with %d sessions and %d ends", clients*rounds, starts, len(started), len(ended))
	}
	for _, v := range k.Views() {
		if calls := strings.Join(v.Calls(), " "); calls != "Run Wait Finish Close" && calls != "Finish Close" {
			t.Errorf("a view had the calls %s", calls)
		}
	}
}
