package setup

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"

	"agentuser/accounts"
	"agentuser/internal/admin/sshconfig"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/distro"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

const systemSSHConfig = "/etc/ssh/ssh_config"

// installSSH makes the host keys that are missing, pins them, and writes the drop-in.
func (r *Result) installSSH(ctx context.Context) error {
	ecdsaPin, err := r.installHostKey(hostKeyFile(), sshconfig.NewHostKey)
	if err != nil {
		return err
	}
	ed25519Pin, err := r.installHostKey(ed25519HostKeyFile(), sshconfig.NewEd25519HostKey)
	if err != nil {
		return err
	}
	foreign, err := foreignAccounts(ctx)
	if err != nil {
		return err
	}
	dropIn, err := sshconfig.DropIn{Binary: r.Binary, KnownHosts: layout.KnownHosts, Foreign: foreign}.Text()
	if err != nil {
		return err
	}
	if err := r.write(knownHostsFile(), slices.Concat(ecdsaPin, ed25519Pin)); err != nil {
		return err
	}
	return r.write(dropInFile(), dropIn)
}

// installHostKey makes a key unless the file has one, and returns its line of known_hosts.
func (r *Result) installHostKey(file Place, generate func() ([]byte, error)) (pin []byte, err error) {
	key, err := os.ReadFile(file.Path)
	if errors.Is(err, fs.ErrNotExist) {
		key, err = generate()
		r.staleService = true
	}
	if err != nil {
		return nil, err
	}
	if pin, err = sshconfig.KnownHosts(key); err != nil {
		return nil, hint.Errorf("%s: %w", file.Path, err).Next("Restore it, or remove it and run: sudo agentuser setup")
	}
	return pin, r.write(file, key)
}

// foreignAccounts lists the agent-* accounts that no project stands behind.
func foreignAccounts(ctx context.Context) ([]string, error) {
	users, err := accounts.All(ctx)
	if err != nil {
		return nil, err
	}
	var foreign []string
	for _, u := range users {
		if name, ok := strings.CutPrefix(u.Name, layout.AccountPrefix); ok && !store.Exists(name) {
			foreign = append(foreign, u.Name)
		}
	}
	return foreign, nil
}

// CheckDropIn asks the ssh client whether the machine's configuration takes a
// login to account to the service. It reads nobody's own.
func CheckDropIn(ctx context.Context, account string) error {
	ssh, err := findProgram("ssh")
	if err != nil {
		return hint.Errorf("the ssh client is not installed").Next("%s", distro.Install(distro.SSHClient))
	}
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, ssh, "-F", systemSSHConfig, "-G", account+"@localhost")
	cmd.Env, cmd.Stderr = []string{systemPath}, &complaint
	out, err := cmd.Output()
	if err != nil {
		return hint.Errorf("ssh cannot read its configuration: %s", bytes.TrimSpace(complaint.Bytes())).Next("Correct the file that it names.")
	}
	for line := range strings.Lines(string(out)) {
		proxy, isProxy := strings.CutPrefix(strings.TrimSpace(line), "proxycommand ")
		if binary, ours := strings.CutSuffix(proxy, " "+sshconfig.ProxyRole); isProxy && ours {
			if err := CheckBinary(binary); err != nil {
				return hint.Errorf("ssh is set to run %s: %w", binary, err).Next("Run: sudo agentuser setup")
			}
			return nil
		}
	}
	if !exists(layout.SSHDropIn) {
		return hint.Errorf("%s is missing", layout.SSHDropIn).Next("Run: sudo agentuser setup")
	}
	return hint.Errorf("ssh does not follow %s", layout.SSHDropIn).
		Next("Make this the first line of %s: Include %s", systemSSHConfig, layout.SSHDropIn)
}
