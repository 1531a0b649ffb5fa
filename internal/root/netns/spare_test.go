package netns

import (
	"testing"

	"agentuser/internal/sys/child"
)

func TestASpareIsHandedOutOnlyOnce(t *testing.T) {
	spare := Spare{As: child.Root()}
	taken := map[*Namespace]bool{}
	for round := range 4 {
		var prepared *Namespace
		if round%2 == 0 {
			prepared = spare.Fill()
		}
		n, err := spare.Take()
		if err != nil || taken[n] || round%2 == 0 && n != prepared {
			t.Fatalf("round %d took %p, with the spare %p: %v", round, n, prepared, err)
		}
		defer n.Close()
		taken[n] = true
	}
}
