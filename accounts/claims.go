package accounts

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"agentuser/internal/sys/people"
)

const loginDefsFile = "/etc/login.defs"

// Claim is a use that the machine has for some ids, apart from any ledger.
type Claim struct {
	Span
	// Future means that nobody need have the ids yet, but useradd may give them out.
	Future bool
	Remedy string // a sentence that says how to lift the claim

	detail string
}

// String says who has the ids, as a clause.
func (c Claim) String() string { return c.detail }

// Claims is a list of them.
type Claims []Claim

// On returns the claims on any id of s.
func (all Claims) On(s Span) Claims {
	return slices.DeleteFunc(slices.Clone(all), func(c Claim) bool { return !c.Overlaps(s) })
}

// Have reports whether somebody has id already.
func (all Claims) Have(id uint32) bool {
	return slices.ContainsFunc(all, func(c Claim) bool { return !c.Future && c.Contains(id) })
}

// LocalClaims returns the ids that /etc/subuid, /etc/subgid, /etc/passwd and /etc/group
// give to somebody. It starts no process and asks no directory.
func LocalClaims() (Claims, error) {
	return readClaims(func(database string) (string, error) { return readIfPresent("/etc/" + database) })
}

// AllClaims is LocalClaims with all users and groups that NSS will enumerate, and with
// the ids that /etc/login.defs lets useradd and groupadd give out.
func AllClaims(ctx context.Context) (Claims, error) {
	claims, err := readClaims(func(database string) (string, error) { return people.Getent(ctx, database) })
	if err != nil {
		return nil, err
	}
	text, err := readIfPresent(loginDefsFile)
	return append(claims, futureClaims(text)...), err
}

func readClaims(read func(database string) (string, error)) (claims Claims, err error) {
	subIDs, err := readSubIDs()
	if err != nil {
		return nil, err
	}
	for _, r := range subIDs {
		claims = append(claims, Claim{
			Span: r.Span, detail: fmt.Sprintf("%s has %s in %s", r.owner, r.Span, r.file),
			Remedy: fmt.Sprintf("Give %s other ids in %s.", r.owner, r.file),
		})
	}
	single := func(kind, name, idKind string, id uint32) {
		claims = append(claims, Claim{
			Span: Span{id, 1}, detail: fmt.Sprintf("the %s %s has the %s %d", kind, name, idKind, id),
			Remedy: fmt.Sprintf("Give the %s %s another %s.", kind, name, idKind),
		})
	}
	users, err := read("passwd")
	if err != nil {
		return nil, err
	}
	for _, u := range parseTable(users, parseUser) {
		single("user", u.Name, "uid", u.UID)
		single("user", u.Name, "gid", u.GID)
	}
	groups, err := read("group")
	for _, g := range parseTable(groups, parseGroup) {
		single("group", g.Name, "gid", g.GID)
	}
	return claims, err
}

// futureClaims reads the text of login.defs. The defaults are those of the shadow tools.
func futureClaims(text string) (claims Claims) {
	values := map[string]uint64{
		"UID_MIN": 1000, "UID_MAX": 60000, "SUB_UID_MIN": 100000, "SUB_UID_MAX": 600100000,
		"GID_MIN": 1000, "GID_MAX": 60000, "SUB_GID_MIN": 100000, "SUB_GID_MAX": 600100000,
	}
	for line := range strings.Lines(text) {
		if f := strings.Fields(line); len(f) >= 2 {
			if value, err := strconv.ParseUint(strings.Trim(f[1], `"`), 0, 64); err == nil {
				values[f[0]] = value
			}
		}
	}
	for _, kind := range []string{"UID", "GID", "SUB_UID", "SUB_GID"} {
		first, last := values[kind+"_MIN"], min(values[kind+"_MAX"], math.MaxUint32-1)
		if count, set := values[kind+"_COUNT"]; first > last || set && count == 0 {
			continue
		}
		span := Span{uint32(first), uint32(last - first + 1)}
		claims = append(claims, Claim{
			Span: span, Future: true, detail: fmt.Sprintf("%s_MAX in %s lets new accounts have %s", kind, loginDefsFile, span),
			Remedy: fmt.Sprintf("Lower %s_MAX in %s.", kind, loginDefsFile),
		})
	}
	return claims
}
