package sshconfig_test

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/crypto/ssh"

	"agentuser/internal/admin/sshconfig"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func writeDropIn(t *testing.T, foreign ...string) string {
	t.Helper()
	text := must(sshconfig.DropIn{Binary: "/opt/agentuser", KnownHosts: "/opt/known_hosts", Foreign: foreign}.Text())
	return writeConfig(t, string(text))
}

func writeConfig(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestDropInCatchesOnlyOurLogins(t *testing.T) {
	config := writeDropIn(t, "agent-smith", "agent-a b,\"*\nHost *")
	for destination, want := range map[string]bool{
		"agent-x@localhost":       true,
		"agent-x+fix@localhost":   true,
		"agent-smithy@localhost":  true,
		"agent-smith@localhost":   false,
		"alice@localhost":         false,
		"agent-x@127.0.0.1":       false,
		"agent-x@build.test":      false,
		"myagent-x@localhost":     false,
		"agent-x@localhost.local": false,
	} {
		out, err := exec.Command("ssh", "-G", "-F", config, destination).Output()
		if err != nil {
			t.Fatalf("ssh -G %s: %v", destination, err)
		}
		if got := bytes.Contains(out, []byte("proxycommand /opt/agentuser proxy\n")); got != want {
			t.Errorf("%s uses the proxy: %t, want %t", destination, got, want)
		}
	}
}

func TestDropInCatchesLocalhostWhateverHostNameSays(t *testing.T) {
	config := writeDropIn(t)
	for destination, hostName := range map[string]string{"agent-x@localhost": "%h.corp.test", "agent-x@short": "localhost"} {
		out := must(exec.Command("ssh", "-G", "-F", config, "-o", "HostName="+hostName, destination).Output())
		if !bytes.Contains(out, []byte("proxycommand /opt/agentuser proxy\n")) {
			t.Errorf("%s with the HostName %s does not use the proxy", destination, hostName)
		}
	}
}

func TestDropInNamesNoOptionThatABuildMayLack(t *testing.T) {
	text := strings.ToLower(string(must(os.ReadFile(writeDropIn(t)))) + laptopLines(t, "alice"))
	for _, optional := range []string{"gssapi", "pkcs11", "securitykey", "compression"} {
		if strings.Contains(text, optional) {
			t.Errorf("the drop-in mentions %s", optional)
		}
	}
}

func laptopLines(t *testing.T, person string, foreign ...string) string {
	t.Helper()
	pin := must(sshconfig.KnownHosts(must(sshconfig.NewHostKey())))
	return string(must(sshconfig.Laptop{Host: "localhost", Person: person, DropIn: must(os.ReadFile(writeDropIn(t, foreign...))), KnownHosts: pin}.Text()))
}

func TestLaptopLeavesOrdinaryAccountsAlone(t *testing.T) {
	config := writeConfig(t, laptopLines(t, "agent-me", "agent-smith"))
	for user, want := range map[string]bool{"agent-x": true, "agent-smith": false, "agent-me": false, "alice": false} {
		cmd := exec.Command("ssh", "-G", "-F", config, user+"@localhost")
		cmd.Env = append(os.Environ(), "AGENTUSER_CHECKING=1") // the check would read the real ~/.ssh/config
		if got := bytes.Contains(must(cmd.Output()), []byte(" /opt/agentuser proxy ")); got != want {
			t.Errorf("%s uses the proxy: %t, want %t", user, got, want)
		}
	}
	if text := laptopLines(t, `CORP\alice`); strings.Contains(text, "CORP") {
		t.Errorf("a name that a shell would change is in:\n%s", text)
	}
}

func TestTerminalIsRequestedOnlyWhenBothEndsAreOne(t *testing.T) {
	t.Run("drop-in", func(t *testing.T) { testTerminalRequest(t, writeDropIn(t), "sh", "bash", "zsh", "fish", "tcsh") })

	// Of a laptop's lines, this keeps the first Match and the one for macOS, and has that one find no /proc.
	var blocks []string
	for line := range strings.Lines(laptopLines(t, "alice")) {
		if strings.HasPrefix(line, "Match") && (blocks == nil || strings.Contains(line, "lsof")) {
			blocks = append(blocks, strings.Replace(line, "/proc/self", "/proc/none", 1))
		}
	}
	t.Run("lsof", func(t *testing.T) { testTerminalRequest(t, writeConfig(t, strings.Join(blocks, "")), "zsh", "tcsh") })
}

func testTerminalRequest(t *testing.T, config string, shells ...string) {
	master, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer master.Close()
	defer terminal.Close()
	go io.Copy(io.Discard, master) //nolint:errcheck // ends when the terminal closes
	null := must(os.OpenFile(os.DevNull, os.O_RDWR, 0))
	defer null.Close()
	zero := must(os.Open("/dev/zero"))
	defer zero.Close()
	file := must(os.Create(filepath.Join(t.TempDir(), "file")))
	defer file.Close()

	// A nil stream becomes a pipe.
	cases := []struct {
		name          string
		stdin, stdout *os.File
		want          bool
	}{
		{"terminal", terminal, terminal, true},
		{"piped out", terminal, nil, false},
		{"piped in", nil, terminal, false},
		{"to a file", terminal, file, false},
		{"to /dev/null", terminal, null, false},
		{"from /dev/zero", zero, terminal, false},
		{"both /dev/null", null, null, false},
		{"both one file", file, file, false},
	}
	for _, shell := range shells {
		for _, c := range cases {
			t.Run(shell+"/"+c.name, func(t *testing.T) {
				cmd := exec.Command("ssh", "-vv", "-G", "-F", config, "agent-x@localhost", "true")
				cmd.Env = []string{"SHELL=" + must(exec.LookPath(shell)), "HOME=" + t.TempDir(), "PATH=/usr/bin:/bin"}
				var log strings.Builder
				cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(""), io.Discard, &log
				if c.stdin != nil {
					cmd.Stdin = c.stdin
				}
				if c.stdout != nil {
					cmd.Stdout = c.stdout
				}
				if err := cmd.Run(); err != nil {
					t.Fatalf("%v\n%s", err, &log)
				}
				// The log has a verdict for each Match line, and two are for this host.
				if got := strings.Count(log.String(), "match found") == 2; got != c.want {
					t.Errorf("terminal requested: %t, want %t\n%s", got, c.want, &log)
				}
				for line := range strings.Lines(log.String()) {
					if !strings.HasPrefix(line, "debug") && !strings.HasPrefix(line, "OpenSSH_") && !strings.HasPrefix(line, "Pseudo-terminal") {
						t.Errorf("the shell complained: %s", line)
					}
				}
			})
		}
	}
}

func TestDropInRefusesPathsThatAShellWouldReinterpret(t *testing.T) {
	for _, path := range []string{"agentuser", "", "/opt/my tools/agentuser", "/opt/$(id)", "/opt/%h", "/a\nHost *"} {
		if _, err := (sshconfig.DropIn{Binary: path, KnownHosts: "/k"}).Text(); err == nil {
			t.Errorf("accepted the binary %q", path)
		}
		if _, err := (sshconfig.DropIn{Binary: "/b", KnownHosts: path}).Text(); err == nil {
			t.Errorf("accepted the known_hosts %q", path)
		}
	}
}

func TestKnownHostsPinsTheHostKey(t *testing.T) {
	key := must(sshconfig.NewHostKey())
	_, hosts, pinned, _, _, err := ssh.ParseKnownHosts(must(sshconfig.KnownHosts(key)))
	if err != nil {
		t.Fatal(err)
	}
	if want := must(ssh.ParsePrivateKey(key)).PublicKey(); !bytes.Equal(pinned.Marshal(), want.Marshal()) || hosts[0] != "agentuser" {
		t.Errorf("pinned %s for %q", ssh.FingerprintSHA256(pinned), hosts)
	}
	if _, err := sshconfig.KnownHosts(key[:len(key)/2]); err == nil {
		t.Error("accepted a truncated key")
	}
}
