package login

import (
	"context"
	"errors"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"

	"agentuser/internal/sys/people"
)

// sshdRules are the settings that sshd has in effect for one user, by their names in lower case.
type sshdRules map[string][]string

// readSSHD returns none if the machine has no sshd that could start.
func readSSHD(ctx context.Context, user people.User) sshdRules {
	out, _ := exec.CommandContext(ctx, "/usr/bin/env", "PATH=/usr/local/sbin:/usr/sbin:/usr/bin", "sshd",
		"-T", "-C", "user="+user.Name+",host=localhost,addr=127.0.0.1").Output()
	rules := sshdRules{}
	for line := range strings.Lines(string(out)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		rules[strings.ToLower(name)] = append(rules[strings.ToLower(name)], value)
	}
	return rules
}

func (r sshdRules) is(name, value string) bool { return slices.Contains(r[name], value) }

// refusal refuses those whom sshd would from any address. A client of ours has come through a tunnel, from one that is not known.
func (r sshdRules) refusal(ctx context.Context, user people.User) (string, error) {
	var groups []string
	if len(r["allowgroups"])+len(r["denygroups"]) > 0 {
		for _, gid := range user.Groups {
			group, err := people.GroupByName(ctx, strconv.FormatUint(uint64(gid), 10))
			if err == nil {
				groups = append(groups, group.Name)
			} else if !errors.Is(err, people.ErrUnknown) {
				return "", err
			}
		}
	}
	var allowed, denied []string
	for _, entry := range r["allowusers"] {
		name, _ := splitHost(entry)
		allowed = append(allowed, name)
	}
	for _, entry := range r["denyusers"] {
		if name, host := splitHost(entry); host == "*" {
			denied = append(denied, name)
		}
	}
	switch {
	case matches(denied, user.Name), allowed != nil && !matches(allowed, user.Name),
		matches(r["denygroups"], groups...), r["allowgroups"] != nil && !matches(r["allowgroups"], groups...),
		user.UID == 0 && r.is("permitrootlogin", "no"):
		return "sshd's configuration shuts it out", nil
	}
	return "", nil
}

func splitHost(entry string) (user, host string) {
	if at := strings.LastIndexByte(entry, '@'); at >= 0 {
		return entry[:at], entry[at+1:]
	}
	return entry, "*"
}

// matches takes sshd's patterns, in which only * and ? are special.
func matches(patterns []string, names ...string) bool {
	literal := strings.NewReplacer(`\`, `\\`, `[`, `\[`)
	for _, pattern := range patterns {
		for _, name := range names {
			if found, _ := path.Match(literal.Replace(pattern), name); found { // it is valid
				return true
			}
		}
	}
	return false
}
