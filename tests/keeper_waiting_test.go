package tests

import (
	"fmt"
	"syscall"
	"testing"

	"agentuser/internal/model/status"
)

func (p *project) waitingInit() int {
	var inits []int
	// A bwrap whose session has just ended looks like a waiting one, but has no init.
	eventually(p.t, "one waiting init", func() bool {
		inits = nil
		for _, bwrap := range childrenOfKind(p.keeper(), "waiting-bwrap") {
			inits = append(inits, childrenOfKind(bwrap, "waiting-init")...)
		}
		return len(inits) == 1
	})
	return inits[0]
}

func TestTheWaitingSandboxHoldsNothingAndServesTheNextLogin(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("work", "the owner's\n")
	holdShell(p)
	namespace := func(pid int) string { return root.run(t, "readlink", fmt.Sprintf("/proc/%d/ns/pid", pid)).text() }

	pid := p.waitingInit()
	root.run(t, "test", "-d", fmt.Sprintf("/proc/%d/root/usr/bin", pid)).ok()
	root.run(t, "test", "-e", fmt.Sprintf("/proc/%d/root%s/work", pid, p.dir)).exits(1)
	ready := namespace(pid)
	p.ssh("readlink /proc/self/ns/pid").prints(ready)

	// One that has died, or was made for another policy, is passed over.
	endProcess(t, p.waitingInit(), syscall.SIGKILL)
	p.ssh("cat work").prints("the owner's")
	p.waitingInit()
	p.setPolicy("[session]\nnested = true\n")
	p.ssh("unshare -U true").ok()
}

// waitingWithSystem returns the pid namespace of the waiting sandbox, once that has the last of the machine's trees.
func (p *project) waitingWithSystem() string {
	pid := p.waitingInit()
	eventually(p.t, "the machine's part of the waiting sandbox", func() bool {
		return root.run(p.t, "test", "-e", fmt.Sprintf("/proc/%d/root/sys/devices/system/cpu/online", pid)).status == 0
	})
	return root.run(p.t, "readlink", fmt.Sprintf("/proc/%d/ns/pid", pid)).text()
}

func TestAChangeBehindTheWaitingSandboxShowsInTheNextSession(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	root.sh(t, "rm -rf /etc/screenrc /etc/zsh; mkdir -p /etc/zsh /opt/site; echo linked >/opt/site/rc").ok()
	p := newProject(t)
	holdShell(p)
	const look = "cat /etc/screenrc /etc/zsh/rc 2>/dev/null || echo end"
	for _, step := range []struct{ change, shown string }{
		{"echo made >/etc/screenrc", "made\nend"},
		{"echo replaced >/etc/new; mv /etc/new /etc/screenrc", "replaced\nend"},
		{"rm /etc/screenrc", "end"},
		{"ln -s /opt/site/rc /etc/screenrc", "linked\nend"},
		{"chown bob /opt/site", "end"},
		{"mount -t tmpfs none /etc/zsh; echo mounted >/etc/zsh/rc", "mounted\nend"},
	} {
		p.waitingWithSystem()
		root.sh(t, step.change).ok()
		p.ssh(look).prints(step.shown)
		// While nothing changes, the waiting sandbox is used, and shows the same.
		ready := p.waitingWithSystem()
		p.ssh("readlink /proc/self/ns/pid; " + look).prints(ready + "\n" + step.shown)
	}

	// Some of the generated files tell the agent its policy.
	p.waitingWithSystem()
	p.setPolicy("[files]\nhide = [\"fresh-secret\"]\n")
	p.ssh("cat " + status.File).ok().says("fresh-secret")
}

func TestAGrantDoesNotBuryWhatTheWaitingSandboxHasOfEtc(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	root.sh(t, "mkdir -p /etc/maven/logging; chmod 777 /etc/maven /etc/maven/logging").ok()
	p := newProject(t)
	p.setPolicy("[files]\nwrite = [\"/etc/maven\"]\n")
	holdShell(p)
	ready := p.waitingWithSystem()
	p.ssh("touch /etc/maven/mine && readlink /proc/self/ns/pid && touch /etc/maven/logging/mine").fails("Read-only file system").says(ready)
}

func TestAWaitingSandboxThatIsStuckEndsWithItsKeeper(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	holdShell(p)
	pid := p.waitingInit()
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
	endProcess(t, p.keeper(), syscall.SIGKILL)
	awaitProcessEnd(t, pid)
	eventually(t, "the cgroup to go", func() bool { return len(cgroupsNamed(p.name)) == 0 })
}
