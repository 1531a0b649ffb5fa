package tests

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"agentuser/internal/model/keys"
	"agentuser/internal/model/policy"
	"agentuser/internal/sys/layout"
)

var keyPort = fmt.Sprint(policy.DefaultConfig().Port)

// keyNew makes a key pair in who's home, and returns the private key's path.
func keyNew(t *testing.T, who person, kind string) string {
	t.Helper()
	path := who.home() + "/" + unique("key")
	who.run(t, "ssh-keygen", "-q", "-t", kind, "-N", "", "-C", kind+" of "+string(who), "-f", path).ok()
	return path
}

// keyLogin prepares a login over TCP, as from a client that knows no drop-in.
func keyLogin(p *project, who person, script string, flags ...string) *command {
	return who.command(p.t, slices.Concat([]string{
		"ssh", "-F", "/dev/null", "-p", keyPort, "-o", "HostKeyAlias=agentuser", "-o", "GlobalKnownHostsFile=" + layout.KnownHosts,
	}, flags, []string{p.account() + "@127.0.0.1", script})...)
}

func TestKeyOpensTheTCPPortAndItsRemovalClosesIt(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p, key := newProject(t), keyNew(t, alice, "ed25519")
	listening := func() string { return root.sh(t, `ss -Hltn "sport = $1" | awk '{print $4}'`, keyPort).text() }
	if got := listening(); got != "" {
		t.Fatalf("without a key, something listens on %s", got)
	}
	alice.agentuser(t, "key", "add", key+".pub").ok().says("Added SHA256:", "-p "+keyPort)
	for address := range strings.FieldsSeq(listening()) {
		if host, _, _ := net.SplitHostPort(address); !net.ParseIP(host).IsLoopback() {
			t.Errorf("listens on %s", address)
		}
	}
	client := keyLogin(p, alice, "echo ready; exec sleep 600", "-i", key).start()
	client.expect("ready")

	alice.agentuser(t, "key", "rm", key+".pub").ok()
	client.wait().require(client.ProcessState.ExitCode() != 0, "the key's session cut off")
	keyLogin(p, alice, "true", "-i", key).run().fails("Connection refused")
}

func TestKeyLoginsOutlastStalledStrangersAndARestart(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p, key := newProject(t), keyNew(t, alice, "ed25519")
	squatter, err := net.Listen("tcp", "127.0.0.1:"+keyPort)
	must(t, err)
	alice.agentuser(t, "key", "add", key+".pub").fails("cannot listen", "agentuser key list")
	must(t, squatter.Close())
	alice.agentuser(t, "key", "list").ok().says("-p " + keyPort)

	for range 200 {
		stalled, err := net.Dial("tcp", "127.0.0.1:"+keyPort)
		must(t, err)
		defer stalled.Close()
		_, _ = stalled.Read(make([]byte, 1)) // it has been accepted, and says nothing
	}
	keyLogin(p, alice, "true", "-i", key).run().ok()

	sshStopService(t)
	root.agentuser(t, "setup").ok()
	keyLogin(p, alice, "true", "-i", key).run().ok()
	alice.agentuser(t, "log", p.name, "--json").ok().lacks(`"refused"`)
	keyLogin(p, alice, "true").run().fails("needs a key")
	eventually(t, "the refusal is logged", func() bool {
		return strings.Contains(alice.agentuser(t, "log", p.name, "--json").text(), `"refused"`)
	})
}

func TestKeyThatSignedIsTheIdentity(t *testing.T) {
	t.Parallel()
	owner, stranger := newPerson(t), newPerson(t)
	p := newFolder(t, owner)
	p.provision().ok()
	// Every private key is in the owner's hands, and every connection is the
	// owner's: only the keys differ.
	unregistered, strangers := keyNew(t, owner, "ed25519"), keyNew(t, owner, "ed25519")
	stranger.command(t, "agentuser", "key", "add").input(owner.run(t, "cat", strangers+".pub").text()).run().ok()
	for _, kind := range []string{"ed25519", "ecdsa", "rsa"} {
		key := keyNew(t, owner, kind)
		owner.agentuser(t, "key", "add", key+".pub").ok()
		keyLogin(p, owner, "id -un", "-i", unregistered, "-i", key).run().prints(p.account()).lacks("key add")
	}
	keyLogin(p, owner, "true").run().fails("needs a key", "agentuser key add")
	keyLogin(p, owner, "true", "-i", unregistered).run().fails("needs a key", "agentuser key add")
	keyLogin(p, owner, "true", "-i", strangers).run().fails("agentuser: ", p.name)

	// The owner's public key is offered and accepted, but the stranger's signs.
	offered := keyNew(t, owner, "ed25519") + ".pub"
	owner.sh(t, `agentuser key add "$1"; rm "${1%.pub}"; chmod 600 "$1"`, offered).ok()
	keyLogin(p, owner, "true", "-v", "-i", offered, "-i", strangers).run().fails("Server accepts key: "+offered, "agentuser: ")

	owner.agentuser(t, "share", p.name, string(stranger)).ok()
	keyLogin(p, owner, "echo guest", "-i", offered, "-i", strangers).run().prints("guest")
	for line := range strings.Lines(owner.agentuser(t, "log", p.name, "--json").text()) {
		if strings.Contains(line, "echo guest") && strings.Contains(line, `"human":"`+string(stranger)+`"`) {
			return
		}
	}
	t.Error("the log does not give the session to the key's holder")
}

func TestKeyWorksThroughProxyJump(t *testing.T) {
	t.Parallel()
	p, _ := sshServers(t)
	key := keyNew(t, p.owner, "ed25519")
	p.owner.sh(t, `ssh openssh agentuser key add <"$1.pub"`, key).ok()
	p.owner.run(t, "ssh", "-J", "openssh", "-p", keyPort, "-i", key, "-o", "StrictHostKeyChecking=accept-new",
		"-o", "UserKnownHostsFile=~/.ssh/jumped", p.account()+"@127.0.0.1", "id -un").prints(p.account())
}

func TestKeyCommandsTouchOnlyTheCallersKeys(t *testing.T) {
	t.Parallel()
	newProject(t) // for the service
	who := newPerson(t)
	key := keyNew(t, who, "ed25519")
	listed := func(as person) (entries []keys.Entry) {
		as.agentuser(t, "key", "list", "--json").ok().decode(&entries)
		return slices.DeleteFunc(entries, func(e keys.Entry) bool { return e.Holder.Name != string(who) })
	}
	who.agentuser(t, "key", "list", "--json").prints("[]")
	who.agentuser(t, "key", "add", key).fails("private key", ".pub").lacks("BEGIN")
	who.agentuser(t, "key", "add", "missing.pub").fails("ssh-keygen")
	who.sh(t, `agentuser key add $(cat "$1.pub")`, key).ok().says("Added")
	who.agentuser(t, "key", "add", key+".pub").ok().says("Already registered")
	fingerprint := strings.Fields(who.run(t, "ssh-keygen", "-lf", key).text())[1]
	who.agentuser(t, "key", "list").ok().says(fingerprint, "ed25519 of "+string(who))

	bob.agentuser(t, "key", "add", who.run(t, "cat", key+".pub").text()).fails("someone else has registered")
	bob.agentuser(t, "key", "rm", fingerprint).fails("you have no key")
	if len(listed(bob)) != 0 || len(listed(root)) != 1 {
		t.Errorf("bob sees %v and root sees %v", listed(bob), listed(root))
	}
	who.agentuser(t, "key", "rm", "ed25519 of "+string(who)).ok().says("Removed " + fingerprint)
	who.agentuser(t, "key", "list", "--json").prints("[]")
}
