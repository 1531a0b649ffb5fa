package tests

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"agentuser/internal/model/journal"
)

// containerProject provisions a project that has containers and may reach the registry and the further hosts.
func containerProject(t testing.TB, hosts ...string) *project {
	t.Helper()
	p := newProject(t, "--allow", strings.Join(append(hosts, registryName), ","))
	p.setKey("session.containers", "true")
	return p
}

// setKey has the owner run `agentuser set`.
func (p *project) setKey(key string, values ...string) {
	p.t.Helper()
	p.owner.agentuser(p.t, append([]string{"set", p.name, key}, values...)...).ok()
}

func (p *project) copyContainerData(name string) {
	p.t.Helper()
	text, err := os.ReadFile(containerData(name))
	must(p.t, err)
	p.write(name, string(text))
}

// An engineUser is a project whose agent uses an engine through its client, docker or podman.
type engineUser struct {
	*project
	t      *testing.T
	client string
}

// script has $engine for the client, and $busybox and $server for the images. It stops at its first failure.
func (u engineUser) script(script string) string {
	return fmt.Sprintf("set -e; engine=%s busybox=%s server=%s\n%s", u.client, busyboxImage, serverImage, script)
}

func (u engineUser) do(script string) result {
	u.t.Helper()
	return u.ssh(u.script(script))
}

// try runs a subtest.
func (u engineUser) try(name string, test func(engineUser)) bool {
	return u.t.Run(name, func(t *testing.T) { test(engineUser{u.on(t), t, u.client}) })
}

// wantLogged waits for the filter's verdict on a host to reach the project's log.
func (u engineUser) wantLogged(host string, verdict journal.Verdict) {
	u.t.Helper()
	eventually(u.t, fmt.Sprintf("%s to be logged as %s", host, verdict), func() bool {
		return slices.ContainsFunc(logEntries(u.t, u.owner, u.name, "--kind", "network"), func(e journal.Entry) bool {
			return e.Host == host && e.Verdict == verdict
		})
	})
}

func TestContainersWorkAsTheirManualsSay(t *testing.T) {
	t.Parallel()
	for _, client := range []string{"docker", "podman"} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			if !aloneWith(t, client, "compose", "testcontainers") {
				return
			}
			registry := startImageRegistry(t)
			u := engineUser{containerProject(t), t, client}
			holdShell(u.project) // One engine serves all the subtests.
			if !u.try("run", containersRun) {
				return
			}
			u.try("build", containersBuild)
			u.try("exec", containersExec)
			u.try("bind mount", containersBindMount)
			u.try("published port", containersPublishedPort)
			u.try("filtered pull", func(u engineUser) { containersFilteredPull(u, registry) })
			u.try("filtered traffic", containersFilteredTraffic)
			u.try("compose", containersCompose)
			registry.playDockerHub()
			u.try("testcontainers", containersTestcontainers)
		})
	}
}

func containersRun(u engineUser) {
	r := u.do(`$engine pull -q $busybox >/dev/null; $engine pull -q $server >/dev/null
		echo in | $engine run --rm -i --init $busybox sh -c 'cat; id -u; stat -c %u /www/index.html; echo err >&2; exit 7'`).exits(7)
	r.require(r.stdout == "in\n0\n33\n" && strings.Contains(r.stderr, "err\n"), "the container's own streams and users")
}

func containersBuild(u engineUser) {
	site := newHost(u.t, nil)
	u.owner.agentuser(u.t, "allow", u.name, site.name).ok()
	u.write("app/note", "from the project\n")
	u.write("app/Dockerfile", fmt.Sprintf(`FROM %s
COPY --chown=70:70 note /
RUN wget -qO /fetched http://%s
USER 70
CMD cat /note /fetched; stat -c %%u /note; id -u
`, busyboxImage, site.name))
	u.do(`$engine build -t built app >&2; $engine run --rm built`).prints("from the project\nhello from " + site.name + "\n70\n70")
}

func containersExec(u engineUser) {
	u.do(`$engine run -d --name idle $busybox sleep 1000`).ok()
	defer u.do(`$engine kill idle`)
	u.do(`seq 100000 | $engine exec -i idle sh -c 'wc -l; exit 3'`).exits(3).says("100000")

	term := u.sshCommand(u.owner, u.script(`$engine exec -it -e PS1=ready: idle sh`), "-t").terminal()
	term.expect("ready:")
	term.send(`until [ "$(stty size)" = "30 100" ]; do sleep 0.1; done; tty; sh -c 'echo asleep-$((6*7)); exec sleep 1000'` + "\r")
	eventually(u.t, "the new size to arrive", func() bool { // A client misses a change just after its start.
		term.resize(99, 30)
		term.resize(100, 30)
		return strings.Contains(term.stdout.String(), "/dev/pts/")
	})
	term.expect("asleep-42")
	term.send("\x03")
	term.expect("ready:")
	term.send("exit 5\r")
	term.wait().exits(5)
}

func containersBindMount(u engineUser) {
	for name, user := range map[string]string{"root": "0", "other": "1000:1000", "agent": "$(id -u):$(id -g)"} {
		u.try(name, func(u engineUser) {
			u.write("shared", "owner\n")
			u.do(`$engine run --rm -u ` + user + ` -v "$PWD:/work" -w /work $busybox sh -ec '
				echo container >>shared; umask 077; mkdir -p made/deep; echo private >made/deep/file; ln -s deep/file made/link'`).ok()
			u.sh(`cat shared made/link; find . ! -user "$USER"`).prints("owner\ncontainer\nprivate")
			u.do(`echo agent >>made/link`).ok()
			u.sh(`rm -r made shared`).ok()
		})
	}
	u.try("missing folder", func(u engineUser) {
		if u.client == "podman" {
			u.do("mkdir -p new/data").ok() // Only docker makes a source that is missing.
		}
		u.do(`$engine run --rm -v "$PWD/new/data:/data" $busybox touch /data/file`).ok()
		u.sh(`stat -c %U new new/data new/data/file | uniq; rm -r new`).prints(string(u.owner))
	})
}

func containersPublishedPort(u engineUser) {
	// No request is repeated for want of a listener: only the server within may need a moment.
	const fetch = `fetch() { for _ in $(seq 500); do curl -fsS "$1" && return; [ $? != 7 ] || return 7; sleep 0.1; done; return 1; }` + "\n"
	u.do(fetch + `$engine run -d --name web -p 8080:80 -p 127.0.0.1:8090:80 -p 80 $server >&2
		fetch localhost:8080; fetch 127.0.0.1:8090
		for address in $($engine port web 80); do fetch localhost:${address##*:}; done | uniq`).
		prints(strings.Repeat("hello from a container\n", 3))
	u.owner.run(u.t, "curl", "-sS", "localhost:8080").exits(7)

	u.do(`$engine rm -f web`).ok()
	eventually(u.t, "the port to close", func() bool { return u.do(`curl -sS localhost:8080`).status == 7 })
	u.do(`python3 -c 'import socket; socket.create_server(("127.0.0.1", 8080))'`).ok()
}

func containersFilteredPull(u engineUser, registry *imageRegistry) {
	mirror := newHost(u.t, registry.handler)
	pull := "$engine pull " + mirror.name + "/library/busybox"
	u.do(pull).fails(mirror.name)
	u.wantLogged(mirror.name, journal.Refused)
	if got := mirror.requests(); len(got) > 0 {
		u.t.Fatalf("the refused registry got %v", got)
	}
	u.owner.agentuser(u.t, "allow", u.name, mirror.name).ok()
	u.do(pull).ok()
	u.wantLogged(mirror.name, journal.Allowed)
}

func containersFilteredTraffic(u engineUser) {
	site := newHost(u.t, nil)
	// A network of the user's own has the engine's resolver, and the default one does not.
	u.do(`$engine network create own`).ok()
	fetch := `for network in bridge own; do $engine run --rm --network $network $busybox wget -qO- http://` + site.name + ` || true; done`
	u.do(fetch).prints("").says("403")
	u.wantLogged(site.name, journal.Refused)
	if len(site.requests()) > 0 || world.wasAsked(site.name) {
		u.t.Fatalf("the refused site got %v, or its name was looked up", site.requests())
	}
	u.owner.agentuser(u.t, "allow", u.name, site.name).ok()
	u.do(fetch).prints(strings.Repeat("hello from "+site.name+"\n", 2))
	u.wantLogged(site.name, journal.Allowed)
}

func containersCompose(u engineUser) {
	u.copyContainerData("compose.yaml")
	compose := "docker-compose" // Version 1 is no plugin, and podman 4 has no such command.
	if u.do("docker compose version").status == 0 {
		compose = "docker compose"
	}
	u.do(compose + " up -d").ok()
	u.do("curl -fsS localhost:8081").prints("hello from a container")
	u.do(compose + " exec -T worker wget -qO /work/page http://web").ok()
	u.sh("cat page").prints("hello from a container")
	u.do("$engine ps").says("worker")
	u.do(compose + " down").ok()
	u.do("$engine ps -a").ok().lacks("worker")
	eventually(u.t, "the port to close", func() bool { return u.do("curl -sS localhost:8081").status == 7 })
}

func containersTestcontainers(u engineUser) {
	u.copyContainerData("server.test.js")
	u.owner.agentuser(u.t, "allow", u.name, "@containers").ok()
	u.do(`NODE_PATH=/usr/local/lib/testcontainers/node_modules node server.test.js`).ok().says("the container answered")
	if !poll(func() bool { return u.do(`$engine ps -aq --filter label=left-for=ryuk`).text() == "" }) {
		u.t.Fatalf("Ryuk has not removed the container:\n%v", u.do(`$engine ps -a; ss -tan; $engine logs $($engine ps -aq --filter name=ryuk)`))
	}
}
