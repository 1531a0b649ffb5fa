package provision

import (
	"context"
	"path/filepath"
	"slices"

	"agentuser/internal/layout"
	"agentuser/internal/mounts"
	"agentuser/internal/osthread"
	"agentuser/internal/policy"
	"agentuser/internal/record"
)

// Writable lists the real paths beneath which some agent can write. Nothing may
// be looked up through a link there.
type Writable []string

// WritableBy returns the projects' trees and their policies' write paths.
func WritableBy(ctx context.Context, projects []*record.Project, config policy.Config) Writable {
	var paths Writable
	for _, p := range projects {
		paths = append(paths, p.Trees()...)
		written, _ := policy.Load(layout.Policy(p.Name)) // while it is unreadable, no session starts
		if len(written.Files.Write)+len(config.Defaults.Files.Write) == 0 {
			continue
		}
		owner := OwnerOf(ctx, p)
		resolved, _ := policy.Effective(written, config, owner.Home)
		_ = osthread.AsUser(owner, func() error {
			for _, path := range resolved.Files.Write {
				if target, err := filepath.EvalSymlinks(path); err == nil {
					paths = append(paths, target)
				}
			}
			return nil
		})
	}
	return paths
}

// Holds reports whether an agent can replace what is at path.
func (w Writable) Holds(path string) bool {
	return slices.ContainsFunc(w, func(dir string) bool { return path != dir && mounts.Within(path, dir) })
}
