package tests

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"agentuser/internal/sys/layout"
	"agentuser/tests/workstation"
)

// netFetch runs curl in the sandbox. A 403 is a failure that still shows its body.
func netFetch(p *project, args string) result {
	p.t.Helper()
	out := p.ssh("curl -sS --fail-with-body " + args)
	if out.status != 0 {
		out.stderr += out.stdout
	}
	return out
}

func netMode(mode string, allow ...string) string {
	return fmt.Sprintf("[network]\nmode = %q\nallow = [%s]\n", mode, strings.ReplaceAll(strings.Trim(fmt.Sprintf("%q", allow), "[]"), " ", ", "))
}

func netEcho(c net.Conn) { _, _ = io.Copy(c, c) }

func TestTheAllowlistIsOnByDefaultAndHoldsClaude(t *testing.T) {
	t.Parallel()
	claude, other := namedHost(t, "api.anthropic.com", nil), newHost(t, nil)
	p := newProject(t)
	netFetch(p, "https://"+claude.name).ok().says("hello from")
	netFetch(p, "https://"+other.name).fails("access denied")
	netFetch(p, "http://"+workstation.Public).fails("not on the allowlist")
}

func TestARefusalSaysWhatWouldPermitItAndIsLogged(t *testing.T) {
	t.Parallel()
	h, p := newHost(t, nil), newProject(t)
	remedy := "agentuser allow " + p.name + " " + h.name
	netFetch(p, "http://"+h.name).fails("403", remedy)
	p.sshCommand(alice, "curl -s https://"+h.name).terminal().wait().says("refused "+h.name+":443", remedy)
	alice.agentuser(t, "log", p.name).ok().says(h.name+":80", h.name+":443", "refused", "alice")
	if world.wasAsked(h.name) {
		t.Error("the refused name was looked up")
	}

	alice.sh(t, remedy).ok().says(h.name)
	p.sshCommand(alice, "curl -s https://"+h.name).terminal().wait().ok().says("hello from").lacks("refused")
}

func TestNetworkModes(t *testing.T) {
	t.Parallel()
	listed, unlisted, lan := newHost(t, nil), newHost(t, nil), newHost(t, nil, workstation.LAN)
	p := newProject(t)
	p.setPolicy(netMode("none", listed.name))
	netFetch(p, "http://"+listed.name).fails("mode is none")
	alice.agentuser(t, "allow", p.name, "more.example.com").ok().says("mode is none")

	p.setPolicy(netMode("ask", listed.name))
	netFetch(p, "https://"+listed.name).ok()
	netFetch(p, "http://"+unlisted.name).fails("nobody is watching")

	p.setPolicy(netMode("public"))
	netFetch(p, "https://"+unlisted.name).ok()
	netFetch(p, "http://"+lan.name).fails("not public", "agentuser allow "+p.name+" "+workstation.LAN)
	netFetch(p, "http://"+workstation.Own).fails("this machine's own")
	netFetch(p, "-g 'http://[::ffff:"+workstation.LAN+"]'").fails("not public")
}

func TestAnAllowedHostCannotFrontForAnother(t *testing.T) {
	t.Parallel()
	allowed, other := newHost(t, nil), newHost(t, nil)
	p := newProject(t, "--allow", allowed.name)
	through := " --connect-to ::" + allowed.name + ": "
	netFetch(p, through+"https://"+other.name).fails("access denied")
	netFetch(p, "http://"+allowed.name+" --next --fail-with-body -H 'Host: "+other.name+"' http://"+allowed.name).
		fails("hello from "+allowed.name, "refused "+other.name)
	if len(other.requests()) > 0 {
		t.Error("the other host got a request")
	}
	alice.agentuser(t, "allow", p.name, other.name).ok()
	netFetch(p, through+"https://"+other.name).ok().prints("hello from " + other.name)
}

func TestANameThatMovesToAPrivateAddressIsRefused(t *testing.T) {
	t.Parallel()
	h := newHost(t, nil)
	p := newProject(t, "--allow", h.name)
	netFetch(p, "http://"+h.name).ok()
	h.moveTo(workstation.LAN)
	eventually(t, "the filter to look the name up again", func() bool { return netFetch(p, "http://"+h.name).status != 0 })
	netFetch(p, "http://"+h.name).fails("not public")
	alice.agentuser(t, "allow", p.name, "192.168.77.0/24").ok()
	netFetch(p, "http://"+h.name).ok()
}

func TestLocalhostGrantsOneHostService(t *testing.T) {
	t.Parallel()
	var ports []string
	for range 2 {
		service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "the machine's") }))
		defer service.Close()
		ports = append(ports, strconv.Itoa(service.Listener.Addr().(*net.TCPAddr).Port))
	}
	p := newProject(t, "--allow", "localhost:"+ports[0])
	netFetch(p, "http://localhost:"+ports[0]).ok().prints("the machine's")
	netFetch(p, "http://localhost:"+ports[1]).exits(7)
}

func TestIPv6WorksAndUDPFailsFast(t *testing.T) {
	t.Parallel()
	h := newHost(t, nil, workstation.PublicV6)
	p := newProject(t, "--allow", h.name)
	netFetch(p, "https://"+h.name).ok()
	address := "[" + workstation.PublicV6 + "]"
	alice.agentuser(t, "allow", p.name, address).ok()
	netFetch(p, "-6 --connect-to '::"+address+"' https://"+h.name).ok()
	p.ssh("echo quic >/dev/udp/" + h.name + "/443").fails("Operation not permitted")
	p.ssh("echo local >/dev/udp/127.0.0.1/443").ok()
}

func TestAllowAndRevokeActOnARunningSession(t *testing.T) {
	t.Parallel()
	h, port, p := newHost(t, nil), serveOutside(t, workstation.Public, netEcho), newProject(t)
	host := fmt.Sprintf("%s:%d", h.name, port)
	shell := p.sshCommand(alice, "bash 2>&1").start()
	ping := fmt.Sprintf("exec 3<>/dev/tcp/%s/%d; echo ping >&3; head -1 <&3; echo status $?\n", h.name, port)
	shell.send("(" + strings.TrimSpace(ping) + "); echo tried\n")
	if before := shell.expect("tried"); strings.Contains(before, "ping") {
		t.Fatalf("reached before it was allowed: %s", before)
	}

	bob.agentuser(t, "allow", p.name, host).exits(1)
	alice.agentuser(t, "allow", p.name, host).ok()
	shell.send(ping + "cat <&3\n")
	shell.expect("ping\nstatus 0")

	alice.agentuser(t, "revoke", p.name, host).ok().says(host)
	shell.expect("Connection reset")
	alice.agentuser(t, "log", p.name).ok().says("revoked")
}

func TestAllowReadsHostsAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	h := namedHost(t, "xn--bcher-kva.example.com", nil)
	p := newProject(t)
	before := root.run(t, "cat", layout.Policy(p.name)).text()
	for text, reason := range map[string]string{"*": "everything", "*.com": "too broad", "two words": "cannot contain", "localhost": "needs a port"} {
		alice.agentuser(t, "allow", p.name, "fine.example.com", text).fails(reason)
	}
	root.run(t, "cat", layout.Policy(p.name)).prints(before)

	alice.agentuser(t, "allow", p.name, " https://me:hunter2@BÜCHER.example.com./shelf?x=1 ").ok().says(h.name)
	alice.agentuser(t, "allow", p.name, h.name).ok().says("Nothing changed")
	alice.agentuser(t, "log", p.name, "--json").ok().says(h.name).lacks("hunter2")
	netFetch(p, "https://"+h.name).ok()
	alice.agentuser(t, "revoke", p.name, "Bücher.Example.com").ok().says(h.name)
	netFetch(p, "https://"+h.name).fails("access denied")
}

func TestTheOwnerAnswersInWatch(t *testing.T) {
	t.Parallel()
	h, p := newHost(t, nil), newProject(t)
	p.setPolicy(netMode("ask"))
	watch := alice.command(t, "agentuser", "watch", p.name).tmux()
	watch.expect("Sessions (0)")
	ask := func(key string) result {
		t.Helper()
		curl := p.sshCommand(alice, "curl -sS http://"+h.name).start()
		watch.expect(p.name + " wants " + h.name + ":80")
		watch.expect("curl -sS")
		eventually(t, "the answer to be taken", func() bool { // a key is ignored while a question is brand new
			watch.press(key)
			return !strings.Contains(watch.text(), " wants ")
		})
		return curl.wait()
	}
	ask("n").says("declined by the owner")
	if world.wasAsked(h.name) {
		t.Error("the name was looked up without approval")
	}
	ask("o").says("hello from")
	ask("a").says("hello from")
	watch.expect("allowed " + h.name + ":80  on the allowlist")
	root.run(t, "cat", layout.Policy(p.name)).says(h.name)

	waiting := p.sshCommand(alice, "curl -sS http://other."+h.name).start()
	watch.expect("wants other.")
	watch.press("q")
	waiting.wait().says("nobody is watching")
	netFetch(p, "https://"+h.name).ok()
}

func TestWatchWithoutATerminalPrintsLinesAndAnswersNothing(t *testing.T) {
	t.Parallel()
	h, p := newHost(t, nil), newProject(t)
	p.setPolicy(netMode("ask"))
	bob.agentuser(t, "watch", p.name).exits(1)
	watch := alice.command(t, "agentuser", "watch", p.name).start()
	eventually(t, "a refusal to be shown", func() bool {
		netFetch(p, "http://"+h.name).fails("nobody is watching")
		return strings.Contains(watch.stdout.String(), "refused "+h.name+":80")
	})
}

func TestTheAdminsProxyAndDeniedHosts(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	h, denied := newHost(t, nil), newHost(t, nil)
	tunnels := make(chan string, 16)
	tunnel := func(c net.Conn) {
		request, err := http.ReadRequest(bufio.NewReader(c))
		if err != nil {
			return
		}
		tunnels <- request.Method + " " + request.Host + " " + request.Header.Get("Proxy-Authorization")
		if server, err := net.Dial("tcp", request.Host); err == nil {
			defer server.Close()
			fmt.Fprint(c, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(c, server) }()
			_, _ = io.Copy(server, c)
		}
	}
	ports := map[string]int{
		"http":  serveOutside(t, workstation.LAN, tunnel),
		"https": serveOutside(t, workstation.LAN, func(c net.Conn) { tunnel(tls.Server(c, &tls.Config{GetCertificate: world.ca.certificate})) }),
	}
	p := newProject(t)
	p.setPolicy(netMode("public"))
	for scheme, port := range ports {
		config := fmt.Sprintf("[proxy]\nurl = '%s://me:hunter2@%s:%d'\n[ceiling]\ndenied_hosts = [%q]\n", scheme, workstation.LAN, port, denied.name)
		must(t, os.WriteFile(layout.Config, []byte(config), 0o600))
		netFetch(p, "https://"+h.name).ok()
		if len(tunnels) != 1 || <-tunnels != "CONNECT "+h.name+":443 Basic bWU6aHVudGVyMg==" {
			t.Errorf("the %s proxy did not get one CONNECT with its password", scheme)
		}
	}
	p.ssh("env; cat /proc/*/cmdline; grep -rs hunter[2] /etc /run /tmp ~; true").ok().says("HOME=").lacks("hunter2")
	alice.sh(t, `agentuser show "$1" --json; agentuser log "$1" --json`, p.name).ok().says(h.name).lacks("hunter2")

	alice.agentuser(t, "allow", p.name, denied.name).exits(1)
	netFetch(p, "http://"+denied.name).fails("denied by the administrator")
}

func TestACachedAddressOutlivesTheFilter(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	first, second := newHost(t, nil), newHost(t, nil, workstation.Public2)
	p := newProject(t, "--allow", first.name, "--allow", second.name)
	shell := p.sshCommand(alice, "bash 2>&1").start()
	shell.send("cached=$(getent ahostsv4 " + first.name + " | awk '{print $1; exit}'); echo got $cached\n")
	shell.expect("got 44.128.")

	filter := func() string { return strings.TrimSpace(root.run(t, "pgrep", "-u", layout.FilterUser).stdout) }
	old := filter()
	pid, err := strconv.Atoi(old)
	must(t, err)
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	eventually(t, "another filter", func() bool { now := filter(); return now != "" && now != old })

	shell.send(fmt.Sprintf("curl -sS https://%s; curl -sS --resolve %s:443:$cached https://%[2]s\n", second.name, first.name))
	shell.expect("hello from " + second.name)
	shell.expect("hello from " + first.name)
}

func TestRevokeSaysWhenASecretStillAllowsTheHost(t *testing.T) {
	t.Parallel()
	h := newHost(t, nil)
	p := newProject(t, "--allow", h.name)
	alice.command(t, "agentuser", "secret", "set", p.name, "TOKEN", "--host", h.name).input("made-up-value\n").run().ok()
	alice.agentuser(t, "revoke", p.name, h.name).fails("still allowed", "agentuser secret rm "+p.name+" TOKEN")
	netFetch(p, "https://"+h.name).ok()
	alice.agentuser(t, "secret", "rm", p.name, "TOKEN").ok()
	alice.agentuser(t, "revoke", p.name, h.name).ok()
	netFetch(p, "https://"+h.name).fails("access denied")
}

func TestALocalhostPortInUseInsideCanBeGrantedAgain(t *testing.T) {
	t.Parallel()
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "the machine's") }))
	defer service.Close()
	port, p := strconv.Itoa(service.Listener.Addr().(*net.TCPAddr).Port), newProject(t)
	shell := p.sshCommand(alice, "bash 2>&1").start()
	shell.send("python3 -um http.server " + port + " &\n")
	shell.expect("Serving HTTP")
	alice.agentuser(t, "allow", p.name, "localhost:"+port).fails("address already in use", "agentuser allow "+p.name)
	shell.send("kill $!; wait; echo stopped\n")
	shell.expect("stopped")
	alice.agentuser(t, "allow", p.name, "localhost:"+port).ok()
	shell.send("curl -sS http://localhost:" + port + "\n")
	shell.expect("the machine's")
}
