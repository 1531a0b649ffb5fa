package commands

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"agentuser/internal/admin/writes"
	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/keys"
	"agentuser/internal/model/monitorapi"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

// maxLabel is how many characters are kept of a key's type and comment.
const maxLabel = 100

func (c *command) holder() keys.Holder { return keys.Holder{UID: c.Caller.UID, Name: c.Caller.Name} }

// addKeys registers all of list for the caller, or none, and returns those that are new.
func (c *command) addKeys(list []keys.Key) (result api.Keys, err error) {
	if err := writes.UpdateKeys(func(old []keys.Entry) ([]keys.Entry, error) {
		entries, err := withKeys(old, c.holder(), list)
		if err == nil {
			result.Entries = entries[len(old):]
		}
		return entries, err
	}); err != nil {
		return result, err
	}
	for _, key := range result.Entries {
		c.log(journal.Entry{Kind: journal.Key, Action: "add", Items: []string{key.Fingerprint}})
	}
	result.Address, err = monitorapi.KeysChanged.Call(c.ctx, api.Dial(), control.None{})
	return result, err
}

// withKeys leaves a key that holder already has as it is. A key stands for one person only.
func withKeys(entries []keys.Entry, holder keys.Holder, list []keys.Key) ([]keys.Entry, error) {
	held := len(heldBy(entries, holder))
	for _, key := range list {
		if !isFingerprint(key.Fingerprint) {
			return nil, fmt.Errorf("%q is not a SHA256 fingerprint", safetext.Clip(key.Fingerprint, maxLabel))
		}
		if i := index(entries, key.Fingerprint); i >= 0 {
			if entries[i].Holder != holder {
				return nil, hint.Errorf("someone else has registered the key %s", key.Fingerprint).
					Next("Use another key, or ask an admin to run: sudo agentuser key rm %s", key.Fingerprint)
			}
			continue
		}
		if held++; held > keys.MaxPerPerson {
			return nil, hint.Errorf("one person can register at most %d keys", keys.MaxPerPerson).
				Next("Remove one with: agentuser key rm FINGERPRINT")
		}
		key.Type, key.Comment = label(key.Type), label(key.Comment)
		entries = append(entries, keys.Entry{Key: key, Holder: holder, Added: time.Now().UTC().Truncate(time.Second)})
	}
	return entries, nil
}

// listKeys returns the caller's keys, oldest first. Root sees everyone's.
func (c *command) listKeys(control.None) (result api.Keys, err error) {
	if result.Entries, err = store.Keys(); c.Caller.UID != 0 {
		result.Entries = heldBy(result.Entries, c.holder())
	}
	result.Address, _ = monitorapi.KeysChanged.Call(c.ctx, api.Dial(), control.None{}) // an empty address says that nothing listens
	return result, err
}

// removeKey forgets one of the caller's keys. Root may remove anyone's.
func (c *command) removeKey(fingerprint string) (result api.Keys, err error) {
	if err := writes.UpdateKeys(func(entries []keys.Entry) ([]keys.Entry, error) {
		i := index(entries, fingerprint)
		if i < 0 || c.Caller.UID != 0 && entries[i].Holder != c.holder() {
			return nil, hint.Errorf("you have no key %q", safetext.Clip(fingerprint, maxLabel)).Next("See your keys with: agentuser key list")
		}
		result.Entries = []keys.Entry{entries[i]}
		return slices.Delete(entries, i, i+1), nil
	}); err != nil {
		return result, err
	}
	c.log(journal.Entry{Kind: journal.Key, Action: "remove", Items: []string{fingerprint}})
	result.Address, err = monitorapi.KeysChanged.Call(c.lasting, api.Dial(), control.None{})
	if err == nil || errors.Is(err, monitorapi.ErrCannotListen) || errors.Is(err, control.ErrStopped) { // the next monitor drops its clients too
		return result, nil
	}
	return result, fmt.Errorf("the key is removed, but connections that used it may stay open: %w", err)
}

func index(entries []keys.Entry, fingerprint string) int {
	return slices.IndexFunc(entries, func(e keys.Entry) bool { return e.Fingerprint == fingerprint })
}

func heldBy(entries []keys.Entry, holder keys.Holder) []keys.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e keys.Entry) bool { return e.Holder != holder })
}

// isFingerprint accepts only the one canonical spelling of a digest.
func isFingerprint(s string) bool {
	encoded, ok := strings.CutPrefix(s, "SHA256:")
	digest, err := base64.RawStdEncoding.DecodeString(encoded)
	return ok && err == nil && len(digest) == 32 && base64.RawStdEncoding.EncodeToString(digest) == encoded
}

func label(s string) string { return safetext.Clip(safetext.Line(s), maxLabel) }
