// Package accounts creates, inspects and removes Linux accounts that nobody can
// log in to, and hands out ids that are never used twice.
//
//	id, err := accounts.Ledger{Path: path, First: 70000}.Allocate(ctx, "agent-web")
//	...
//	user, err := accounts.Editor{Lock: lock}.Create(ctx, accounts.Spec{Name: "agent-web", ID: id, Home: home})
//
// Changes are made by the system's own shadow tools and look-ups go through
// getent, so both see what the rest of the machine sees. Create and Remove
// converge: after an interruption, the same call finishes the job.
//
// The package neither creates nor deletes home folders.
package accounts

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// maxName is the longest name that utmp, and so useradd, accepts.
const maxName = 32

// ErrTaken means that a user or group of the wanted name exists with another id.
var ErrTaken = errors.New("the name belongs to another user or group")

// ErrBusy means that a user cannot be removed because it has processes.
var ErrBusy = errors.New("the account is in use")

// Spec describes an account: a user and a group of the same name, with a locked
// password, no login shell, no other groups and no subordinate ids.
type Spec struct {
	Name    string
	ID      uint32 // uid and gid alike; 0 lets useradd choose from the system range
	Home    string
	Comment string
}

// CheckName accepts 1 to 32 of a-z, 0-9, _ and -, starting with a letter or _.
// Debian's useradd would also take ".." and "a/b".
func CheckName(name string) error {
	if name == "" || len(name) > maxName ||
		strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" ||
		strings.ContainsAny(name[:1], "0123456789-") {
		return fmt.Errorf("%q is not a valid account name", name)
	}
	return nil
}

// Create makes whichever of the group and the user is missing, and returns the
// user. If either exists with an id other than a non-zero spec.ID, it changes
// nothing and returns ErrTaken.
func (e Editor) Create(ctx context.Context, spec Spec) (User, error) {
	turn, err := e.begin()
	if err != nil {
		return User{}, err
	}
	defer turn.end()
	user, group, err := lookupPair(ctx, spec.Name, spec.ID)
	if err != nil {
		return User{}, err
	}
	id := formatID(spec.ID)
	if group == nil {
		args := []string{"--system"}
		if spec.ID != 0 {
			args = append(args, "--gid", id)
		}
		if err := turn.run(ctx, "groupadd", append(args, spec.Name)...); err != nil {
			return User{}, err
		}
	}
	if user != nil {
		return *user, nil
	}
	// A system account gets no subordinate ids, mail spool or password ageing.
	args := []string{
		"--system", "--gid", spec.Name, "--groups", "", "--no-create-home", "--no-log-init",
		"--home-dir", spec.Home, "--shell", noLoginShell(), "--comment", spec.Comment,
	}
	if spec.ID != 0 {
		args = append(args, "--uid", id, "--key", "SYS_UID_MAX="+id)
	}
	if err := turn.run(ctx, "useradd", append(args, spec.Name)...); err != nil {
		return User{}, err
	}
	return Lookup(ctx, spec.Name)
}

// Remove deletes whichever of the user and the group exists. If either has an
// id other than a non-zero id, it changes nothing and returns ErrTaken. While
// the user has processes it returns ErrBusy.
func (e Editor) Remove(ctx context.Context, name string, id uint32) error {
	turn, err := e.begin()
	if err != nil {
		return err
	}
	defer turn.end()
	user, group, err := lookupPair(ctx, name, id)
	if err != nil {
		return err
	}
	if user != nil {
		const userInUse = 8
		if err := turn.run(ctx, "userdel", name); exitedWith(err, userInUse) {
			return fmt.Errorf("%w: %w", ErrBusy, err)
		} else if err != nil {
			return err
		}
		// Whether userdel took the group too depends on login.defs.
		if _, group, err = lookupPair(ctx, name, id); err != nil {
			return err
		}
	}
	if group == nil {
		return nil
	}
	return turn.run(ctx, "groupdel", name)
}

// Exists reports whether a user or a group has this name.
func Exists(ctx context.Context, name string) (bool, error) {
	user, group, err := lookupPair(ctx, name, 0)
	return user != nil || group != nil, err
}

// lookupPair returns the user and the group called name, or nil for each that
// is missing. Unless id is 0, both must have that id.
func lookupPair(ctx context.Context, name string, id uint32) (user *User, group *Group, err error) {
	if err := CheckName(name); err != nil {
		return nil, nil, err
	}
	users, err := readDatabase(ctx, "passwd", parseUser, name)
	if err != nil {
		return nil, nil, err
	}
	groups, err := readDatabase(ctx, "group", parseGroup, name)
	if err != nil {
		return nil, nil, err
	}
	if len(users) > 0 {
		user = &users[0]
	}
	if len(groups) > 0 {
		group = &groups[0]
	}
	if id != 0 && (user != nil && user.UID != id || group != nil && group.GID != id) {
		return nil, nil, fmt.Errorf("%s: %w", name, ErrTaken)
	}
	return user, group, nil
}

func noLoginShell() string {
	for _, shell := range []string{"/usr/sbin/nologin", "/sbin/nologin"} {
		if _, err := os.Stat(shell); err == nil {
			return shell
		}
	}
	return "/bin/false"
}

func formatID(id uint32) string { return strconv.FormatUint(uint64(id), 10) }

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil
}
