// Package keys describes which person holds which SSH key, for logins over TCP.
//
// Root never parses a key. The command line does (package pubkey) and registers
// only its fingerprint, and the gateway reports the fingerprint of the key that
// signed.
package keys

import (
	"encoding/json"
	"time"

	"agentuser/internal/sys/hint"
)

// MaxPerPerson is the number of keys that one person may register.
const MaxPerPerson = 32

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

// Version is the format of a File.
const Version = 1

// File holds the machine's keys.
type File struct {
	Version int     `json:"version"`
	Keys    []Entry `json:"keys"`
}

// Parse reads the content of the File at path.
func Parse(path string, data []byte) ([]Entry, error) {
	var file File
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, hint.Errorf("%s is damaged: %w", path, err).Next("Move it away, and have people add their keys again.")
	}
	if file.Version != Version {
		return nil, hint.Errorf("%s has format %d, not %d", path, file.Version, Version).Next("Upgrade agentuser.")
	}
	return file.Keys, nil
}
