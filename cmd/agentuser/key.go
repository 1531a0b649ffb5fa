package main

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"agentuser/internal/client/pubkey"
	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/model/keys"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/safetext"
)

func keyCommands(a *app) []*cobra.Command {
	add := &cobra.Command{
		Use:   "add [FILE | KEY]",
		Short: "Register your public keys, from a file, the command line or standard input",
		Long: `Register public keys as yours. Plain ssh on this machine needs none. A key is for
clients that connect over TCP, such as an IDE's own. It opens every project that
you may enter. For ssh on a laptop, see: agentuser ssh-config --help`,
		Example: `  agentuser key add ~/.ssh/id_ed25519.pub
  ssh workstation agentuser key add < ~/.ssh/id_ed25519.pub`,
		RunE: func(cmd *cobra.Command, args []string) error { return a.addKeys(cmd.Context(), args) },
	}

	var asJSON bool
	list := &cobra.Command{
		Use:   "list",
		Short: "List your keys (root sees everyone's)",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.listKeys(cmd.Context(), asJSON) },
	}
	list.Flags().BoolVar(&asJSON, "json", false, "print JSON")

	remove := &cobra.Command{
		Use:   "rm FINGERPRINT | COMMENT | FILE",
		Short: "Remove a key, and end the connections that used it",
		Args:  cobra.ExactArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return a.removeKeys(cmd.Context(), args[0]) },
	}
	return []*cobra.Command{parent("key", "Manage your SSH keys, for IDEs and other machines", add, list, remove), sshConfigCommand(a)}
}

func (a *app) addKeys(ctx context.Context, args []string) error {
	given, err := a.readKeys(args)
	if err != nil {
		return err
	}
	added, err := api.AddKeys.Call(ctx, a.client, given)
	if err != nil {
		return err
	}
	if len(added.Entries) == 0 {
		a.printf("Already registered.\n")
	}
	for _, key := range added.Entries {
		a.printf("Added %s for %s.\n", describeKey(key), key.Holder.Name)
	}
	a.noteKeyAddress(added.Address)
	return nil
}

// readKeys takes files, or one key that was pasted with or without quotes.
func (a *app) readKeys(args []string) ([]keys.Key, error) {
	if pasted := strings.Join(args, " "); strings.Contains(pasted, "AAAA") && strings.ContainsAny(pasted, " \n") {
		return pubkey.Read("the command line", strings.NewReader(pasted))
	}
	if len(args) == 0 || slices.Equal(args, []string{"-"}) {
		if isTerminal(a.in) {
			a.notef("Paste a public key, then press Enter and Ctrl-D.\n")
		}
		return pubkey.Read("standard input", a.in)
	}
	var all []keys.Key
	for _, path := range args {
		found, err := readKeyFile(path)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func readKeyFile(path string) ([]keys.Key, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, hint.Errorf("%w", err).Next("Name a .pub file. If you have no key, make one with: ssh-keygen -t ed25519")
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return pubkey.Read(path, file)
}

func (a *app) listKeys(ctx context.Context, asJSON bool) error {
	list, err := api.ListKeys.Call(ctx, a.client, control.None{})
	switch {
	case err != nil:
		return err
	case asJSON:
		return a.printJSON(append([]keys.Entry{}, list.Entries...))
	case len(list.Entries) == 0:
		a.notef("No keys. Plain ssh on this machine needs none; add one with: agentuser key add FILE.pub\n")
		return nil
	}
	rows := [][]string{{"FINGERPRINT", "TYPE", "USER", "ADDED", "COMMENT"}}
	for _, key := range list.Entries {
		rows = append(rows, []string{key.Fingerprint, key.Type, key.Holder.Name, key.Added.Local().Format(time.DateOnly), key.Comment})
	}
	defer a.noteKeyAddress(list.Address)
	return a.printTable(rows)
}

func (a *app) noteKeyAddress(address string) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		a.notef("The service could not open its TCP port. An admin can choose another as gateway.port in /etc/agentuser/config.toml.\n")
		return
	}
	a.notef("Connect with: ssh -p %s agent-NAME@%s\n", port, host)
}

func (a *app) removeKeys(ctx context.Context, name string) error {
	list, err := api.ListKeys.Call(ctx, a.client, control.None{})
	if err != nil {
		return err
	}
	chosen, err := chooseKeys(list.Entries, name)
	if err != nil {
		return err
	}
	for _, key := range chosen {
		if _, err := api.RemoveKey.Call(ctx, a.client, key.Fingerprint); err != nil {
			return err
		}
		a.printf("Removed %s.\n", describeKey(key))
	}
	return nil
}

// chooseKeys returns the one key with name as its fingerprint or comment, or
// else those that the file called name holds.
func chooseKeys(registered []keys.Entry, name string) ([]keys.Entry, error) {
	for _, matches := range []func(keys.Entry) bool{
		func(e keys.Entry) bool { return e.Fingerprint == name || e.Fingerprint == "SHA256:"+name },
		func(e keys.Entry) bool { return e.Comment == name && name != "" },
	} {
		switch chosen := keysWhere(registered, matches); {
		case len(chosen) == 1:
			return chosen, nil
		case len(chosen) > 1:
			return nil, hint.Errorf("%d keys have the comment %q", len(chosen), name).Next("Name one by its fingerprint, from: agentuser key list")
		}
	}
	held, _ := readKeyFile(name) // it need not be a file
	chosen := keysWhere(registered, func(e keys.Entry) bool {
		return slices.ContainsFunc(held, func(k keys.Key) bool { return k.Fingerprint == e.Fingerprint })
	})
	if len(chosen) == 0 {
		return nil, hint.Errorf("you have no key %q", safetext.Clip(name, 100)).Next("See your keys with: agentuser key list")
	}
	return chosen, nil
}

func keysWhere(entries []keys.Entry, matches func(keys.Entry) bool) []keys.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e keys.Entry) bool { return !matches(e) })
}

func describeKey(key keys.Entry) string {
	if key.Comment == "" {
		return key.Fingerprint
	}
	return key.Fingerprint + " (" + key.Comment + ")"
}
