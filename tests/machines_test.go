package tests

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"agentuser/internal/sys/detached"
)

// These tests make the workstation like other machines, as far as that goes.

// mountAsHomed mounts a home as systemd-homed does. The files on disk are nobody's, and
// the map has the person, the uids below homed's own range, and the range of containers.
func mountAsHomed(t *testing.T, who person) {
	t.Helper()
	const onDisk = 65534
	id := who.credential(t)
	ids := func(own uint32) []syscall.SysProcIDMap {
		return []syscall.SysProcIDMap{{Size: 60001}, {ContainerID: onDisk, HostID: int(own), Size: 1}, {ContainerID: 524288, HostID: 524288, Size: 1878523904}}
	}
	holder := exec.Command("sleep", "600")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER, UidMappings: ids(id.Uid), GidMappings: ids(id.Gid)}
	must(t, holder.Start())
	defer func() { _, _ = holder.Process.Kill(), holder.Wait() }()
	userns, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", holder.Process.Pid))
	must(t, err)
	defer userns.Close()

	root.run(t, "chown", "-R", fmt.Sprintf("%d:%[1]d", onDisk), who.home()).ok()
	home, err := os.Open(who.home())
	must(t, err)
	defer home.Close()
	mount, err := detached.Clone(home, detached.Options{Map: detached.MapOf(userns)})
	must(t, err)
	defer mount.Close()
	must(t, unix.MoveMount(int(mount.Fd()), "", unix.AT_FDCWD, who.home(), unix.MOVE_MOUNT_F_EMPTY_PATH))
}

func TestAHomeOfSystemdHomedIsRefusedWithAWayThatWorks(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	root.run(t, "groupadd", "--gid", "60123", "homed").ok()
	who := newPerson(t, "--uid", "60123", "--gid", "60123")
	mountAsHomed(t, who)
	p := newFolder(t, who)
	p.gitInit()
	who.sh(t, `mkdir -p .local/bin; printf '#!/bin/sh\necho my tool\n' >.local/bin/tool; chmod +x .local/bin/tool
		echo 'PATH=~/.local/bin:$PATH' >>.profile`).ok()

	before := machineState(t)
	p.provision("--dry-run").fails("systemd-homed")
	p.provision("--ownership", "acl").fails("systemd-homed")
	refusal := p.provision().fails("systemd-homed")
	wantSame(t, "the machine", before, machineState(t))
	who.sh(t, `getfacl -Rs "$1"; git -C "$1" status --short`, p.dir).prints("")

	_, cure, _ := strings.Cut(refusal.stderr, "for example: sudo ")
	asRoot, asOwner, _ := strings.Cut(cure, " && ")
	root.sh(t, asRoot).ok()
	who.sh(t, asOwner).ok()
	p.dir = "/srv/" + p.name
	p.provision().ok()
	p.ssh("cat README; tool; echo more >new").prints("hello\nmy tool")
	p.draft("fix").ssh("cat new").prints("more")
}

// pretendBubblewrap puts a script before the real bwrap. It gives that version, and runs the line before anything else.
func pretendBubblewrap(t *testing.T, version, line string) {
	t.Helper()
	script := fmt.Sprintf("#!/bin/sh\n[ \"$1\" = --version ] && exec echo bubblewrap %s\n%s\nexec /usr/bin/bwrap \"$@\"\n", version, line)
	must(t, os.WriteFile("/usr/local/bin/bwrap", []byte(script), 0o755))
}

func TestBubblewrapOfUbuntu2204IsEnough(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	pretendBubblewrap(t, "0.4.1", "")
	newFolder(t, alice).provision().fails("0.4.1 is too old", "0.6.1 or later")

	// These are all the options that came after 0.6.1.
	pretendBubblewrap(t, "0.6.1", `for option; do case $option in
		--size | --disable-userns | --assert-userns-disabled | --argv0 | --bind-fd | --ro-bind-fd | --*overlay* | --level-prefix | --not-a-security-boundary)
			echo "bwrap: Unknown option $option" >&2; exit 1 ;;
		esac; done`)
	p := newProject(t)
	p.ssh("cat README").prints("hello")
	p.ssh("unshare --user true").fails("Operation not permitted")
	root.agentuser(t, "doctor").ok().says("version 0.6.1, starts a sandbox")

	pretendBubblewrap(t, "0.6.1", `echo "bwrap: Creating new namespace failed" >&2; exit 1`)
	r := root.agentuser(t, "doctor").exits(1)
	r.require(regexp.MustCompile(`bubblewrap.*Creating new namespace failed`).MatchString(r.stdout), "the cause, in the check of bubblewrap")
}

// Linux 5.12 to 5.18 refuses an overlay on an ID-mapped mount.
func TestDoctorTriesAnOverlayOnAMappedMount(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	root.agentuser(t, "setup").ok()
	root.run(t, "strace", "-f", "-b", "execve", "-qq", "-e", "signal=none", "-e", "trace=mount,mount_setattr", "-o", "/tmp/trace", "agentuser", "doctor").ok()
	var mapped bool
	var overlays []string
	for line := range strings.Lines(root.run(t, "cat", "/tmp/trace").text()) {
		if strings.Contains(line, "mount_setattr(") {
			mapped = strings.Contains(line, "MOUNT_ATTR_IDMAP")
		} else if strings.Contains(line, `mount("draft"`) {
			overlays = append(overlays, strconv.FormatBool(mapped))
		}
	}
	if got := strings.Join(overlays, " "); got != "false true" {
		t.Errorf("whether each overlay lay on a mapped mount: %q", got)
	}
}
