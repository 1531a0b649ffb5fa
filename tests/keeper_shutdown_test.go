package tests

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"agentuser/internal/sys/layout"
)

// A busyProject has a session in a draft, a detached run and a bare connection.
type busyProject struct {
	*project
	clients []*process
	held    []serviceProcess // the keeper and its children
}

func newBusyProject(t *testing.T) busyProject {
	t.Helper()
	p, port := busyProject{project: newProject(t)}, sshPort()
	p.detach("sleep 1000")
	p.clients = []*process{
		p.draft("d").sshCommand(alice, "setsid sleep 1000 & echo ready; sleep 1000").start(),
		p.sshCommand(alice, "", "-N", "-R", port+":127.0.0.1:"+sshHostServer(t, "127.0.0.1")).start(),
	}
	p.clients[0].expect("ready")
	eventually(t, "the forward", func() bool { return p.ssh("curl -s 127.0.0.1:"+port).stdout == "the host" })
	keeper := p.keeper()
	p.held = slices.DeleteFunc(serviceProcesses(), func(s serviceProcess) bool { return s.pid != keeper && s.parent != keeper })
	if len(p.held) < 6 || len(cgroupsNamed(p.account())) == 0 {
		t.Fatalf("the project has only %v", p.held)
	}
	return p
}

// wantEnded wants the clients dropped, and no process, cgroup or keeper's file of the project.
func (p busyProject) wantEnded() {
	p.t.Helper()
	for _, client := range p.clients {
		r := client.wait()
		r.require(r.status != 0, "a failure")
	}
	for _, process := range p.held {
		awaitProcessEnd(p.t, process.pid)
	}
	left := cgroupsNamed(p.account())
	left = append(left, strings.Fields(root.sh(p.t, `find "$1" -name "$2" || true; grep -rls "$2" "$1" || true`, layout.KeepersDir, p.name).stdout)...)
	if len(left) > 0 {
		p.t.Errorf("left: %v", left)
	}
}

// wantNoService wants no process or cgroup of agentuser's, and no such folder.
func wantNoService(t *testing.T, folder string) {
	t.Helper()
	var left string
	if !poll(func() bool {
		left = fmt.Sprint(serviceProcesses(), root.run(t, "pgrep", "-a", "sleep").stdout)
		return left == "[]"
	}) {
		t.Errorf("still running: %s", left)
	}
	if left := cgroupsNamed("agentuser"); len(left) > 0 {
		t.Errorf("these cgroups are left: %v", left)
	}
	if _, err := os.Stat(folder); err == nil {
		t.Errorf("%s is left:\n%s", folder, root.run(t, "find", folder).stdout)
	}
}

// afterEachMishap runs test with a busy project, on a workstation of its own for
// each thing that may have happened to the service before.
func afterEachMishap(t *testing.T, test func(*testing.T, busyProject), names ...string) {
	t.Parallel()
	mishaps := map[string]func(busyProject){
		"none":      func(busyProject) {},
		"restarted": func(p busyProject) { killMonitor(p.t); startMonitor(p.t) },
		"noMonitor": func(p busyProject) { killMonitor(p.t) },
		"noKeeper":  func(p busyProject) { killMonitor(p.t); endProcess(p.t, p.keeper(), syscall.SIGKILL) },
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if !alone(t) {
				return
			}
			p := newBusyProject(t)
			mishaps[name](p)
			test(t, p)
		})
	}
}

func TestSIGTERMEndsEverything(t *testing.T) {
	afterEachMishap(t, func(t *testing.T, p busyProject) {
		ids := p.listedIDs(root)
		endProcess(t, runningMonitor(t), syscall.SIGTERM)
		p.wantEnded()
		p.clients[0].wait().says("the service was stopped")
		wantNoService(t, layout.KeepersDir)
		ends := awaitLoggedEnds(t, p.project)
		for _, id := range ids {
			if !strings.Contains(ends[id].Reason, "the service was stopped") {
				t.Errorf("%s ended with %+v", id, ends[id])
			}
		}
	}, "none", "restarted")
}

func TestUninstallEndsEverything(t *testing.T) {
	afterEachMishap(t, func(t *testing.T, p busyProject) {
		root.command(t, "agentuser", "uninstall", "--yes").timeout(20 * time.Second).run().ok()
		p.wantEnded()
		p.wantGone()
		wantNoService(t, layout.RunDir)
	}, "none", "restarted", "noMonitor", "noKeeper")
}

func TestDeprovisionEndsEverythingOfItsProject(t *testing.T) {
	afterEachMishap(t, func(t *testing.T, p busyProject) {
		p.deprovision().ok()
		p.wantEnded()
		p.wantGone()
		root.run(t, "pgrep", "-a", "sleep").exits(1)
		if ends := awaitLoggedEnds(t, p.project); len(ends) < 3 {
			t.Errorf("the log has the ends %v", ends)
		}
	}, "none", "restarted", "noMonitor", "noKeeper")
}

func TestAnIdleProjectCostsNoProcess(t *testing.T) {
	t.Parallel()
	p := newBusyProject(t)
	p.dismissKeeper()
	for _, process := range p.held {
		awaitProcessEnd(t, process.pid)
	}
	alice.agentuser(t, "allow", p.name, "example.com").ok()
	for _, args := range [][]string{{"ps"}, {"list"}, {"show", p.name}, {"log", p.name}, {"stop", p.name}} {
		alice.agentuser(t, args...).ok()
	}
	if p.findKeeper() != 0 || len(cgroupsNamed(p.account())) > 0 {
		t.Error("a request that needs no keeper started one")
	}
}
