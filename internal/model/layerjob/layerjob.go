// Package layerjob names the job that reads a layer for `system list`.
package layerjob

import (
	"agentuser/internal/model/api"
	"agentuser/internal/sys/child"
)

// Survey runs as a helper that is shut in a read-only mount of a layout.System.
const Survey child.Job[Folders, api.System] = "system-list"

// Folders are the paths of the layer and of the containers, as the helper sees them. Either may be missing.
type Folders struct{ Layer, Engine string }
