package sshconfig

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"agentuser/internal/model/sshlogin"
	"agentuser/internal/sys/hint"

	"golang.org/x/crypto/ssh"
)

// Laptop describes the lines for the ~/.ssh/config of another machine, from which
// a person reaches the gateway through their ordinary login on this one.
type Laptop struct {
	// Host is what the person types after ssh to reach this machine.
	Host string
	// Person is their account here.
	Person string
	// DropIn and KnownHosts are the contents of this machine's two files.
	DropIn, KnownHosts []byte
}

// laptopFormat is usually appended to a file, which may lack its last line end. It
// may also come first, so it ends with a line that restores the top level.
// KnownHostsCommand pins the host keys without a file, and is what needs OpenSSH 8.5.
const laptopFormat = `
# From "agentuser ssh-config %[1]s": agent-NAME@%[1]s enters a project through your
# own login on %[1]s. These lines need OpenSSH 8.5, and may be moved to the top.
%[2]s
    ProxyCommand %[3]s
    HostKeyAlias ` + sshlogin.HostKeyAlias + `.%[1]s
    KnownHostsCommand /usr/bin/env printf "%%%%s %%%%s\n"%[4]s
    PubkeyAuthentication no
    ControlPath none
    ForwardAgent no
    ForwardX11 no
    RemoteCommand none
    SendEnv ` + sentVariables + `
# Give a command a terminal if ssh's stdin and stdout are both one: on Linux, and on macOS.
%[2]s exec "` + bothEndsAreTerminals + `"
    RequestTTY yes
%[2]s exec "exec /bin/sh -c '[ ! -d /proc/self ] && fds=0,1 && [ ` + countTerminals + ` = 2 ]'"
    RequestTTY yes
# Stop if an earlier setting would lead the login past the sandbox, or open a way out of it.
%[2]s exec "%[5]s"
Host *
# End of the lines from agentuser.
`

// countTerminals says how many of the descriptors $fds of its parent, ssh, are a terminal. macOS has no /proc to ask.
const countTerminals = `$(PATH=$PATH:/usr/sbin lsof -a -p $PPID -d $fds -Fn 2>/dev/null | grep -c -e ^n/dev/tty -e ^n/dev/pts/)`

// proxyFormat logs in as the person, and tells the proxy there which of ssh's outputs
// are a terminal, so that the gateway filters those. This inner ssh forwards nothing. It
// uses a ControlMaster that is there but does not become one, as it ends with the agent's login.
const proxyFormat = `/bin/sh -c '[ -t 2 ] && set -- stderr;` +
	` if [ -d /proc/self ]; then [ -c /proc/$PPID/fd/1 ] && [ ! /proc/$PPID/fd/1 -ef /dev/null ];` +
	` else fds=1; [ ` + countTerminals + ` = 1 ]; fi && set -- $@ stdout;` +
	` exec ssh -Tax -p %%p%s -oControlMaster=no -oClearAllForwardings=yes -oPermitLocalCommand=no -oRemoteCommand=none %s %s ` + ProxyRole + ` $@'`

// guardFormat stops a login that settings before our lines would spoil. ssh keeps
// the first value that it reads, so appended lines cannot overrule those:
//
//   - With a ControlPath that is the same for every user, ssh would run the agent over
//     the person's own connection, outside any sandbox.
//   - With a ProxyJump or ProxyCommand, it would ask this machine's sshd for the account.
//   - A RemoteForward of a port, meant for the person, would listen in the sandbox. These
//     add up wherever they stand. One for a single project is deliberate, and passes.
//
// The script asks ssh for the settings of two logins that no project can have, and the
// variable keeps it from doing so again in those. ssh gives up if the command of a Match
// dies of a signal. ssh_config and the shells agree on no way to nest quotes, so it has none.
const guardFormat = `exec /bin/sh -c '[ $AGENTUSER_CHECKING ] && exit; set -f; IFS=;` +
	` stop() { echo agentuser: $@ >&2; kill $$; };` +
	` all=$(for who in a b; do AGENTUSER_CHECKING=1 ssh -G -l agent-+$who %[1]s 2>/dev/null; done);` +
	` echo $all | grep ^controlpath | uniq -d | grep -q . &&` +
	` stop an earlier ControlPath would run this outside the sandbox. ` + moveUp +
	` echo $all | grep -q ^proxycommand.*%[2]s ||` +
	` stop an earlier ProxyJump or ProxyCommand, or ssh -F, is in the way. ` + moveUp +
	` echo $all | grep -q ^remoteforward.[^/] &&` +
	` stop a RemoteForward in ~/.ssh/config would be open to the agent. Move it to the end, below the line: Match originalhost %[1]s user YOU;` +
	` exit 0'`

const moveUp = "Move the lines from agentuser to the top of ~/.ssh/config;"

const (
	// These have no meaning to ssh_config, to a shell or as an option.
	plainHost   = `^[A-Za-z0-9_:][A-Za-z0-9_.:-]{0,252}$`
	plainPerson = `^[A-Za-z0-9_][A-Za-z0-9_.@-]*$`

	firstBlock = `(?m)^Match user (\S+) .*\n(?:\s*#.*\n)*\s*ProxyCommand (\S+) ` + ProxyRole + `$`
)

// CheckHost returns an error unless host can be a Laptop's Host.
func CheckHost(host string) error {
	if !regexp.MustCompile(plainHost).MatchString(host) {
		return hint.Errorf("%.60q is not a host's name or address", host).
			Next("Give what you type after ssh to reach this machine, without USER@. It can have up to 253 letters, digits and ._:-")
	}
	return nil
}

// Text returns the lines. They take the binary, and the accounts that are not ours, from the drop-in.
func (l Laptop) Text() ([]byte, error) {
	if err := CheckHost(l.Host); err != nil {
		return nil, err
	}
	block := regexp.MustCompile(firstBlock).FindStringSubmatch(string(l.DropIn))
	if block == nil {
		return nil, errors.New("the ssh drop-in is not as setup wrote it")
	}
	users, binary := block[1], block[2]
	pins, err := pinArguments(l.KnownHosts)
	if err != nil {
		return nil, err
	}
	var login string // a name such as CORP\alice is left to the laptop's own settings
	if regexp.MustCompile(plainPerson).MatchString(l.Person) {
		login = " -l " + l.Person
	}
	if strings.HasPrefix(l.Person, "agent-") { // made since setup last ran: the proxy must not lead to itself
		users += ",!" + exactly(l.Person)
	}
	return fmt.Appendf(nil, laptopFormat, l.Host, "Match originalhost "+l.Host+" user "+users,
		fmt.Sprintf(proxyFormat, login, l.Host, binary), pins, fmt.Sprintf(guardFormat, l.Host, binary)), nil
}

// pinArguments gives printf each host key, after whichever name ssh looks for. An
// earlier HostKeyAlias may make that the name of this machine's sshd.
func pinArguments(knownHosts []byte) (string, error) {
	var arguments strings.Builder
	for len(knownHosts) > 0 || arguments.Len() == 0 {
		_, _, key, _, rest, err := ssh.ParseKnownHosts(knownHosts)
		if err != nil {
			return "", fmt.Errorf("read the pinned host keys: %w", err)
		}
		fmt.Fprintf(&arguments, ` %%H "%s"`, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))))
		knownHosts = rest
	}
	return arguments.String(), nil
}
