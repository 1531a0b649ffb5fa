package tests

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"agentuser/internal/model/control"
	"agentuser/internal/sys/layout"
)

// limitFiles finds the control files of a project's cgroup, on v1 or v2.
func limitFiles(p *project, name string) (found []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, _ os.DirEntry, _ error) error {
		if strings.HasSuffix(path, "/agentuser/"+p.account()+"/"+name) {
			found = append(found, path)
		}
		return nil
	})
	return found
}

// limitedSession starts a script only after checking that the session is in a
// cgroup with 64 MiB and 32 processes.
func limitedSession(t *testing.T, p *project, script string) *process {
	t.Helper()
	p.setPolicy("[limits]\nmemory = \"64MiB\"\nprocesses = 32\ncpus = 0.5\n")
	session := p.sshCommand(alice, "echo ready; read -r go && {\n"+script+"\n}").start()
	session.expect("ready")
	for want, files := range map[string][]string{
		"32":       limitFiles(p, "pids.max"),
		"67108864": append(limitFiles(p, "memory.max"), limitFiles(p, "memory.limit_in_bytes")...),
		"50000":    append(limitFiles(p, "cpu.max"), limitFiles(p, "cpu.cfs_quota_us")...),
	} {
		if len(files) != 1 {
			t.Fatalf("the limit of %s is in %v", want, files)
		}
		root.sh(t, `cut -d' ' -f1 "$1"`, files[0]).prints(want)
		root.sh(t, `ps -o user:32= -p "$(paste -sd, "$1")"`, filepath.Dir(files[0])+"/cgroup.procs").says(p.account())
	}
	session.send("go\n")
	return session
}

func TestForkBombStopsInsideItsProject(t *testing.T) {
	t.Parallel()
	p, other := newProject(t), newProject(t)
	// It would stop by itself at 256 processes.
	session := limitedSession(t, p, `exec perl -e '$| = 1; $first = $$; for (1..8) { defined fork or print "refused\n" } $$ == $first ? <STDIN> : sleep 60'`)
	session.expect("refused")
	other.ssh("seq 40 | xargs -P 40 -I{} sleep 0.1").ok().lacks("limit")
	session.send("\n")
	session.wait().says("limit of 32 processes", "agentuser edit "+p.name)
	alice.agentuser(t, "log", p.name, "--kind", "limit").says("alice", "processes")
	p.ssh("true").ok().lacks("limit")
}

func TestMemoryHogStopsInsideItsProject(t *testing.T) {
	t.Parallel()
	p, other := newProject(t), newProject(t)
	const hog = "dd if=/dev/zero of=/dev/null bs=200M count=1"
	limitedSession(t, p, hog).wait().exits(137).says("ran out of memory", "64 MiB")
	other.ssh(hog).ok()
	alice.agentuser(t, "log", p.name, "--kind", "limit").says("memory")
	alice.agentuser(t, "stop", p.name).ok()
	eventually(t, "the cgroup to go with the keeper", func() bool { return len(limitFiles(p, "cgroup.procs")) == 0 })
}

func TestLimitsHaveDefaultsChangeLiveAndShowInPS(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.sshCommand(alice, `perl -e '$| = 1; $x = "x" x (30 << 20); print "ready\n"; <STDIN>'`).start().expect("ready")
	limit := limitFiles(p, "pids.max")[0]
	root.run(t, "cat", limit).prints("4096")
	p.setPolicy("[limits]\nprocesses = 100\n")
	eventually(t, "the new limit", func() bool { return root.run(t, "cat", limit).text() == "100" })

	var sessions []control.SessionInfo
	ps := alice.agentuser(t, "ps", "--json")
	ps.decode(&sessions)
	usage := sessions[slices.IndexFunc(sessions, func(s control.SessionInfo) bool { return s.Project == p.name })].Usage
	ps.require(usage != nil && usage.Memory >= 30<<20 && usage.Processes >= 2 && usage.CPUSeconds > 0, "the project's usage")
	alice.agentuser(t, "ps").says(p.name, "MiB")
}

// limitWriter writes up to 400 MiB to its output, at about 50 MiB a second.
const limitWriter = `for i in $(seq 200); do head -c 2M /dev/zero; sleep 0.04; done`

func TestDiskLimitStopsAProjectAndLetsItCleanUp(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"tmp": limitWriter + " >/tmp/big", "draft": limitWriter + " >big", "deleted": "exec 3>~/big; rm ~/big; " + limitWriter + " >&3",
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			p.setPolicy("[limits]\ndisk = \"20MiB\"\n")
			p.draft("d").ssh(script).fails("was stopped", "its disk limit is 20 MiB")
		})
	}
	p := newProject(t)
	p.setPolicy("[limits]\ndisk = \"20MiB\"\n")
	p.ssh("head -c 10M /dev/zero >~/small; fallocate -l 1G ~/big").fails("not supported")
	p.ssh(limitWriter + " >~/big").fails("was stopped")
	alice.agentuser(t, "log", p.name, "--kind", "limit").says("alice", "over-limit")
	p.ssh("rm ~/big").ok().says("only open for cleaning up")
	p.ssh("test -s ~/small").ok().lacks("cleaning up")
}

func TestDiskReserveSurvivesAProjectWithoutALimit(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	root.sh(t, `truncate -s 400M /tmp/disk; mkfs.ext4 -qm0 /tmp/disk; mount -o loop /tmp/disk "$1"`, layout.StateDir).ok()
	root.write(t, layout.Config, "[disk]\nreserve = \"250MiB\"\n")
	p, other := newProject(t), newProject(t)
	bystander := other.sshCommand(alice, "echo ready; read -r line").start()
	bystander.expect("ready")
	p.ssh(limitWriter+" >~/big").fails("was stopped", "nearly out of space").lacks("No space left")
	bystander.send("\n")
	bystander.wait().ok()
	p.ssh("rm ~/big").ok().says("only open for cleaning up")
	p.ssh("true").ok().lacks("cleaning up")
}
