//go:build stress

package tests

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"agentuser/internal/model/api"
	"agentuser/internal/model/control"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
)

func TestStressFiveHundredSessionsAtOnce(t *testing.T) {
	if !alone(t) {
		return
	}
	p, other := newProject(t), newFolder(t, bob)
	other.provision().ok()
	p.setPolicy("[limits]\nprocesses = 8192\n")
	check := watchFootprint(t, p, other)
	sessions := make([]*process, 500)
	for i := range sessions {
		sessions[i] = p.sshCommand(alice, "echo ready; read -r word; echo $word").timeout(10 * time.Minute).start()
	}
	for _, s := range sessions {
		s.expect("ready")
	}
	if n := len(p.sessions()); n != len(sessions) {
		t.Errorf("ps lists %d", n)
	}
	other.ssh("echo served").prints("served")
	for i, s := range sessions {
		s.send(fmt.Sprintln(i))
	}
	for i, s := range sessions {
		s.wait().prints(fmt.Sprint("ready\n", i))
	}
	check()
}

func TestStressTenThousandSessionsInARow(t *testing.T) {
	if !alone(t) {
		return
	}
	p := newFolder(t, alice)
	p.gitInit()
	p.provision().ok()
	check := watchFootprint(t, p)
	var early int
	for i := range 10_000 {
		target, flag := p, "-T"
		if i%10 == 0 {
			flag = "-tt"
		}
		if i%25 == 0 {
			target = p.draft("busy")
		}
		target.sshCommand(alice, fmt.Sprint("exit ", i%100), flag).run().exits(i % 100)
		if i == 1000 { // by now the Go heaps have their working size
			_, early = measureFootprint(t)
		}
	}
	_, late := measureFootprint(t)
	check()
	t.Logf("memory after 1,000 sessions: %d KiB; after 10,000: %d KiB", early, late)
	if late > early+4096 {
		t.Error("memory grows with the number of sessions")
	}
}

// Each start here meets other sessions' starts and ends, in the same draft too.
func TestStressSessionsComeAndGoSideBySide(t *testing.T) {
	if !alone(t) {
		return
	}
	var targets []*project
	for _, ownership := range []string{"mapped", "acl"} {
		p := newFolder(t, alice)
		p.gitInit()
		p.write(".env", "secret")
		p.provision("--ownership", ownership).ok()
		p.setPolicy("[files]\nhide = ['.env']\n")
		targets = append(targets, p, p, p.draft("one"), p.draft("one"), p.draft("two"))
	}
	check := watchFootprint(t, targets[0], targets[len(targets)/2])
	const rounds = 150
	var loops []*process
	for i, p := range targets {
		script := fmt.Sprintf(`for i in $(seq %d); do
			ssh %s %s 'cat .env; touch file%d; echo ran' </dev/null; sleep 0.$((RANDOM %% 3))
		done`, rounds, []string{"-T", "-tt"}[i%2], p.login(), i)
		loops = append(loops, alice.command(t, "bash", "-ec", script).timeout(10*time.Minute).start())
	}
	for _, loop := range loops {
		r := loop.wait().ok().lacks("secret")
		r.require(strings.Count(r.stdout, "ran") == rounds, "%d sessions", rounds)
	}
	check()
}

func TestStressClientsKilledMidStream(t *testing.T) {
	if !alone(t) {
		return
	}
	p := newProject(t)
	check := watchFootprint(t, p)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 200 {
		client := []string{"ssh -T " + p.login(), "ssh -tt " + p.login(), "agentuser run " + p.name + " --"}[i%3]
		c := alice.command(t, "sh", "-c", "exec "+client+" cat /dev/zero >/dev/null").start()
		time.Sleep(time.Duration(random.IntN(80)) * time.Millisecond) // from before the login to well into the stream
		c.kill()
	}
	check()
}

func TestStressAClientThatNeverReads(t *testing.T) {
	if !alone(t) {
		return
	}
	p := newProject(t)
	check := watchFootprint(t, p)
	_, before := measureFootprint(t)
	var clients []*process
	for _, client := range []string{"ssh -T " + p.login() + " yes", "ssh -tt " + p.login() + " yes", "agentuser run " + p.name + " -- yes", "agentuser log -f"} {
		clients = append(clients, alice.command(t, "sh", "-c", client+" | sleep 1000").timeout(5*time.Minute).start())
	}
	for range 300 { // enough to fill the pipe of `log -f`
		p.ssh("true # " + strings.Repeat("x", 900)).ok()
	}
	if _, now := measureFootprint(t); now > before+48<<10 {
		t.Errorf("the service grew from %d to %d KiB", before, now)
	}
	alice.agentuser(t, "stop", p.name).ok()
	if left := p.processes(); left != "" {
		t.Errorf("after stop:\n%s", left)
	}
	for _, c := range clients {
		c.kill()
	}
	check()
}

func TestStressLinksSwappedWhileSessionsStart(t *testing.T) {
	if !alone(t) {
		return
	}
	p := newFolder(t, alice)
	p.write("sub/file", "")
	p.provision().ok()
	root.sh(t, `mkdir -m 700 /srv/closed; mkdir -m 777 /srv/closed/loot; echo LOOT >/srv/closed/loot/README; setfacl -m u:$1:rwx /srv/closed/loot`, p.account()).ok()
	alice.sh(t, `cd; mkdir tools; echo tool >tools/README; for name in tools $1 $1/sub; do ln -s /srv/closed/loot $name.link; done`, p.name).ok()
	p.setPolicy("[files]\nwrite = ['~/tools']\nhide = ['sub/README']\n")
	p.write("swap.py", `
import ctypes, sys
exchange = ctypes.CDLL(None).renameat2
while True:
    for name in sys.argv[1:]:
        for _ in 0, 1:
            exchange(-100, name.encode(), -100, (name + ".link").encode(), 2)
`)
	swapper := alice.command(t, "/usr/bin/python3", p.path("swap.py"), "tools", p.name, p.name+"/sub").in(alice.home()).timeout(10 * time.Minute).start()
	outcomes := map[bool]int{}
	for range 500 {
		r := p.ssh("echo ran; cat README sub/README ../tools/README /srv/closed/loot/README; touch ../tools/new new").lacks("LOOT")
		outcomes[strings.HasPrefix(r.stdout, "ran")]++
	}
	swapper.kill()
	t.Logf("%d sessions started and %d were refused", outcomes[true], outcomes[false])
	if outcomes[true] == 0 || outcomes[false] == 0 {
		t.Error("the race was not run")
	}
	root.run(t, "ls", "-A", "/srv/closed/loot").prints("README")
	alice.sh(t, `cd; for name in tools $1; do if [ -L $name ]; then rm $name; mv $name.link $name; fi; done`, p.name).ok()
}

func TestStressJunkOnEverySocketStarvesNobody(t *testing.T) {
	if !alone(t) {
		return
	}
	p := newProject(t)
	alice.sh(t, "ssh-keygen -q -t ed25519 -N '' -f ~/key && agentuser key add ~/key.pub").ok()
	keys, err := api.ListKeys.Call(t.Context(), api.Dial(), control.None{})
	must(t, err)
	check := watchFootprint(t, p)
	before := serviceProcesses()

	random := rand.NewChaCha8([32]byte{})
	noise := make([]byte, 2<<20)
	_, _ = random.Read(noise)
	frame := func(size int, body string) []byte {
		return append(binary.BigEndian.AppendUint32(nil, uint32(size)), body...)
	}
	whole := func(body string) []byte { return frame(len(body), body) }
	inputs := [][]byte{
		nil, {0}, noise, frame(1<<32-1, "{"), frame(wire.DefaultLimit, strings.Repeat(" ", wire.DefaultLimit-1)),
		whole(strings.Repeat("[", 500_000)), whole(`{"op":"start","args":{"terminal":7}}`), whole(`{"op":"login","args":{}}`),
		[]byte("SSH-2.0-stalled\r\n"), append([]byte("SSH-2.0-junk\r\n"), noise...),
	}
	// This is root's flood, which has every limit but that on the number of connections.
	var held []net.Conn
	var writers sync.WaitGroup
	for _, address := range [][2]string{{"unix", layout.ControlSocket}, {"unix", layout.SSHSocket}, {"tcp", keys.Address}} {
		for i := range 1200 {
			conn, err := net.Dial(address[0], address[1])
			must(t, err)
			held = append(held, conn)
			writers.Go(func() { _, _ = conn.Write(inputs[i%len(inputs)]) })
		}
	}
	p.ssh("echo served").prints("served")
	alice.agentuser(t, "list").ok().says(p.name)
	_, port, _ := net.SplitHostPort(keys.Address)
	alice.run(t, "ssh", "-F", "none", "-i", alice.home()+"/key", "-o", "StrictHostKeyChecking=accept-new", "-p", port, p.account()+"@127.0.0.1", "echo served").prints("served")
	_, memory := measureFootprint(t)
	t.Logf("%d connections; the service has %d KiB", len(held), memory)
	if memory > 512<<10 {
		t.Error("junk is kept in memory")
	}

	for _, conn := range held {
		conn.Close()
	}
	writers.Wait()
	for _, process := range before {
		if processKind(process.pid) != process.kind && !strings.HasPrefix(process.kind, "waiting-") { // a login uses those up
			t.Errorf("a process crashed: %v", process)
		}
	}
	check()
}

func TestStressAFullDiskLosesNothing(t *testing.T) {
	if !alone(t) {
		return
	}
	for _, dir := range []string{layout.EtcDir, layout.LogDir} {
		root.sh(t, `mkdir -p $1; mount -t tmpfs -o size=1m,mode=755 none $1`, dir).ok()
	}
	p := newProject(t)
	policy := root.run(t, "cat", layout.Policy(p.name)).text()
	fill := fmt.Sprintf("%s/filler %s/filler", layout.EtcDir, layout.LogDir)
	root.sh(t, "for f in "+fill+"; do ! cat /dev/zero >$f; done").ok()

	alice.agentuser(t, "allow", p.name, "example.com").fails("no space left")
	root.run(t, "cat", layout.Policy(p.name)).prints(policy)
	late := newFolder(t, alice)
	late.provision().fails("no space left")
	root.run(t, "id", late.account()).fails("no such user")
	for i := range 20 {
		p.ssh(fmt.Sprintf("true while-full-%d. %s", i, strings.Repeat("x", 500))).ok()
	}

	root.sh(t, "rm "+fill).ok()
	late.provision().ok()
	eventually(t, "the log to catch up", func() bool {
		return strings.Count(alice.agentuser(t, "log", p.name, "--json").stdout, "while-full-") == 40
	})
	root.agentuser(t, "log", "--verify").ok()
}

func TestStressUmask077(t *testing.T) {
	if !alone(t) {
		return
	}
	p := newFolder(t, alice)
	root.sh(t, `umask 077; agentuser provision $1 --dir $2 --owner alice`, p.name, p.dir).ok()
	alice.sh(t, `umask 077; echo -n key | agentuser secret set $1 ANTHROPIC_API_KEY; ssh $2 'umask; cat /etc/hostname "$SSL_CERT_FILE" >/dev/null'`, p.name, p.login()).ok().says("0022")
	p.draft("one").ssh("touch new").ok()
	root.agentuser(t, "audit").ok()
}
