// Package job names the work that root has its children do, with what each is
// told and what it answers. It is all that root knows of them. A field of the
// type json.RawMessage passes through root unread.
package job

import "agentuser/internal/sys/child"

// Identities are those of the service's unprivileged children.
type Identities struct {
	Gateway, Filter, Disk, Network child.Identity
	// Helper is for all the others.
	Helper child.Identity
}
