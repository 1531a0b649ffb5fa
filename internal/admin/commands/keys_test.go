package commands

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"agentuser/internal/model/control"
	"agentuser/internal/model/keys"
	"agentuser/internal/sys/layout"
	"agentuser/tests/workstation"
)

var (
	root  = keys.Holder{UID: 0, Name: "root"}
	alice = keys.Holder{UID: 1000, Name: "alice"}
	bob   = keys.Holder{UID: 1001, Name: "bob"}
)

func key(n int) keys.Key {
	digest := sha256.Sum256(fmt.Append(nil, n))
	return keys.Key{Fingerprint: "SHA256:" + base64.RawStdEncoding.EncodeToString(digest[:]), Type: "ssh-ed25519", Comment: "a\x1b[2J"}
}

func TestMain(m *testing.M) { workstation.Main(m) }

// as is a request of holder's on a machine where no monitor runs.
func as(t *testing.T, holder keys.Holder) *command {
	c := &command{ctx: t.Context(), lasting: t.Context()}
	c.Caller.UID, c.Caller.Name = holder.UID, holder.Name
	return c
}

func noKeys(t *testing.T) {
	t.Helper()
	if err := errors.Join(os.RemoveAll(layout.KeysDir), os.MkdirAll(layout.KeysDir, 0o700), os.MkdirAll(layout.LogDir, 0o700)); err != nil {
		t.Fatal(err)
	}
}

func add(t *testing.T, holder keys.Holder, list ...keys.Key) []keys.Entry {
	t.Helper()
	added, err := as(t, holder).addKeys(list)
	if !errors.Is(err, control.ErrStopped) {
		t.Fatalf("want the keys saved, and no monitor to tell: %v", err)
	}
	return added.Entries
}

func list(t *testing.T, holder keys.Holder) []keys.Entry {
	t.Helper()
	listed, err := as(t, holder).listKeys(control.None{})
	if err != nil {
		t.Fatal(err)
	}
	return listed.Entries
}

func TestKeysLastAndAddingTwiceChangesNothing(t *testing.T) {
	noKeys(t)
	add(t, alice, key(1))
	if added := add(t, alice, key(1), key(2), key(2)); len(added) != 1 || added[0].Comment != `a\x1b[2J` {
		t.Errorf("added %v", added)
	}
	if got := list(t, alice); len(got) != 2 || got[1].Fingerprint != key(2).Fingerprint || got[1].Holder != alice {
		t.Errorf("stored %v", got)
	}
}

func TestPeopleSeeAndRemoveOnlyTheirOwnKeys(t *testing.T) {
	noKeys(t)
	add(t, alice, key(1), key(2))
	for _, other := range []keys.Holder{bob, {UID: alice.UID, Name: "heir-to-the-uid"}} {
		if _, err := as(t, other).removeKey(key(1).Fingerprint); err == nil || len(list(t, other)) != 0 {
			t.Errorf("%s reaches alice's key", other.Name)
		}
	}
	for n, caller := range []keys.Holder{alice, root} {
		if removed, err := as(t, caller).removeKey(key(n + 1).Fingerprint); err != nil || removed.Entries[0].Holder != alice {
			t.Errorf("%s removed %v, %v", caller.Name, removed, err)
		}
	}
	if left := list(t, root); len(left) != 0 {
		t.Errorf("keys remain: %v", left)
	}
}

func TestARefusedAddAddsNothing(t *testing.T) {
	noKeys(t)
	add(t, alice, key(0))
	var many []keys.Key
	for n := range keys.MaxPerPerson + 1 {
		many = append(many, key(n+1))
	}
	for name, refused := range map[string][]keys.Key{
		"another's key":    {key(1), key(0)},
		"another spelling": {key(1), {Fingerprint: key(0).Fingerprint + "\n"}},
		"no fingerprint":   {key(1), {}},
		"too many":         many,
	} {
		if _, err := as(t, bob).addKeys(refused); err == nil || len(list(t, bob)) != 0 {
			t.Errorf("%s: %v, leaving %d keys", name, err, len(list(t, bob)))
		}
	}
	add(t, bob, many[1:]...)
}

func TestADamagedOrNewerStoreIsNotTakenForEmpty(t *testing.T) {
	path := filepath.Join(layout.KeysDir, "keys.json")
	for _, text := range []string{"", `{"version":1,"keys":[`, `{"version":2}`} {
		noKeys(t)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := as(t, alice).addKeys([]keys.Key{key(1)})
		if kept, _ := os.ReadFile(path); err == nil || string(kept) != text {
			t.Errorf("%q became %q: %v", text, kept, err)
		}
	}
}
