package accounts

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"agentuser/internal/sys/people"
)

// ErrNotFound means that the system knows no such user.
var ErrNotFound = errors.New("no such account")

// User is an entry of the passwd database.
type User struct {
	Name     string
	UID, GID uint32
	Comment  string
	Home     string
	Shell    string

	password string // "x" when the hash is in the shadow database
}

// Group is an entry of the group database.
type Group struct {
	Name    string
	GID     uint32
	Members []string
}

// Lookup returns the user called name, or ErrNotFound.
func Lookup(ctx context.Context, name string) (User, error) {
	if err := CheckName(name); err != nil {
		return User{}, err
	}
	users, err := readDatabase(ctx, "passwd", parseUser, name)
	if err != nil {
		return User{}, err
	}
	if len(users) == 0 {
		return User{}, fmt.Errorf("%s: %w", name, ErrNotFound)
	}
	return users[0], nil
}

// All returns the users that NSS will enumerate.
func All(ctx context.Context) ([]User, error) { return readDatabase(ctx, "passwd", parseUser) }

// readDatabase parses what people.Getent returns. Malformed lines are left out, as libc does.
func readDatabase[T any](ctx context.Context, database string, parse func(fields []string) (T, bool), keys ...string) ([]T, error) {
	text, err := people.Getent(ctx, database, keys...)
	if err != nil {
		return nil, err
	}
	return parseTable(text, parse), nil
}

// parseTable reads lines of colon-separated fields.
func parseTable[T any](text string, parse func(fields []string) (T, bool)) []T {
	var entries []T
	for line := range strings.SplitSeq(text, "\n") {
		if entry, ok := parse(strings.Split(line, ":")); ok {
			entries = append(entries, entry)
		}
	}
	return entries
}

func parseUser(f []string) (User, bool) {
	if len(f) != 7 {
		return User{}, false
	}
	uid, uidOK := parseID(f[2])
	gid, gidOK := parseID(f[3])
	return User{Name: f[0], password: f[1], UID: uid, GID: gid, Comment: f[4], Home: f[5], Shell: f[6]}, uidOK && gidOK
}

func parseGroup(f []string) (Group, bool) {
	if len(f) != 4 {
		return Group{}, false
	}
	gid, ok := parseID(f[2])
	return Group{Name: f[0], GID: gid, Members: strings.FieldsFunc(f[3], func(r rune) bool { return r == ',' })}, ok
}
