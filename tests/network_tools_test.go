package tests

import (
	"fmt"
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"agentuser/tests/workstation"
)

// netTool is a program that prints what it fetches from the URL that follows its command.
type netTool struct{ name, command, file, source string }

var netTools = []netTool{
	{name: "curl", command: "curl -fsS"},
	{"node", "NODE_EXTRA_CA_CERTS=$PWD/ca.pem node fetch.js", "fetch.js", `
		fetch(process.argv[2]).then(r => r.text()).then(console.log)`},
	{"python3", "python3 fetch.py", "fetch.py", `import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())`},
	{"java", "java -Djavax.net.ssl.trustStore=ca.p12 -Djavax.net.ssl.trustStorePassword=changeit Fetch.java", "Fetch.java", `
		import java.net.URI; import java.net.http.*;
		class Fetch { public static void main(String[] args) throws Exception {
			var request = HttpRequest.newBuilder(URI.create(args[0])).build();
			System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
		} }`},
	{"go", "./fetch", "fetch.go", `package main
		import ("io"; "log"; "net/http"; "os")
		func main() {
			r, err := http.Get(os.Args[1])
			if err != nil { log.Fatal(err) }
			io.Copy(os.Stdout, r.Body)
		}`},
}

func TestToolsReachAnAllowedHostWithNoProxyVariable(t *testing.T) {
	t.Parallel()
	allowed, refused := newHost(t, nil), newHost(t, nil)
	p := newProject(t, "--allow", allowed.name)
	p.sh("cp " + worldCA + " ca.pem").ok()
	p.ssh("env | tr A-Z a-z").ok().says("home=").lacks("proxy")

	for _, tool := range netTools {
		t.Run(tool.name, func(t *testing.T) {
			p := p.on(t)
			if tool.file != "" {
				p.write(tool.file, tool.source)
			}
			switch tool.name {
			case "java":
				p.sh("keytool -importcert -noprompt -file ca.pem -keystore ca.p12 -storepass changeit").ok()
			case "go": // root's build cache is warm
				root.command(t, "go", "build", "-o", p.path("fetch"), p.path(tool.file)).env("CGO_ENABLED=0").run().ok()
			}
			p.ssh(tool.command + " https://" + allowed.name).ok().prints("hello from " + allowed.name)
			out := p.ssh(tool.command + " https://" + refused.name)
			out.require(out.status != 0 && strings.Contains(strings.ToLower(out.stderr), "denied"), "a TLS alert that says access was denied")
		})
	}
	if world.wasAsked(refused.name) || len(refused.requests()) > 0 || !world.wasAsked(allowed.name) {
		t.Error("the outside world heard of the refused name, or not of the allowed one")
	}
}

func TestGitReachesAnAllowedHostOverHTTPS(t *testing.T) {
	t.Parallel()
	repositories := t.TempDir()
	root.sh(t, `git init -q --bare -b main "$1/repo.git"; git -C "$1/repo.git" config http.receivepack true`, repositories).ok()
	git, err := exec.LookPath("git")
	must(t, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + repositories, "GIT_HTTP_EXPORT_ALL=1"}}
	h := newHost(t, backend)
	netPushAndClone(newProject(t), "", "https://"+h.name+"/repo.git", "denied")
}

func TestGitReachesAnAllowedHostOverSSH(t *testing.T) {
	t.Parallel()
	server, h, p := startSSHD(t, workstation.Public, 0), newHost(t, nil), newProject(t)
	repository := filepath.Join(bob.home(), unique("repo"))
	bob.run(t, "git", "init", "-q", "--bare", "-b", "main", repository).ok()
	p.write("key", server.privateKey())
	p.write("known_hosts", "* "+server.hostKey+"\n")
	setup := `install -m 600 key known_hosts /tmp; export GIT_SSH_COMMAND="ssh -i /tmp/key -o UserKnownHostsFile=/tmp/known_hosts"`
	netPushAndClone(p, setup, fmt.Sprintf("ssh://bob@%s:%d%s", h.name, server.port, repository), "Connection reset")
}

// netPushAndClone sees a remote refused, allows it by pasting its URL, and uses it.
func netPushAndClone(p *project, setup, url, refusal string) {
	p.t.Helper()
	script := setup + `
		set -e; cd "$(mktemp -d)"; git init -q -b main a; cd a; echo pushed >file; git add file
		git -c user.name=A -c user.email=a@example.com commit -qm one
		git push -q ` + url + ` main; git clone -q ` + url + ` ../b; cat ../b/file`
	p.ssh(script).fails(refusal)
	p.owner.agentuser(p.t, "allow", p.name, url).ok()
	p.ssh(script).ok().prints("pushed")
}
