package keeper_test

import (
	"slices"
	"testing"
	"time"

	"agentuser/internal/model/api"
	"agentuser/internal/model/keeperapi"
	"agentuser/tests/fakelaunch"
)

func TestAKeeperThatNobodyUsesEnds(t *testing.T) {
	k := keep(t, time.Millisecond, &fakelaunch.Launcher{})
	k.await("the keeper's end", k.returned)
}

// checkInUse makes requests of a keeper that has no idle time left. One that
// took itself for idle after any of them would not answer the next.
func (k *kept) checkInUse(by uint32) {
	k.t.Helper()
	for range 20 {
		if people := k.people(); !slices.Equal(people, []uint32{by}) {
			k.t.Fatalf("in the project: %v", people)
		}
	}
}

func TestAKeeperStaysWhileItHasASession(t *testing.T) {
	k := keep(t, never, &fakelaunch.Launcher{})
	k.plan.Linger = true
	session := k.start(alice, "")
	k.retire()
	k.checkInUse(alice)
	fakelaunch.Exit(session, 0)
	k.checkEnd(session, 0, "")
	k.checkInUse(alice) // by what lingers, which has no client
	k.Views()[0].Kill()
	k.await("the keeper's end", k.returned)
}

func TestAKeeperStaysWhileItHoldsADoor(t *testing.T) {
	k := keep(t, never, &fakelaunch.Launcher{})
	gateway := k.hold(keeperapi.Door{ID: "b", Person: bob})
	k.retire()
	k.checkInUse(bob)
	must(t, gateway.Close())
	k.await("the keeper's end", k.returned)
}

func TestEndingItsContextEndsEverything(t *testing.T) {
	k := keep(t, never, &fakelaunch.Launcher{})
	sessions := []*api.Session{k.start(alice, ""), k.start(bob, "")}
	gateway := k.hold(keeperapi.Door{ID: "b", Person: bob})
	k.end()
	k.checkListed()
	k.checkCalls(2, "Run", "Wait", "Finish", "Close")
	for _, session := range sessions {
		k.checkEnd(session, terminated, "the service was stopped")
	}
	if err := gateway.Send(nil); err == nil {
		t.Error("the door is open")
	}
}
