// Package keys records which person holds which SSH key, for logins over TCP.
//
// Root never parses a key. The command line does (package pubkey) and registers
// only its fingerprint, and the gateway reports the fingerprint of the key that
// signed.
package keys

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

	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

const (
	// MaxPerPerson is the number of keys that one person may register.
	MaxPerPerson = 32

	maxLabel      = 100 // characters kept of a key's type and comment
	formatVersion = 1
)

// Key identifies a public key.
type Key struct {
	// Fingerprint is as `ssh-keygen -l` prints it: SHA256: and 43 characters.
	Fingerprint string `json:"fingerprint"`
	// Type and Comment are for display only.
	Type    string `json:"type"`
	Comment string `json:"comment,omitempty"`
}

// Holder is the person whom a key stands for. A uid can be given to someone
// else later, so check that it still has this name before trusting it.
type Holder struct {
	UID  uint32 `json:"uid"`
	Name string `json:"name"`
}

// Entry is a registered key.
type Entry struct {
	Key
	Holder Holder    `json:"holder"`
	Added  time.Time `json:"added"`
}

type storeFile struct {
	Version int     `json:"version"`
	Keys    []Entry `json:"keys"`
}

// Store is the machine's registered keys. It is safe for concurrent use, and
// must be the only writer of its folder.
type Store struct {
	path string

	mu      sync.Mutex
	entries []Entry
}

// Open reads the store in dir, which need not exist yet.
func Open(dir string) (*Store, error) {
	s := &Store{path: filepath.Join(dir, "keys.json")}
	data, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	var file storeFile
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, hint.Errorf("%s is damaged: %w", s.path, err).Next("Move it away, and have people add their keys again.")
	}
	if file.Version != formatVersion {
		return nil, hint.Errorf("%s has format %d, not %d", s.path, file.Version, formatVersion).Next("Upgrade agentuser.")
	}
	s.entries = file.Keys
	return s, nil
}

// Add registers all of keys for holder, or none. A key that holder already has
// stays as it is, and a key stands for one person only. Add returns those that
// are new.
func (s *Store) Add(holder Holder, keys []Key) ([]Entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries := slices.Clone(s.entries)
	held := len(heldBy(entries, holder))
	for _, key := range keys {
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
		if held++; held > MaxPerPerson {
			return nil, hint.Errorf("one person can register at most %d keys", MaxPerPerson).
				Next("Remove one with: agentuser key rm FINGERPRINT")
		}
		key.Type, key.Comment = label(key.Type), label(key.Comment)
		entries = append(entries, Entry{Key: key, Holder: holder, Added: time.Now().UTC().Truncate(time.Second)})
	}
	added := slices.Clone(entries[len(s.entries):])
	if err := s.replace(entries); err != nil {
		return nil, err
	}
	return added, nil
}

// Remove forgets one of caller's keys. Root may remove anyone's.
func (s *Store) Remove(caller Holder, fingerprint string) (Entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := index(s.entries, fingerprint)
	if i < 0 || caller.UID != 0 && s.entries[i].Holder != caller {
		return Entry{}, hint.Errorf("you have no key %q", safetext.Clip(fingerprint, maxLabel)).
			Next("See your keys with: agentuser key list")
	}
	removed := s.entries[i]
	return removed, s.replace(slices.Delete(slices.Clone(s.entries), i, i+1))
}

// List returns caller's keys, oldest first. Root sees everyone's.
func (s *Store) List(caller Holder) []Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if caller.UID == 0 {
		return slices.Clone(s.entries)
	}
	return heldBy(s.entries, caller)
}

// Lookup returns the holder of the key with the given fingerprint.
func (s *Store) Lookup(fingerprint string) (Holder, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := index(s.entries, fingerprint); i >= 0 {
		return s.entries[i].Holder, true
	}
	return Holder{}, false
}

// Empty reports whether nobody has a key, in which case no TCP port need be open.
func (s *Store) Empty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.entries) == 0
}

// replace changes the store on disk first and in memory second.
func (s *Store) replace(entries []Entry) error {
	if err := os.MkdirAll(filepath.Dir(s.path), 0o700); err != nil {
		return err
	}
	if err := atomicfile.WriteJSON(s.path, storeFile{Version: formatVersion, Keys: entries}, 0o600); err != nil {
		return err
	}
	s.entries = entries
	return nil
}

func index(entries []Entry, fingerprint string) int {
	return slices.IndexFunc(entries, func(e Entry) bool { return e.Fingerprint == fingerprint })
}

func heldBy(entries []Entry, holder Holder) []Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.Holder != holder })
}

// isFingerprint accepts only the one canonical spelling of a digest.
func isFingerprint(s string) bool {
	encoded, ok := strings.CutPrefix(s, "SHA256:")
	digest, err := base64.RawStdEncoding.DecodeString(encoded)
	return ok && err == nil && len(digest) == 32 && base64.RawStdEncoding.EncodeToString(digest) == encoded
}

func label(s string) string { return safetext.Clip(safetext.Line(s), maxLabel) }
