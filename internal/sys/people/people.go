// Package people looks up users and groups through NSS, so that those from
// LDAP or SSSD are found although the binary is static. It runs getent.
package people

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// ErrUnknown means that the system knows no such user or group.
var ErrUnknown = errors.New("not known to this machine")

// lookupTime bounds the wait for a directory server.
const lookupTime = 15 * time.Second

// User is an account with everything needed to act as it.
type User struct {
	Name   string   `json:"name"`
	UID    uint32   `json:"uid"`
	GID    uint32   `json:"gid"`
	Groups []uint32 `json:"groups"` // includes GID
	Home   string   `json:"home"`
	Shell  string   `json:"shell"`
}

// Group is a group's name and id.
type Group struct {
	Name string `json:"name"`
	GID  uint32 `json:"gid"`
}

// ByName finds a user by name. A number is taken as a uid.
func ByName(ctx context.Context, name string) (User, error) {
	line, err := lookup(ctx, "passwd", name)
	if err != nil {
		return User{}, fmt.Errorf("user %q: %w", name, err)
	}
	user, err := ParsePasswd(line)
	if err != nil {
		return User{}, err
	}
	line, err = lookup(ctx, "initgroups", user.Name)
	if err != nil {
		return User{}, fmt.Errorf("groups of %q: %w", name, err)
	}
	user.Groups = []uint32{user.GID}
	for field := range strings.FieldsSeq(strings.TrimPrefix(line, user.Name)) {
		gid, err := parseID(field)
		if err != nil {
			return User{}, fmt.Errorf("groups of %q: %w", name, err)
		}
		if !slices.Contains(user.Groups, gid) {
			user.Groups = append(user.Groups, gid)
		}
	}
	return user, nil
}

// ByUID finds a user by id.
func ByUID(ctx context.Context, uid uint32) (User, error) {
	return ByName(ctx, strconv.FormatUint(uint64(uid), 10))
}

// GroupByName finds a group by name. A number is taken as a gid.
func GroupByName(ctx context.Context, name string) (Group, error) {
	line, err := lookup(ctx, "group", name)
	if err != nil {
		return Group{}, fmt.Errorf("group %q: %w", name, err)
	}
	group, _, err := ParseGroup(line)
	return group, err
}

// ParseGroup reads one line in the format of /etc/group.
func ParseGroup(line string) (group Group, members []string, err error) {
	fields := strings.Split(line, ":")
	if len(fields) != 4 {
		return Group{}, nil, fmt.Errorf("malformed group entry %q", line)
	}
	gid, err := parseID(fields[2])
	return Group{Name: fields[0], GID: gid}, strings.FieldsFunc(fields[3], func(r rune) bool { return r == ',' }), err
}

// ParsePasswd reads one line in the format of /etc/passwd. Groups stays empty.
func ParsePasswd(line string) (User, error) {
	fields := strings.Split(line, ":")
	if len(fields) != 7 {
		return User{}, fmt.Errorf("malformed passwd entry for %q", fields[0])
	}
	uid, uidErr := parseID(fields[2])
	gid, gidErr := parseID(fields[3])
	if err := errors.Join(uidErr, gidErr); err != nil {
		return User{}, fmt.Errorf("malformed passwd entry for %q: %w", fields[0], err)
	}
	return User{Name: fields[0], UID: uid, GID: gid, Home: fields[5], Shell: fields[6]}, nil
}

// parseID refuses the id -1, which tells setresuid to change nothing.
func parseID(text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == 1<<32-1 {
		return 0, fmt.Errorf("bad id %q", text)
	}
	return uint32(id), nil
}

// lookup returns the one entry that has key, or ErrUnknown.
func lookup(ctx context.Context, database, key string) (string, error) {
	if key == "" || len(key) > 256 || strings.ContainsAny(key, "\x00\n:") {
		return "", ErrUnknown
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	out, err := Getent(ctx, database, key)
	if err != nil {
		return "", err
	}
	if out == "" {
		return "", ErrUnknown
	}
	line, _, _ := strings.Cut(out, "\n")
	return line, nil
}

// Getent returns the lines of a database that have one of the keys, or with no
// key all that it will enumerate. A key that is not found is no error. Only ctx
// limits the wait, as listing a large directory can take long.
func Getent(ctx context.Context, database string, keys ...string) (string, error) {
	const someKeyNotFound = 2
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "/usr/bin/getent", append([]string{database, "--"}, keys...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = "/", []string{}, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // a Ctrl-C meant for the caller must not reach it
	out, err := cmd.Output()
	if err != nil && cmd.ProcessState.ExitCode() != someKeyNotFound {
		return "", fmt.Errorf("getent %s: %w: %s", database, err, strings.TrimSpace(stderr.String()))
	}
	return string(out), nil
}

// InGroup reports whether user is in the named group, which need not exist.
func InGroup(ctx context.Context, user User, name string) (bool, error) {
	group, err := GroupByName(ctx, name)
	if errors.Is(err, ErrUnknown) {
		return false, nil
	}
	return err == nil && slices.Contains(user.Groups, group.GID), err
}
