package tests

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"agentuser/internal/model/system"
	"agentuser/internal/sys/layout"
)

// machineTraces is the set of what a machine has, in all its namespaces. Each entry begins with one of traceKinds.
type machineTraces map[string]bool

var traceKinds = []string{"process", "mount", "interface", "cgroup"}

func findTraces() machineTraces {
	found := machineTraces{}
	add := func(words ...string) { found[strings.Join(words, " ")] = true }
	lines := func(path string) []string {
		text, _ := os.ReadFile(path) // A process may end meanwhile.
		return slices.Collect(strings.Lines(string(text)))
	}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		pid, _ := strconv.Atoi(filepath.Base(dir))
		if name := processStatus(pid, "Name"); name != "" && name != "agentuser-spare" { // The keeper starts that when it likes.
			add("process", name, strings.TrimPrefix(processKind(pid), "waiting-"), "of", processStatus(pid, "Uid"))
		}
		for _, line := range lines(dir + "/mountinfo") {
			if fields := strings.Fields(line); len(fields) > 4 {
				add("mount", fields[4])
			}
		}
		for _, line := range lines(dir + "/net/dev") {
			if name, _, ok := strings.Cut(line, ":"); ok {
				add("interface", strings.TrimSpace(name))
			}
		}
	}
	for _, path := range cgroupsNamed("") {
		add("cgroup", path)
	}
	return found
}

// added lists what the machine has gained since.
func (before machineTraces) added() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(findTraces())), func(trace string) bool { return before[trace] })
}

// wantGains is the control for wantBack.
func (before machineTraces) wantGains(t testing.TB) {
	t.Helper()
	added := before.added()
	for _, kind := range traceKinds {
		if !slices.ContainsFunc(added, func(trace string) bool { return strings.HasPrefix(trace, kind) }) {
			t.Errorf("a running container shows as no %s: %q", kind, added)
		}
	}
}

func (before machineTraces) wantBack(t testing.TB) {
	t.Helper()
	var left []string
	if !poll(func() bool { left = before.added(); return len(left) == 0 }) {
		t.Fatalf("left behind:\n%s", strings.Join(left, "\n"))
	}
}

// engineRuns reports whether the client's engine runs on this machine, which must be the test's own.
func (u engineUser) engineRuns() bool {
	u.t.Helper()
	daemon := map[string]string{"docker": "dockerd", "podman": "podman"}[u.client]
	return root.run(u.t, "pgrep", "-x", daemon).status == 0
}

// holdServer opens a session, and starts a container with all that could be left behind.
func (u engineUser) holdServer() heldShell {
	u.t.Helper()
	session := holdShell(u.project)
	u.do(`$engine run -d -p 8080:80 -v "$PWD:/work" -v data:/data $server`).ok()
	eventually(u.t, "the server to answer", func() bool { return u.do("curl -fsS localhost:8080").status == 0 })
	return session
}

func TestContainersEngineLivesWithTheSessions(t *testing.T) {
	t.Parallel()
	for _, client := range []string{"docker", "podman"} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			if !aloneWith(t, client) {
				return
			}
			registry := startImageRegistry(t)
			u := engineUser{containerProject(t), t, client}
			session := holdShell(u.project)
			before := findTraces()
			if u.engineRuns() {
				t.Fatal("the engine runs before its first use")
			}
			u.do(`$engine run --rm -v data:/data $server sh -c 'echo kept >/data/file'`).ok()
			if !u.engineRuns() {
				t.Fatal("the engine ended while a session was open")
			}
			session.end()
			before.wantBack(t)
			pulls := len(registry.requests())

			u.try("the last session ends", func(u engineUser) {
				first := u.holdServer()
				before.wantGains(u.t)
				last := holdShell(u.project)
				first.end()
				u.do("curl -fsS localhost:8080").prints("hello from a container")
				last.end()
				before.wantBack(u.t)
			})
			u.try("stop", func(u engineUser) {
				u.holdServer()
				u.owner.agentuser(u.t, "stop", u.name).ok()
				root.run(u.t, "pgrep", "-x", "httpd").exits(1)
				before.wantBack(u.t)
			})
			u.try("the keeper is killed", func(u engineUser) {
				u.holdServer()
				root.run(u.t, "pgrep", "-x", "httpd").ok()
				endProcess(u.t, u.keeper(), syscall.SIGKILL)
				before.wantBack(u.t)
			})
			u.try("images and volumes last", func(u engineUser) {
				u.do(`$engine ps -q; $engine run --rm -v data:/data $server cat /data/file`).prints("kept")
				if now := len(registry.requests()); pulls == 0 || now != pulls {
					u.t.Errorf("the registry had %d requests after the first session, and has %d", pulls, now)
				}
			})
			u.try("another project has none of them", func(u engineUser) {
				const list = `$engine images -q; $engine volume ls -q; $engine ps -aq`
				u.holdServer()
				u.do(list).says("data")
				other := engineUser{containerProject(u.t), u.t, client}
				other.do(list).prints("")
				other.do("curl -sS localhost:8080").exits(7)
			})
			u.try("a draft", containersInADraft)
			u.try("turned off", func(u engineUser) {
				u.holdServer()
				u.owner.agentuser(u.t, "set", u.name, "session.containers", "false").ok().says("have been stopped")
				root.run(u.t, "pgrep", "-x", "httpd").exits(1)
			})
			u.try("deprovision", func(u engineUser) {
				inRanges := func() result {
					return root.run(u.t, "find", layout.StateDir, "-uid", fmt.Sprint("+", system.FirstID-1), "-print", "-quit")
				}
				inRanges().says(layout.StateDir)
				u.deprovision().ok()
				inRanges().prints("")
			})
		})
	}
}

func containersInADraft(u engineUser) {
	draft := engineUser{u.draft("d"), u.t, u.client}
	draft.do(`$engine run --rm -v "$PWD:/work" -v "/:/host" -e "project=/host$PWD" $busybox sh -ec '
		echo drafted >>/work/README; echo one >/work/one; echo two >$project/two; cp /bin/busybox /work/program; chmod 4755 /work/program || true'
		cat README one two; find . -type f -perm /6000`).prints("hello\ndrafted\none\ntwo")
	u.sh("ls; cat README").prints("README\nhello")
	u.drafts("apply", "d", "--yes").ok()
	u.sh(`cat README one two; find . ! -user "$USER" -o -type f -perm /6000`).prints("hello\ndrafted\none\ntwo")
}

func TestContainersSayWhatToInstall(t *testing.T) {
	t.Parallel()
	if !aloneWith(t) {
		return
	}
	p := containerProject(t)
	p.ssh("docker ps").fails("neither", "install", "docker.io", "podman")

	installContainerParts(t, "docker")
	dockerd := root.sh(t, "command -v dockerd").text()
	must(t, os.Rename(dockerd, dockerd+".away"))
	p.ssh("docker ps").fails("no container engine", "apt install docker.io")

	must(t, os.Rename(dockerd+".away", dockerd))
	p.ssh("docker ps").ok().says("CONTAINER ID").lacks("no container engine")
}
