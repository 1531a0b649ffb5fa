package store

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"agentuser/internal/model/keys"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

// Where the keys are kept, and in which format.
const (
	KeysPath    = layout.KeysDir + "/keys.json"
	KeysVersion = 1
)

// KeysFile is that format.
type KeysFile struct {
	Version int          `json:"version"`
	Keys    []keys.Entry `json:"keys"`
}

// Keys returns the machine's registered keys, oldest first.
func Keys() ([]keys.Entry, error) {
	data, err := os.ReadFile(KeysPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var file KeysFile
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, hint.Errorf("%s is damaged: %w", KeysPath, err).Next("Move it away, and have people add their keys again.")
	}
	if file.Version != KeysVersion {
		return nil, hint.Errorf("%s has format %d, not %d", KeysPath, file.Version, KeysVersion).Next("Upgrade agentuser.")
	}
	return file.Keys, nil
}
