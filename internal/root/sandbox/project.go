package sandbox

import (
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"agentuser/internal/model/record"
	"agentuser/internal/model/system"
	"agentuser/internal/root/projectdir"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/osthread"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safepath"
)

// IDMaps keeps a project's maps, of which it has one unless its owner's group has
// changed. A map never changes, and making one takes a fork. The zero value is ready.
type IDMaps struct {
	mu   sync.Mutex
	maps map[detached.Swap]*detached.IDMap
}

// For returns the map for a project's mounts, or nil if its ownership needs none.
// The caller does not close it.
func (m *IDMaps) For(p *record.Project) (*detached.IDMap, error) {
	if p.Ownership != record.Mapped {
		return nil, nil
	}
	swap := detached.Swap{OwnerUID: p.OwnerUID, OwnerGID: p.OwnerGID, AgentUID: p.UID, AgentGID: p.GID, GapFrom: system.FirstID, GapTo: system.EndID}
	m.mu.Lock()
	defer m.mu.Unlock()
	if idmap := m.maps[swap]; idmap != nil {
		return idmap, nil
	}
	idmap, err := detached.NewIDMap(swap)
	if err != nil {
		return nil, hint.Errorf("map the owner's files to the agent: %w", err).
			Next("Do without that: sudo agentuser provision %s --ownership acl", p.Name)
	}
	if m.maps == nil {
		m.maps = map[detached.Swap]*detached.IDMap{}
	}
	m.maps[swap] = idmap
	return idmap, nil
}

// OpenProject returns a detached mount of dir, which is the project's recorded
// folder or its common git directory. The owner must reach it without a link,
// and it must still carry the grant.
func OpenProject(p *record.Project, dir string, owner people.User, idmap *detached.IDMap) (mount *os.File, err error) {
	if idmap != nil && !slices.Contains(owner.Groups, p.OwnerGID) { // the map would lend the agent that group
		return nil, hint.Errorf("%s has left the group %d since %s was provisioned", p.Owner, p.OwnerGID, p.Name).
			Next("Bring it up to date with: sudo agentuser provision %s", p.Name)
	}
	err = osthread.AsUser(owner, func() error {
		source, err := safepath.OpenExact(dir)
		if err != nil {
			return hint.Errorf("%s cannot reach the project's folder: %w", p.Owner, err).
				Next("Open the way to it, or remove the project with: sudo agentuser deprovision %s", p.Name)
		}
		defer source.Close()
		if granted, err := projectdir.Admits(p, source); err != nil {
			return err
		} else if !granted {
			return hint.Errorf("the ACL of %s does not let %s in", dir, p.Account()).
				Next("Grant it again with: sudo agentuser provision %s", p.Name)
		}
		mount, err = detached.Clone(source, detached.Options{Map: idmap})
		return err
	}, unix.CAP_SYS_ADMIN)
	if err != nil {
		if move := projectdir.Moved(p, dir, owner); move != nil {
			return nil, move.Err(p.Name)
		}
	}
	return mount, err
}
