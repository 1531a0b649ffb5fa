package login

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"

	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/pathinfo"
	"agentuser/internal/sys/people"
)

// sshdRules are the settings that sshd has in effect for one user, by their names in lower case.
type sshdRules map[string][]string

// readSSHD returns those for a client on loopback, as ours are, and none if the machine has no sshd.
func readSSHD(ctx context.Context, user people.User) (sshdRules, error) {
	programs := slices.DeleteFunc([]string{"/usr/local/sbin/sshd", "/usr/sbin/sshd"}, func(path string) bool { return !pathinfo.IsProgram(path) })
	if len(programs) == 0 {
		return nil, nil
	}
	// Even to print its settings, an sshd that has never run wants this folder, and some host key.
	if err := os.MkdirAll("/run/sshd", 0o755); err != nil {
		return nil, err
	}
	out, err := exec.CommandContext(ctx, programs[0], "-T", "-h", layout.HostKey, "-C", "user="+user.Name+",host=localhost,addr=127.0.0.1").Output()
	if err != nil {
		return nil, hint.Errorf("sshd cannot say who may log in: %w", err).Next("An administrator can see why with: sudo sshd -t")
	}
	rules := sshdRules{}
	for line := range strings.Lines(string(out)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		rules[strings.ToLower(name)] = append(rules[strings.ToLower(name)], value)
	}
	return rules, nil
}

func (r sshdRules) is(name, value string) bool { return slices.Contains(r[name], value) }

// refusal gives an entry for some hosts the benefit of the doubt, as a client may have come through a tunnel from any.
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
		r.is("forcecommand", "internal-sftp"), user.UID == 0 && r.is("permitrootlogin", "no"):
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
