package sshconfig

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"agentuser/internal/model/sshlogin"
)

// ProxyRole is the argument that makes the agentuser binary act as the
// ProxyCommand, which is in package sshproxy.
const ProxyRole = "proxy"

// DropIn describes the file in /etc/ssh/ssh_config.d.
type DropIn struct {
	// Binary is the absolute path of the installed agentuser.
	Binary string
	// KnownHosts is the absolute path of a world-readable file that holds the
	// result of KnownHosts.
	KnownHosts string
	// Foreign lists the machine's agent-* accounts that are not ours. Logins to
	// them go to the ordinary sshd, as if the drop-in were not there.
	Foreign []string
}

// bothEndsAreTerminals succeeds if its parent, ssh, has a terminal as both
// stdin and stdout.
//
// ssh runs it in the user's $SHELL with its own stdin and stdout on /dev/null,
// so it looks at the parent's through /proc. It opens neither, as opening a
// pipe or a serial line can block. `exec /bin/sh` is the one spelling that
// bash, zsh, fish and tcsh share, and it forks nothing.
const bothEndsAreTerminals = `exec /bin/sh -c 'cd /proc/$PPID/fd 2>/dev/null` +
	` && [ -c 0 ] && [ -c 1 ] && [ ! 0 -ef /dev/null ] && [ ! 1 -ef /dev/null ]` +
	` && { [ 0 -ef 1 ] || [ 0 -ef /dev/tty ] || [ 1 -ef /dev/tty ]; }'`

const sentVariables = "LANG LANGUAGE LC_* COLORTERM NO_COLOR TERM_PROGRAM TERM_PROGRAM_VERSION"

const dropInHeader = `# Written by "agentuser setup", which replaces it. To change an option, set it
# in ~/.ssh/config, which ssh reads first.
`

// blocksFormat uses only options that every build of OpenSSH 7.6 knows: ssh
// complains of any other in every command on the machine, whatever its host.
//
// ProxyUseFdpass stays off. ssh runs the proxy in the user's $SHELL, and with that
// option one byte of a start-up file's greeting ends the login.
// Without it ssh skips a greeting, unless that has over 1,000 lines, a NUL, or a carriage
// return inside a line. Somebody whose shell prints nothing may turn it on, which saves the
// proxy's copying.
const blocksFormat = `
Match %[1]s
    # The kernel tells the service who connected, so no key is needed.
    ProxyCommand %[2]s %[3]s
    PubkeyAuthentication no

    # Either file will do, if the user's configuration names another for one.
    GlobalKnownHostsFile %[5]s
    UserKnownHostsFile %[5]s
    HostKeyAlias %[4]s
    StrictHostKeyChecking yes
    UpdateHostKeys no

    RemoteCommand none
    SendEnv ` + sentVariables + `

    # The connection never leaves the machine. These are the client's fastest.
    HostKeyAlgorithms ecdsa-sha2-nistp256,ssh-ed25519
    KexAlgorithms ecdh-sha2-nistp256
    Ciphers aes128-gcm@openssh.com

# Give a command a terminal if ssh's stdin and stdout are both one. -T still wins.
Match %[1]s exec "%[6]s"
    RequestTTY yes
`

// Text returns the drop-in. The same description always gives the same bytes.
// ssh insists that the file is root's and writable by nobody else.
func (d DropIn) Text() ([]byte, error) {
	for _, path := range []string{d.Binary, d.KnownHosts} {
		if !filepath.IsAbs(path) || strings.IndexFunc(path, needsQuoting) >= 0 {
			return nil, fmt.Errorf("ssh_config cannot name %q: use an absolute path made of letters, digits and ./_+-", path)
		}
	}
	text := []byte(dropInHeader)
	// A HostName may turn a short name into localhost, or localhost into another name.
	for _, host := range []string{"host localhost", "originalhost localhost host *,!localhost"} {
		text = fmt.Appendf(text, blocksFormat,
			"user "+d.users()+" "+host, d.Binary, ProxyRole, sshlogin.HostKeyAlias, d.KnownHosts, bothEndsAreTerminals)
	}
	return text, nil
}

// users returns the pattern list that matches our accounts and their drafts.
func (d DropIn) users() string {
	patterns := []string{"agent-*"}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(d.Foreign))) {
		patterns = append(patterns, "!"+exactly(name))
	}
	return strings.Join(patterns, ",")
}

// exactly returns a pattern for name. A pattern cannot be escaped, but ? stands for any one byte.
func exactly(name string) string {
	pattern := []byte(name)
	for i, b := range pattern {
		if needsQuoting(rune(b)) {
			pattern[i] = '?'
		}
	}
	return string(pattern)
}

// needsQuoting reports whether ssh_config or a shell might give r a meaning.
func needsQuoting(r rune) bool {
	plain := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("./_+-", r)
	return !plain
}
