package provision

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/admin/records"
	"agentuser/internal/model/control"
	"agentuser/internal/model/policy"
	"agentuser/internal/model/record"
	"agentuser/internal/root/sandbox"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/task"
	"agentuser/internal/sys/wire"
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
				if target, err := filepath.EvalSymlinks(path); err == nil && !refused(p, target) {
					paths = append(paths, target)
				}
			}
			return nil
		})
	}
	return paths
}

// refused reports whether p's sessions are surely denied a write path. If such
// a path counted, one person's policy could block the links and folders of all.
// Call it with the owner's credentials.
func refused(p *record.Project, path string) bool {
	if sandbox.CheckPlace(p, path, true) != nil {
		return true
	}
	// Modes prove nothing on a folder of the owner or the agent: the agent
	// can plant a link there and then lock the folder.
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil || st.Uid == p.OwnerUID || st.Uid == p.UID {
		return false
	}
	return errors.Is(unix.Faccessat2(unix.AT_FDCWD, path, unix.W_OK, unix.AT_EACCESS), unix.EACCES)
}

// Holds reports whether an agent can replace what is at path.
func (w Writable) Holds(path string) bool {
	return slices.ContainsFunc(w, func(dir string) bool { return path != dir && safepath.Within(path, dir) })
}

// agentWritable is job.AgentWritable.
func agentWritable(ctx context.Context, _ *task.Call, _ control.None) ([]wire.Text, error) {
	config, err := policy.LoadConfig(layout.Config)
	all, _ := records.All() // a damaged record has no sessions
	return wire.Strings[wire.Text](WritableBy(ctx, all, config)), err
}
