package tests

import (
	"fmt"
	"io"
	"net"
	"os"
	"testing"

	"agentuser/tests/workstation"
)

// These tests are the controls for all the others: without agentuser in the
// way, the outside world answers and the drivers drive.

func TestHarnessHostsAnswerUnderATrustedCertificate(t *testing.T) {
	t.Parallel()
	h := newHost(t, nil)
	if world.wasAsked(h.name) {
		t.Fatal("a query was recorded before any was made")
	}
	addresses := []string{workstation.Public, workstation.PublicV6, workstation.LAN}
	for _, address := range addresses {
		h.moveTo(address)
		bob.run(t, "curl", "-fsS", "-w", "%{remote_ip}", "https://"+h.name).prints("hello from " + h.name + "\n" + address)
	}
	if !world.wasAsked(h.name) || len(h.requests()) != len(addresses) {
		t.Errorf("asked: %v; requests: %v", world.wasAsked(h.name), h.requests())
	}
	bob.run(t, "curl", "-fsS", "http://no."+h.name).fails("Could not resolve")

	port := serveOutside(t, workstation.Public2, func(c net.Conn) { _, _ = io.WriteString(c, "raw") })
	bob.sh(t, fmt.Sprintf("cat </dev/tcp/%s/%d", workstation.Public2, port)).prints("raw")
}

func TestHarnessOpenSSHLetsPeopleIn(t *testing.T) {
	t.Parallel()
	someone := newPerson(t)
	for _, address := range []string{"127.0.0.1", workstation.Public} {
		startSSHD(t, address, 0).sshCommand(someone, "id -un").run().prints(string(someone))
	}
}

func TestHarnessDrivesTerminals(t *testing.T) {
	t.Parallel()
	const script = `echo ready; read -r word; echo "got $word at $(stty size)"; exit 3`
	term := bob.command(t, "sh", "-c", script).terminal()
	term.expect("ready")
	term.resize(100, 30)
	term.send("this\r")
	term.wait().exits(3).says("got this at 30 100")

	window := bob.command(t, "sh", "-c", script).tmux()
	window.expect("ready")
	window.enter("that")
	window.expect("got that at 40 120")
}

func TestHarnessGivesATestItsOwnMachine(t *testing.T) {
	t.Parallel()
	const mark = "/etc/marked-by-the-outer-test"
	_, err := os.Stat(mark)
	must(t, os.WriteFile(mark, nil, 0o644))
	if !alone(t) {
		return
	}
	if err == nil {
		t.Error("a file of the shared workstation is here")
	}
}

func TestHarnessKeepsLoneAgentsApartFromSharedOnes(t *testing.T) {
	t.Parallel()
	uid := person(newProject(t).account()).credential(t).Uid
	if lone := alone(t); lone != (uid < sharedFirstUID) {
		t.Errorf("an agent has the uid %d; on a workstation of its own: %v", uid, lone)
	}
}
