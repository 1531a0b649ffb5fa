package store

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"agentuser/internal/model/keys"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

const (
	keysPath    = layout.KeysDir + "/keys.json"
	keysVersion = 1
)

type keysFile struct {
	Version int          `json:"version"`
	Keys    []keys.Entry `json:"keys"`
}

// Keys returns the machine's registered keys, oldest first.
func Keys() ([]keys.Entry, error) {
	data, err := os.ReadFile(keysPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var file keysFile
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, hint.Errorf("%s is damaged: %w", keysPath, err).Next("Move it away, and have people add their keys again.")
	}
	if file.Version != keysVersion {
		return nil, hint.Errorf("%s has format %d, not %d", keysPath, file.Version, keysVersion).Next("Upgrade agentuser.")
	}
	return file.Keys, nil
}

// SaveKeys replaces them. The caller holds LockKeys.
func SaveKeys(entries []keys.Entry) error {
	return atomicfile.WriteJSON(keysPath, keysFile{Version: keysVersion, Keys: entries}, 0o600)
}
