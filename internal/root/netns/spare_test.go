package netns

import (
	"testing"
	"time"
)

func TestASpareIsHandedOutOnlyOnce(t *testing.T) {
	var spare Spare
	defer spare.Close()
	ready := func() *Namespace {
		spare.mu.Lock()
		defer spare.mu.Unlock()
		return spare.ready
	}
	var prepared *Namespace
	for round := range 3 {
		n, err := spare.Take()
		if err != nil || round > 0 && n != prepared {
			t.Fatalf("round %d took %p, not the spare %p: %v", round, n, prepared, err)
		}
		defer n.Close()
		for deadline := time.Now().Add(time.Minute); ready() == nil && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		if prepared = ready(); prepared == nil || prepared == n {
			t.Fatalf("round %d left the spare %p", round, prepared)
		}
	}
}
