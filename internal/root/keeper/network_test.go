package keeper

import (
	"fmt"
	"testing"

	"agentuser/internal/model/record"
	"agentuser/internal/root/draft"
)

func TestTheNumberOfNetworksIsBounded(t *testing.T) {
	k := &keeper{Assignment: Assignment{Project: &record.Project{Name: "web"}}}
	add := func(name string) *member {
		t.Helper()
		m, err := k.networks.add(k, name, "alice", "")
		if err != nil {
			t.Fatalf("the network of %q: %v", name, err)
		}
		return m
	}
	full := func() bool {
		_, err := k.networks.add(k, "extra", "alice", "")
		return err != nil
	}
	own, first := add(""), add("d0")
	for i := 1; i < draft.MaxDrafts; i++ {
		add(fmt.Sprint("d", i))
	}
	if !full() {
		t.Fatal("no limit")
	}
	second := add("d0")
	if second.network != first.network || own.network == first.network {
		t.Error("a network must be shared within one draft, and only there")
	}
	if first.leave(); !full() {
		t.Fatal("a network that is still in use has made room")
	}
	second.leave()
	own.leave()
	add("extra")
	add("another")
	add("") // drafts cannot crowd out the project itself
}
