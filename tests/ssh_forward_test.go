package tests

import (
	"io"
	"net"
	"net/http"
	"testing"
)

// sshHostServer serves HTTP on the workstation's own loopback.
func sshHostServer(t *testing.T, host string) (port string) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	must(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "the host") })}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return port
}

// sshGet asks target for its front page, through a forward.
func sshGet(p *project, target, host string) result {
	p.t.Helper()
	return p.sshCommand(p.owner, "", "-W", target).input("GET / HTTP/1.0\r\nHost: " + host + "\r\n\r\n").run()
}

func TestSSHForwardsNeverReachTheHostsLoopback(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	four, six := sshHostServer(t, "127.0.0.1"), sshHostServer(t, "::1")
	for _, target := range []string{"127.0.0.1:" + four, "localhost:" + four, "0.0.0.0:" + four, "[::1]:" + six, "localhost:" + six} {
		sshGet(p, target, "localhost").fails("in the sandbox", "connection refused").lacks("the host")
	}
	alice.agentuser(t, "allow", p.name, "localhost:"+four).ok()
	sshGet(p, "localhost:"+four, "localhost").ok().says("the host")
}

func TestSSHForwardsToOtherHostsObeyThePolicy(t *testing.T) {
	t.Parallel()
	allowed, other := newHost(t, nil), newHost(t, nil)
	p := newProject(t, "--allow", allowed.name)
	sshGet(p, allowed.name+":80", allowed.name).ok().says("hello from " + allowed.name)
	sshGet(p, other.name+":80", other.name).says("403", "agentuser allow").lacks("hello")
	if world.wasAsked(other.name) {
		t.Error("the refused name was looked up outside")
	}
}

func TestSSHRemoteForwardListensOnlyInItsProject(t *testing.T) {
	t.Parallel()
	p, neighbour, port := newProject(t), newProject(t), sshPort()
	forward := "*:" + port + ":127.0.0.1:" + sshHostServer(t, "127.0.0.1")
	p.sshCommand(alice, "echo ready; exec sleep 600", "-o", "ExitOnForwardFailure=yes", "-R", forward).start().expect("ready")
	fetch := "curl -sS http://127.0.0.1:" + port
	p.ssh(fetch).prints("the host")
	neighbour.ssh(fetch).fails("connect")
	alice.sh(t, fetch).fails("connect")
}

func TestSSHForwardsEndWhenTheProjectIsStopped(t *testing.T) {
	t.Parallel()
	p, port := newProject(t), sshPort()
	client := p.sshCommand(alice, "", "-N", "-R", port+":127.0.0.1:"+sshHostServer(t, "127.0.0.1")).start()
	fetch := "curl -sS http://127.0.0.1:" + port
	eventually(t, "the forward works", func() bool { return p.ssh(fetch).stdout == "the host" })
	alice.agentuser(t, "stop", p.name).ok()
	client.wait().exits(255)
	p.ssh(fetch).fails("connect")
}
