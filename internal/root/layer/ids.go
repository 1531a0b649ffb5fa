package layer

import (
	"cmp"
	"context"
	"io"
	"os"
	"sync"
	"time"

	"agentuser/internal/model/record"
	"agentuser/internal/model/system"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/mounttable"
	"agentuser/internal/sys/safepath"
	"agentuser/internal/sys/wire"
)

// Users is a project's range, with the user namespaces that package userns describes.
type Users struct {
	Range system.Range
	Agent system.Account
	// Sandbox is where sessions run, and Sudo where their root does.
	Sandbox, Sudo *os.File
}

// NewUsers makes the namespaces.
func NewUsers(ids system.Range, agent system.Account) (*Users, error) {
	const cure = "It takes a kernel with user namespaces, and sysctl user.max_user_namespaces above the number in use."
	u := &Users{Range: ids, Agent: agent}
	helper, err := system.MakeNamespaces.Start(u.Root(), agent, child.Options{})
	if err != nil {
		return nil, hint.Errorf("make a user namespace: %w", err).Next(cure)
	}
	defer helper.Release()
	var failure *hint.Failure
	_ = helper.SetReadDeadline(time.Now().Add(time.Minute))
	files, err := helper.ReceiveFiles(&failure)
	if len(files) != 2 {
		wire.CloseAll(files)
		return nil, hint.Errorf("make the user namespace of sudo: %w", cmp.Or(failure.Err(), err, io.ErrUnexpectedEOF)).Next(cure)
	}
	u.Sandbox, u.Sudo = files[0], files[1]
	return u, nil
}

// Root is the identity of a child that has all rights over the project's system, and over nothing else.
func (u *Users) Root() child.Identity {
	return child.RootOf(child.UserNamespace{UIDs: u.Range.Map(u.Agent.UID, u.Agent.UID), GIDs: u.Range.Map(u.Agent.GID, u.Agent.GID)})
}

// IDs keeps one project's range and Users, from when they are first needed until the process ends. The zero value is ready.
type IDs struct {
	mu    sync.Mutex
	ids   system.Range
	users *Users
}

// Range returns the project's.
func (i *IDs) Range(ctx context.Context, p *record.Project) (_ system.Range, err error) {
	if p.Ownership != record.Mapped { // only the map keeps these ids out of the project
		return 0, hint.Errorf("session.sudo and session.containers need the ownership \"mapped\", and %s has %q", p.Name, p.Ownership).
			Next("Change that with `sudo agentuser provision %s --ownership mapped`, or turn them off with: agentuser edit %s", p.Name, p.Name)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.ids != 0 {
		return i.ids, nil
	}
	if err := checkApart(p); err != nil {
		return 0, err
	}
	i.ids, err = system.Reserve.Run(ctx, child.Root(), p.Name, child.Options{})
	return i.ids, err
}

// checkApart refuses a project that /usr shows. A layer and a mirror would have it there without its covers.
func checkApart(p *record.Project) error {
	table, err := mounttable.Read()
	for _, dir := range p.Folders() {
		for _, alias := range table.Aliases(dir) {
			if safepath.Within(alias.Other, "/usr") {
				return hint.Errorf("session.sudo and session.containers need a project outside /usr, and %s is at %s", p.Name, alias.Other).
					Next("Move it, or turn them off with: agentuser edit %s", p.Name)
			}
		}
	}
	return err
}

// Users returns the project's.
func (i *IDs) Users(ctx context.Context, p *record.Project) (*Users, error) {
	ids, err := i.Range(ctx, p)
	if err != nil {
		return nil, err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.users == nil {
		i.users, err = NewUsers(ids, system.AccountOf(p))
	}
	return i.users, err
}
