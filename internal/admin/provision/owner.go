package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"agentuser/internal/model/policy"
	"agentuser/internal/model/record"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/people"
	"agentuser/internal/sys/safetext"
)

// Caller is who asked for a change.
type Caller struct {
	// User is whose authority the change has: root, or somebody whom the
	// kernel vouched for on the control socket.
	User people.User
	// Sudo is the person who ran sudo to become root, if any.
	Sudo string
}

// Root is the superuser, reached through sudo by the named person if any.
func Root(sudo string) Caller {
	return Caller{User: people.User{Name: "root", Groups: []uint32{0}, Home: "/root"}, Sudo: sudo}
}

// Human is the person who answers for the change in the log.
func (c Caller) Human() string {
	if c.Sudo != "" {
		return c.Sudo
	}
	return c.User.Name
}

func (c Caller) isRoot() bool { return c.User.UID == 0 }

// authorize admits root and the self-service group.
func (c Caller) authorize(ctx context.Context, config policy.Config) error {
	if c.isRoot() {
		return nil
	}
	if may, err := people.InGroup(ctx, c.User, config.SelfServiceGroup); may || err != nil {
		return err
	}
	return hint.Errorf("%s may not provision or deprovision projects without root", c.User.Name).Next("Run the command with sudo.")
}

// chooseOwner picks the named owner, else the one on record, else the person
// who is asking, else the folder's owner.
func chooseOwner(ctx context.Context, caller Caller, named string, old *record.Project, dir folder) (people.User, error) {
	key := fmt.Sprint(dir.uid)
	switch {
	case named != "":
		key = named
	case !caller.isRoot():
		return caller.User, nil
	case old != nil:
		key = fmt.Sprint(old.OwnerUID)
	case caller.Sudo != "":
		key = caller.Sudo
	}
	owner, err := people.ByName(ctx, key)
	switch {
	case errors.Is(err, people.ErrUnknown) && named == "":
		return owner, hint.Errorf("the owner of %s would be %w", dir.path, err).
			Next("Give the folder to somebody who has an account: sudo chown -R USER: %s", safetext.Shell(dir.path))
	case err != nil:
		return owner, hint.Errorf("%w", err).Next("Name an existing user with --owner.")
	case !caller.isRoot() && owner.UID != caller.User.UID:
		return owner, hint.Errorf("only root can provision a project for %s", owner.Name).Next("Leave out --owner.")
	}
	return owner, nil
}

func isOurAccount(name string) bool {
	project, isAgent := strings.CutPrefix(name, layout.AccountPrefix)
	return isAgent && store.Exists(project) || slices.Contains(layout.ServiceUsers(), name)
}

// checkOwner makes sure that the folder is the owner's to give.
func checkOwner(ctx context.Context, owner people.User, dir folder) error {
	if isOurAccount(owner.Name) {
		return hint.Errorf("%s is one of agentuser's own accounts, and cannot own a project", owner.Name).Next("Name a person with --owner.")
	}
	for _, link := range dir.links {
		if link.uid != 0 && link.uid != owner.UID {
			return hint.Errorf("the link %s belongs to %s, who could point it anywhere", link.path, userName(ctx, link.uid)).
				Next("If %s is the folder that you mean, name it with --dir.", dir.path)
		}
	}
	if dir.uid != owner.UID {
		actual := userName(ctx, dir.uid)
		return hint.Errorf("%s belongs to %s, so %s cannot give an agent access to it", dir.path, actual, owner.Name).
			Next("Add --owner %s, or take the folder over: sudo chown -R %s: %s", actual, owner.Name, safetext.Shell(dir.path))
	}
	return nil
}

// userName returns the uid itself for a user whom the system does not know.
func userName(ctx context.Context, uid uint32) string {
	if user, err := people.ByUID(ctx, uid); err == nil {
		return user.Name
	}
	return fmt.Sprint(uid)
}

// OwnerOf returns the owner of p with today's groups, or, if the account is
// gone, with just the recorded ids.
func OwnerOf(ctx context.Context, p *record.Project) people.User {
	if owner, err := people.ByUID(ctx, p.OwnerUID); err == nil {
		return owner
	}
	return p.OwnerIDs()
}
