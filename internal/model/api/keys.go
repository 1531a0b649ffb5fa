package api

import (
	"agentuser/internal/model/control"
	"agentuser/internal/model/keys"
)

// Requests about the caller's SSH keys.
const (
	AddKeys   control.Op[[]keys.Key, Keys]   = control.AddKeysOp // returns those that are new
	ListKeys  control.Op[control.None, Keys] = control.ListKeysOp
	RemoveKey control.Op[string, Keys]       = control.RemoveKeyOp // takes a fingerprint, and returns that key
)

// Keys are registered keys, and where they open the gateway.
type Keys struct {
	Entries []keys.Entry `json:"entries"`
	Address string       `json:"address,omitempty"` // empty while nothing listens
}
