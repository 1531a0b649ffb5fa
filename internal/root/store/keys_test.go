package store

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"agentuser/internal/model/keys"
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

func open(t *testing.T, dir string) *Keys {
	t.Helper()
	store, err := OpenKeys(dir)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func add(t *testing.T, store *Keys, holder keys.Holder, list ...keys.Key) []keys.Entry {
	t.Helper()
	added, err := store.Add(holder, list)
	if err != nil {
		t.Fatal(err)
	}
	return added
}

func TestKeysLastAndAddingTwiceChangesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "keys")
	store := open(t, dir)
	if !store.Empty() {
		t.Error("a new store has keys")
	}
	add(t, store, alice, key(1))
	if added := add(t, store, alice, key(1), key(2), key(2)); len(added) != 1 || added[0].Comment != `a\x1b[2J` {
		t.Errorf("added %v", added)
	}
	store = open(t, dir)
	if holder, ok := store.Lookup(key(2).Fingerprint); !ok || holder != alice || len(store.List(alice)) != 2 {
		t.Errorf("after reopening: %v", store.List(root))
	}
	if _, ok := store.Lookup(""); ok {
		t.Error("the empty fingerprint has a holder")
	}
}

func TestPeopleSeeAndRemoveOnlyTheirOwnKeys(t *testing.T) {
	store := open(t, t.TempDir())
	add(t, store, alice, key(1), key(2))
	for _, other := range []keys.Holder{bob, {UID: alice.UID, Name: "heir-to-the-uid"}} {
		if _, err := store.Remove(other, key(1).Fingerprint); err == nil || len(store.List(other)) != 0 {
			t.Errorf("%s reaches alice's key", other.Name)
		}
	}
	for n, caller := range []keys.Holder{alice, root} {
		if removed, err := store.Remove(caller, key(n+1).Fingerprint); err != nil || removed.Holder != alice {
			t.Errorf("%s removed %v, %v", caller.Name, removed, err)
		}
	}
	if !store.Empty() {
		t.Error("keys remain")
	}
}

func TestARefusedAddAddsNothing(t *testing.T) {
	store := open(t, t.TempDir())
	add(t, store, alice, key(0))
	var many []keys.Key
	for n := range keys.MaxPerPerson + 1 {
		many = append(many, key(n+1))
	}
	for name, list := range map[string][]keys.Key{
		"another's key":    {key(1), key(0)},
		"another spelling": {key(1), {Fingerprint: key(0).Fingerprint + "\n"}},
		"no fingerprint":   {key(1), {}},
		"too many":         many,
	} {
		if _, err := store.Add(bob, list); err == nil || len(store.List(bob)) != 0 {
			t.Errorf("%s: %v, leaving %d keys", name, err, len(store.List(bob)))
		}
	}
	add(t, store, bob, many[1:]...)
}

func TestADamagedOrNewerStoreIsNotTakenForEmpty(t *testing.T) {
	for _, text := range []string{"", `{"version":1,"keys":[`, `{"version":2}`} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "keys.json"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := OpenKeys(dir); err == nil {
			t.Errorf("opened %q", text)
		}
	}
}
