package store

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"agentuser/internal/model/keys"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

const (
	maxLabel    = 100 // characters kept of a key's type and comment
	keysVersion = 1
)

type keysFile struct {
	Version int          `json:"version"`
	Keys    []keys.Entry `json:"keys"`
}

// Keys is the machine's registered keys. It is safe for concurrent use, and
// must be the only writer of its folder.
type Keys struct {
	path string

	mu      sync.Mutex
	entries []keys.Entry
}

// OpenKeys reads the store in dir, which need not exist yet.
func OpenKeys(dir string) (*Keys, error) {
	s := &Keys{path: filepath.Join(dir, "keys.json")}
	data, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	var file keysFile
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, hint.Errorf("%s is damaged: %w", s.path, err).Next("Move it away, and have people add their keys again.")
	}
	if file.Version != keysVersion {
		return nil, hint.Errorf("%s has format %d, not %d", s.path, file.Version, keysVersion).Next("Upgrade agentuser.")
	}
	s.entries = file.Keys
	return s, nil
}

// Add registers all of list for holder, or none. A key that holder already has
// stays as it is, and a key stands for one person only. Add returns those that
// are new.
func (s *Keys) Add(holder keys.Holder, list []keys.Key) ([]keys.Entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries := slices.Clone(s.entries)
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
	added := slices.Clone(entries[len(s.entries):])
	if err := s.replace(entries); err != nil {
		return nil, err
	}
	return added, nil
}

// Remove forgets one of caller's keys. Root may remove anyone's.
func (s *Keys) Remove(caller keys.Holder, fingerprint string) (keys.Entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := index(s.entries, fingerprint)
	if i < 0 || caller.UID != 0 && s.entries[i].Holder != caller {
		return keys.Entry{}, hint.Errorf("you have no key %q", safetext.Clip(fingerprint, maxLabel)).
			Next("See your keys with: agentuser key list")
	}
	removed := s.entries[i]
	return removed, s.replace(slices.Delete(slices.Clone(s.entries), i, i+1))
}

// List returns caller's keys, oldest first. Root sees everyone's.
func (s *Keys) List(caller keys.Holder) []keys.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if caller.UID == 0 {
		return slices.Clone(s.entries)
	}
	return heldBy(s.entries, caller)
}

// Lookup returns the holder of the key with the given fingerprint.
func (s *Keys) Lookup(fingerprint string) (keys.Holder, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := index(s.entries, fingerprint); i >= 0 {
		return s.entries[i].Holder, true
	}
	return keys.Holder{}, false
}

// Empty reports whether nobody has a key, in which case no TCP port need be open.
func (s *Keys) Empty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.entries) == 0
}

// replace changes the store on disk first and in memory second.
func (s *Keys) replace(entries []keys.Entry) error {
	if err := os.MkdirAll(filepath.Dir(s.path), 0o700); err != nil {
		return err
	}
	if err := atomicfile.WriteJSON(s.path, keysFile{Version: keysVersion, Keys: entries}, 0o600); err != nil {
		return err
	}
	s.entries = entries
	return nil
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
