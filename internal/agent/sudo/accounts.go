package sudo

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"agentuser/internal/sys/people"
)

// accounts holds the layer's /etc/passwd and /etc/group, the only sources that a sandbox has.
type accounts struct{ passwd, group string }

func readAccounts() (accounts, error) {
	passwd, err := os.ReadFile("/etc/passwd")
	if err != nil {
		return accounts{}, err
	}
	group, err := os.ReadFile("/etc/group")
	return accounts{string(passwd), string(group)}, err
}

func byID(id uint32) string { return "#" + strconv.FormatUint(uint64(id), 10) }

// user finds a name or "#uid".
func (a accounts) user(name string) (people.User, error) {
	for line := range strings.SplitSeq(a.passwd, "\n") {
		user, err := people.ParsePasswd(line)
		if err != nil || name != user.Name && name != byID(user.UID) {
			continue
		}
		user.Groups = []uint32{user.GID}
		for _, g := range a.groups() {
			if slices.Contains(g.members, user.Name) && !slices.Contains(user.Groups, g.GID) {
				user.Groups = append(user.Groups, g.GID)
			}
		}
		if user.Shell == "" {
			user.Shell = "/bin/sh"
		}
		return user, nil
	}
	return people.User{}, fmt.Errorf("unknown user %s", name)
}

type group struct {
	people.Group
	members []string
}

func (a accounts) groups() (all []group) {
	for line := range strings.SplitSeq(a.group, "\n") {
		if g, members, err := people.ParseGroup(line); err == nil {
			all = append(all, group{g, members})
		}
	}
	return all
}

// gid finds a name or "#gid".
func (a accounts) gid(name string) (uint32, error) {
	for _, g := range a.groups() {
		if name == g.Name || name == byID(g.GID) {
			return g.GID, nil
		}
	}
	return 0, fmt.Errorf("unknown group %s", name)
}

// target returns whom the command is to run as.
func (a accounts) target(o *options, caller people.User) (people.User, error) {
	name := o.user
	if name == "" && o.group != "" {
		name = caller.Name
	} else if name == "" {
		name = byID(0)
	}
	user, err := a.user(name)
	if err == nil && o.group != "" {
		if user.GID, err = a.gid(o.group); !slices.Contains(user.Groups, user.GID) {
			user.Groups = append(user.Groups, user.GID)
		}
	}
	if o.keepGroups {
		user.Groups = caller.Groups
	}
	return user, err
}
