package store

import (
	"errors"
	"io/fs"
	"os"

	"agentuser/internal/model/keys"
	"agentuser/internal/sys/layout"
)

// KeysPath is where the keys are kept.
const KeysPath = layout.KeysDir + "/keys.json"

// Keys returns the machine's registered keys, oldest first.
func Keys() ([]keys.Entry, error) {
	data, err := os.ReadFile(KeysPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return keys.Parse(KeysPath, data)
}
