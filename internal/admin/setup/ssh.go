package setup

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"

	"agentuser/accounts"
	"agentuser/internal/admin/sshconfig"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

const systemSSHConfig = "/etc/ssh/ssh_config"

// installSSH makes the host key if there is none, pins it, and writes the drop-in.
func (r *Result) installSSH(ctx context.Context) error {
	key, err := os.ReadFile(layout.HostKey)
	if errors.Is(err, fs.ErrNotExist) {
		key, err = sshconfig.NewHostKey()
		r.staleService = true
	}
	if err != nil {
		return err
	}
	knownHosts, err := sshconfig.KnownHosts(key)
	if err != nil {
		return hint.Errorf("%s: %w", layout.HostKey, err).Next("Restore it, or remove it and run: sudo agentuser setup")
	}
	foreign, err := foreignAccounts(ctx)
	if err != nil {
		return err
	}
	dropIn, err := sshconfig.DropIn{Binary: r.Binary, KnownHosts: layout.KnownHosts, Foreign: foreign}.Text()
	if err != nil {
		return err
	}
	if err := r.write(hostKeyFile(), key); err != nil {
		return err
	}
	if err := r.write(knownHostsFile(), knownHosts); err != nil {
		return err
	}
	return r.write(dropInFile(), dropIn)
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

// CheckSSH asks the ssh client whether it would take a login to account to the
// service. Unless personal is set, the caller's own ~/.ssh/config is left out.
func CheckSSH(ctx context.Context, account string, personal bool) error {
	ssh, err := findProgram("ssh")
	if err != nil {
		return hint.Errorf("the ssh client is not installed").Next("Install it with: sudo apt-get install openssh-client")
	}
	args := []string{"-G", account + "@localhost"}
	if !personal {
		args = append([]string{"-F", systemSSHConfig}, args...)
	}
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, ssh, args...)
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
	switch {
	case !exists(layout.SSHDropIn):
		return hint.Errorf("%s is missing", layout.SSHDropIn).Next("Run: sudo agentuser setup")
	case personal && CheckSSH(ctx, account, false) == nil:
		return hint.Errorf("your ~/.ssh/config overrides the way to %s@localhost", account).
			Next("Exempt localhost from its ProxyCommand or ProxyJump, for example with: Host * !localhost")
	default:
		return hint.Errorf("ssh does not follow %s", layout.SSHDropIn).
			Next("Make this the first line of %s: Include %s", systemSSHConfig, layout.SSHDropIn)
	}
}
