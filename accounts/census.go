package accounts

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Kind names a way in which an account can be more than Create made it.
type Kind string

// The kinds of Deviation.
const (
	Password       Kind = "password"
	LoginShell     Kind = "login-shell"
	ExtraGroup     Kind = "extra-group"
	GroupMember    Kind = "group-member"
	Sudoers        Kind = "sudoers"
	AuthorizedKeys Kind = "authorized-keys"
	Crontab        Kind = "crontab"
	SubIDs         Kind = "subuid"
	DuplicateUID   Kind = "duplicate-uid"
)

// Deviation is one thing that an account has and should not.
type Deviation struct {
	Kind   Kind
	Detail string // what was found, to follow the account's name
	Remedy string // a sentence

	repair []string // the tool and arguments, where undoing it destroys nobody's work
}

// Repairable reports whether Editor.Repair can undo d.
func (d Deviation) Repairable() bool { return d.repair != nil }

func repairable(kind Kind, detail string, command ...string) Deviation {
	return Deviation{Kind: kind, Detail: detail, Remedy: "Run: " + strings.ReplaceAll(strings.Join(command, " "), "!", "'!'"), repair: command}
}

// Census is the machine's account databases, read once and indexed, so that
// inspecting an account starts no process. It holds what NSS enumerates: users
// of a directory that only answers look-ups are not in it.
type Census struct {
	Users []User

	byName    map[string]User
	byUID     map[uint32][]string
	groups    map[uint32]Group
	ownGroup  map[string]Group
	memberOf  map[string][]Group
	primaryOf map[uint32][]string
	hashes    map[string]string
	subIDs    map[string][]idRange
	sudoers   map[string][]string
	keyFiles  []string
}

// Survey takes a Census. It needs root, for the shadow database and sudoers.
func Survey(ctx context.Context) (*Census, error) {
	c := &Census{
		byName: map[string]User{}, byUID: map[uint32][]string{}, primaryOf: map[uint32][]string{},
		groups: map[uint32]Group{}, ownGroup: map[string]Group{}, memberOf: map[string][]Group{},
		hashes: map[string]string{}, subIDs: map[string][]idRange{},
	}
	for _, read := range []func(context.Context) error{c.readUsers, c.readGroups, c.readHashes} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	ranges, err := readSubIDs()
	if err != nil {
		return nil, err
	}
	for _, r := range ranges {
		c.subIDs[r.owner] = append(c.subIDs[r.owner], r)
	}
	if c.sudoers, err = readSudoers("/etc/sudoers"); err != nil {
		return nil, err
	}
	c.keyFiles, err = keyFilePatterns("/etc/ssh")
	return c, err
}

func (c *Census) readUsers(ctx context.Context) error {
	users, err := All(ctx)
	for _, u := range users {
		if _, seen := c.byName[u.Name]; seen {
			continue // the first source that has a name answers for it
		}
		c.Users = append(c.Users, u)
		c.byName[u.Name] = u
		c.byUID[u.UID] = append(c.byUID[u.UID], u.Name)
		c.primaryOf[u.GID] = append(c.primaryOf[u.GID], u.Name)
	}
	return err
}

func (c *Census) readGroups(ctx context.Context) error {
	groups, err := readDatabase(ctx, "group", parseGroup)
	for _, g := range groups {
		c.groups[g.GID] = g
		c.ownGroup[g.Name] = g
		for _, member := range g.Members {
			c.memberOf[member] = append(c.memberOf[member], g)
		}
	}
	return err
}

func (c *Census) readHashes(ctx context.Context) error {
	entries, err := readDatabase(ctx, "shadow", func(f []string) ([]string, bool) { return f, len(f) >= 2 })
	for _, f := range slices.Backward(entries) {
		c.hashes[f[0]] = f[1]
	}
	return err
}

// User returns the user called name.
func (c *Census) User(name string) (User, bool) {
	u, ok := c.byName[name]
	return u, ok
}

// Inspect lists the ways in which u differs from an account that Create made.
func (c *Census) Inspect(u User) []Deviation {
	return slices.Concat(c.login(u), c.membership(u), c.delegation(u), c.authorizedKeys(u), crontabs(u))
}

func (c *Census) login(u User) []Deviation {
	var found []Deviation
	hash, known := u.password, true
	if hash == "x" {
		hash, known = c.hashes[u.Name]
	}
	if known && !strings.HasPrefix(hash, "!") && !strings.HasPrefix(hash, "*") {
		detail := "has a password"
		if hash == "" {
			detail = "has an empty password"
		}
		found = append(found, repairable(Password, detail, "usermod", "--password", "!", u.Name))
	}
	if !slices.Contains([]string{"/usr/sbin/nologin", "/usr/bin/nologin", "/sbin/nologin", "/bin/false", "/usr/bin/false"}, u.Shell) {
		found = append(found, repairable(LoginShell, fmt.Sprintf("has the login shell %q", u.Shell), "usermod", "--shell", noLoginShell(), u.Name))
	}
	for _, other := range c.byUID[u.UID] {
		if other != u.Name {
			found = append(found, Deviation{
				Kind: DuplicateUID, Detail: fmt.Sprintf("shares uid %d with %s", u.UID, other),
				Remedy: fmt.Sprintf("Remove %s, or give it another uid.", other),
			})
		}
	}
	return found
}

func (c *Census) membership(u User) []Deviation {
	var found []Deviation
	for _, g := range c.memberOf[u.Name] {
		if g.Name != u.Name {
			found = append(found, repairable(ExtraGroup, "is in the group "+g.Name, "gpasswd", "--delete", u.Name, g.Name))
		}
	}
	own, ok := c.ownGroup[u.Name]
	if !ok {
		return append(found, Deviation{Kind: ExtraGroup, Detail: "has no group of its own", Remedy: fmt.Sprintf("Run: groupadd --gid %d %s", u.UID, u.Name)})
	}
	if own.GID != u.GID {
		detail := fmt.Sprintf("has the primary group %s (%d)", c.groups[u.GID].Name, u.GID)
		found = append(found, repairable(ExtraGroup, detail, "usermod", "--gid", u.Name, u.Name))
	}
	for _, other := range slices.Concat(own.Members, c.primaryOf[own.GID]) {
		if other != u.Name {
			found = append(found, Deviation{Kind: GroupMember, Detail: "shares its group with " + other, Remedy: fmt.Sprintf("Take %s out of the group %s.", other, own.Name)})
		}
	}
	return found
}

// delegation finds what lets u act under other ids.
func (c *Census) delegation(u User) []Deviation {
	var found []Deviation
	for _, principal := range []string{u.Name, "#" + formatID(u.UID), "%" + u.Name, "%#" + formatID(u.GID), "ALL"} {
		for _, place := range c.sudoers[principal] {
			found = append(found, Deviation{
				Kind: Sudoers, Detail: fmt.Sprintf("is covered by the sudoers rule for %s at %s", principal, place),
				Remedy: "Remove or narrow the rule with visudo.",
			})
		}
	}
	for _, r := range c.subIDs[u.Name] {
		flag := "--del-subuids"
		if r.file == subGIDFile {
			flag = "--del-subgids"
		}
		found = append(found, repairable(SubIDs, fmt.Sprintf("has the range %s in %s", r, r.file), "usermod", flag, r.String(), u.Name))
	}
	for _, r := range c.subIDs[formatID(u.UID)] {
		found = append(found, Deviation{Kind: SubIDs, Detail: fmt.Sprintf("has the range %s in %s", r, r.file), Remedy: "Remove the line."})
	}
	return found
}

func crontabs(u User) []Deviation {
	var found []Deviation
	for _, dir := range []string{"/var/spool/cron/crontabs", "/var/spool/cron/tabs", "/var/spool/cron"} {
		path := filepath.Join(dir, u.Name)
		if info, err := os.Lstat(path); err == nil && !info.IsDir() {
			found = append(found, Deviation{Kind: Crontab, Detail: "has the crontab " + path, Remedy: "Read it, then run: rm " + path})
		}
	}
	return found
}
