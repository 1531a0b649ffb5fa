package tests

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"agentuser/tests/workstation"
)

// sshdPackage is where scripts/deps unpacked the distribution's openssh-server.
const sshdPackage = workstation.Cache + "/sshd"

// An openSSH is OpenSSH's own server, with its distribution's settings. It lets
// anyone in, as any account, who presents its privateKey.
type openSSH struct {
	t       testing.TB
	address string
	port    int
	dir     string
	hostKey string // a line of known_hosts without the host's name
}

var prepareSSHD = sync.OnceValue(func() error {
	rules, err := os.ReadFile(sshdPackage + "/etc/pam.d/sshd")
	if err != nil {
		return err
	}
	if err := os.WriteFile("/etc/pam.d/sshd", rules, 0o644); err != nil {
		return err
	}
	return os.MkdirAll("/run/sshd", 0o755)
})

// startSSHD starts the server on an address of the workstation or of the
// outside world. Port 0 picks a free one.
func startSSHD(t testing.TB, address string, port int) *openSSH {
	t.Helper()
	must(t, prepareSSHD())
	s := &openSSH{t: t, address: address, port: port, dir: "/run/" + unique("sshd")}
	root.sh(t, `getent passwd sshd || useradd --system --home-dir /run/sshd sshd || getent passwd sshd
		mkdir "$1"; cd "$1"
		ssh-keygen -q -t ed25519 -N '' -C '' -f host; ssh-keygen -q -t ed25519 -N '' -f key
		echo "* $(cat host.pub)" >known_hosts
		sed 's/^Subsystem.*sftp.*/Subsystem sftp internal-sftp/' "$2/usr/share/openssh/sshd_config" >config`, s.dir, sshdPackage).ok()
	s.hostKey = root.run(t, "cat", s.dir+"/host.pub").text()

	argv, listen := []string{sshdPackage + "/usr/sbin/sshd"}, net.Listen
	if slices.Contains([]string{workstation.Public, workstation.Public2, workstation.PublicV6, workstation.LAN}, address) {
		argv, listen = append([]string{"nsenter", "--net=/run/netns/outside"}, argv...), workstation.Listen
	}
	if port == 0 {
		l, err := listen("tcp", net.JoinHostPort(address, "0"))
		must(t, err)
		s.port = l.Addr().(*net.TCPAddr).Port
		must(t, l.Close())
	}
	argv = append(argv, "-D", "-e", "-f", s.dir+"/config", "-h", s.dir+"/host", "-p", strconv.Itoa(s.port),
		"-o", "ListenAddress="+address, "-o", "AuthorizedKeysFile="+s.dir+"/key.pub", "-o", "PidFile=none")
	for option, program := range map[string]string{"SshdSessionPath": "sshd-session", "SshdAuthPath": "sshd-auth"} {
		if found, _ := filepath.Glob(sshdPackage + "/usr/lib/openssh/" + program); found != nil { // OpenSSH 9.8 and later
			argv = append(argv, "-o", option+"="+found[0])
		}
	}
	libraries, _ := filepath.Glob(sshdPackage + "/usr/lib/*-linux-*")
	argv = append([]string{"sh", "-c", `exec "$@" 2>&1`, "sh"}, argv...)
	root.command(t, argv...).env("LD_LIBRARY_PATH=" + strings.Join(libraries, ":")).start().expect("Server listening")
	return s
}

// privateKey returns the text of the key that the server accepts.
func (s *openSSH) privateKey() string {
	s.t.Helper()
	return root.run(s.t, "cat", s.dir+"/key").ok().stdout
}

// sshCommand prepares a login of who as themselves.
func (s *openSSH) sshCommand(who person, script string, flags ...string) *command {
	s.t.Helper()
	key := filepath.Join(who.home(), "."+filepath.Base(s.dir))
	if _, err := os.Stat(key); err != nil {
		root.run(s.t, "install", "-m", "600", "-o", string(who), s.dir+"/key", key).ok()
	}
	login := []string{"ssh", "-p", strconv.Itoa(s.port), "-i", key, "-o", "UserKnownHostsFile=" + s.dir + "/known_hosts"}
	return who.command(s.t, slices.Concat(login, flags, []string{s.address, script})...)
}
