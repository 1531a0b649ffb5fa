package tests

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"agentuser/internal/admin/setup"
	"agentuser/internal/sys/layout"
)

func TestSetupIsRepeatableWhateverTheUmask(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	alice.agentuser(t, "doctor").exits(1).says("sudo agentuser setup")
	// The pipe would keep this from returning if the service held on to it.
	root.sh(t, `umask 077; agentuser setup 5>&1 | cat`).ok().says("started the service", layout.SSHDropIn)
	pid := setup.MonitorPID()
	root.agentuser(t, "setup").prints("agentuser is set up, and its service is running.")
	if now := setup.MonitorPID(); pid == 0 || now != pid {
		t.Errorf("the service had the pid %d, and now has %d", pid, now)
	}
	root.agentuser(t, "doctor").ok().lacks("skipped", "failed", "weak")
	bob.agentuser(t, "doctor").ok().says("only root can try this")
	bob.run(t, "ls", layout.StateDir).fails("Permission denied")
	newProject(t).ssh("true").ok()
}

func TestSetupRecoversFromAKilledService(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	must(t, syscall.Kill(setup.MonitorPID(), syscall.SIGKILL))
	eventually(t, "the monitor's end", func() bool { return setup.MonitorPID() == 0 })
	p.ssh("true").fails("sudo agentuser setup")

	bystander := root.command(t, "sleep", "600").start()
	root.sh(t, `echo "$1" >"$2"`, fmt.Sprint(bystander.Process.Pid), layout.PIDFile).ok()
	root.agentuser(t, "setup").ok().says("started the service")
	p.ssh("true").ok()
	if !bystander.running() {
		t.Error("setup ended the process that had the dead service's pid")
	}
}

func TestSetupRestartsAnOlderServiceAndKeepsItsSessions(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	session := p.sshCommand(alice, "echo ready; cat").start()
	session.expect("ready")
	root.sh(t, `installed=$(command -v agentuser); cp "$installed" /root/new; echo newer >>/root/new; install /root/new "$installed"`).ok()

	root.agentuser(t, "setup").ok().says("restarted the service")
	session.send("still here\n")
	session.expect("still here")
	p.ssh("true").ok()
}

func TestSetupNeverPointsRootAtABinaryThatOthersControl(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newFolder(t, alice)
	alice.sh(t, `cp "$(command -v agentuser)" mine; sudo ./mine provision "$1"; rm mine`, p.name).ok()
	const installed = "/usr/local/lib/agentuser/agentuser"
	root.run(t, "cat", layout.SSHDropIn).says("ProxyCommand " + installed).lacks("/home")
	root.run(t, "readlink", fmt.Sprintf("/proc/%d/exe", setup.MonitorPID())).prints(installed)
	root.run(t, "stat", "-c", "%U %a", installed).prints("root 755")
	p.ssh("true").ok()
}

func TestSetupLeavesOtherAgentAccountsToSSHD(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	root.run(t, "useradd", "agent-smith").ok()
	p := newProject(t)
	root.agentuser(t, "setup").ok()
	alice.run(t, "ssh", "-G", "agent-smith@localhost").ok().lacks("proxycommand")
	alice.run(t, "ssh", "-G", p.login()).ok().says("proxycommand")
}

func TestUninstallLeavesNoAccountOrACLAndReusesNoUID(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newFolder(t, alice)
	before := machineState(t)
	p.provision().ok()
	session := p.sshCommand(alice, "echo ready; cat").start()
	session.expect("ready")
	root.agentuser(t, "uninstall").fails("--yes")
	p.ssh("true").ok()

	root.agentuser(t, "uninstall", "--yes").ok().says("Kept: ", layout.LogDir)
	session.wait()
	root.sh(t, `cat /etc/passwd /etc/group; getfacl -Rsp /home; ps -eo comm; ls /run /etc/ssh/ssh_config.d`).ok().lacks("agent")
	p.provision().ok().says("uid 70001")

	for range 2 {
		root.agentuser(t, "uninstall", "--yes", "--purge").ok().lacks("Kept")
	}
	wantSame(t, "the machine", before, machineState(t))
	if _, err := os.Stat(layout.LogDir); err == nil {
		t.Error("the log is still there")
	}
	root.agentuser(t, "audit").ok().says("No findings")
}
