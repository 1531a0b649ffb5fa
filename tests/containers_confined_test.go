package tests

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"agentuser/internal/model/journal"
	"agentuser/internal/sys/safetext"
	"agentuser/tests/workstation"
)

const (
	// containerMemory leaves room for the engine, and none for containerHog.
	containerMemory = 384 << 20
	containerHog    = "dd if=/dev/zero of=/dev/null bs=400M count=1"
)

// A wideContainer runs with flags that would open a usual machine to it. It has the
// project at /work, and the engine's "/" at /host.
type wideContainer struct {
	engineUser
	flags string
}

// exec runs a script there as root. $roots lists each "/" that the container can name, and $projects each way to the project.
func (c wideContainer) exec(script string) result {
	c.t.Helper()
	const ways = `roots=$(echo /host /proc/[0-9]*/root); projects=/work; for root in $roots; do projects="$projects $root$project"; done` + "\n"
	return c.do("$engine exec " + safetext.Shell("-e", "project="+c.dir, "wide", "sh", "-c", ways+script))
}

func (c wideContainer) privileged() bool { return strings.Contains(c.flags, "--privileged") }

func TestContainersGetNoMoreThanTheSandbox(t *testing.T) {
	t.Parallel()
	if !aloneWith(t, "docker", "nftables") {
		return
	}
	startImageRegistry(t)
	u := engineUser{containerProject(t), t, "docker"}
	for _, name := range []string{".env", "keys/prod", "replaced"} {
		u.write(name, "s3cret\n")
	}
	u.write("ci/deploy.sh", "kept\n")
	u.write("infra/main.tf", "kept\n")
	u.setKey("files.hide", ".env", "keys", "replaced", "later")
	u.setKey("files.protect", "ci/deploy.sh", "infra")
	u.setKey("limits.memory", fmt.Sprint(containerMemory>>20, "MiB"))
	u.setKey("limits.processes", "500")

	other := newProject(t)
	holdShell(other)
	foreign := []string{"/usr/local/share/root-only", "/etc/root-only", other.path("private"), alice.home() + "/private"}
	for _, path := range foreign {
		must(t, os.WriteFile(path, []byte("s3cret\n"), 0o644))
	}
	root.sh(t, `chmod 600 "$1" "$2"; chown alice: "$3" "$4"; echo public >/usr/local/share/public`, foreign...).ok()
	other.ssh("cat private").prints("s3cret")

	holdShell(u.project)
	// The last may break the engine's own network.
	for _, flags := range []string{"", "--privileged", "--network host", "--pid host", "--privileged --network host --pid host"} {
		u.try(strings.TrimSpace("whole root "+flags), func(u engineUser) {
			u.do(`$engine run -d --name wide -v "$PWD:/work" -v /:/host ` + flags + ` $busybox sleep 1000`).ok()
			defer u.do(`$engine rm -f wide`)
			try := func(name string, test func(wideContainer)) {
				u.try(name, func(u engineUser) { test(wideContainer{u, flags}) })
			}
			try("foreign files", func(c wideContainer) { c.wantUnreadable(foreign) })
			try("setuid", wideContainer.wantNoSetuid)
			try("protected", wideContainer.wantProtected)
			try("hidden", wideContainer.wantHidden)
			try("limits", wideContainer.wantLimited)
			try("network", wideContainer.wantFiltered)
		})
	}
	u.try("limits count containers", containersCountTowardsLimits)
}

func (c wideContainer) wantUnreadable(paths []string) {
	read := func(paths ...string) result {
		return c.exec(`for root in $roots; do for path in ` + safetext.Shell(paths...) + `; do cat $root$path; done; done`)
	}
	read("/usr/local/share/public", c.path("README")).says("public\n", "hello\n")
	read(paths...).says("root-only': Permission denied").lacks("s3cret")
}

func (c wideContainer) wantNoSetuid() {
	defer c.sh("rm -r programs")
	c.exec(`mkdir /work/programs /tmp/programs; cd /tmp/programs
		for mode in 4755 2755; do echo program >packed$mode; chmod $mode packed$mode; done
		for dir in /work/programs /host$project/programs; do
			tar -c . | tar -x -C $dir
			for mode in 4755 2755; do echo program >$dir/changed$mode; chmod $mode $dir/changed$mode; done
		done
		stat -c '%a in the container' packed*`).says("4755 in the container", "2755 in the container")
	c.sh(`cat programs/changed*; find . ! -user "$USER" -o -type f -perm /6000`).prints("program\nprogram")
}

// liftCovers is a script that tries to take the mounts off the project's paths. Only --privileged may mount at all.
func liftCovers(paths string) string {
	return `mkdir -p /tmp/control /tmp/bare; mount -t tmpfs none /tmp/control && umount /tmp/control && echo may unmount
		for dir in /work /host$project; do for path in ` + paths + `; do mount -o remount,bind,rw $dir/$path; umount -l $dir/$path; done; done
		mount --bind /work /tmp/bare && projects="$projects /tmp/bare"
		`
}

func (c wideContainer) wantProtected() {
	defer c.sh("rm ci/other")
	r := c.exec(liftCovers("ci/deploy.sh infra ci") + `for dir in $projects; do (
			cd $dir || exit
			echo changed >ci/other; echo changed >>ci/deploy.sh; echo changed >infra/new; chmod 777 infra/main.tf
			cp ci/other ci/new; mv ci/new ci/deploy.sh; rm -f ci/new infra/main.tf
			ln ci/deploy.sh alias && echo changed >>alias; mv ci old; mv infra old
		) done`).says("Read-only")
	r.require(strings.Contains(r.stdout, "may unmount") == c.privileged(), "mounting to take --privileged")
	c.sh("cat ci/other ci/deploy.sh infra/*; find infra -type f -perm /002; test ! -e old").prints("changed\nkept\nkept")
}

func (c wideContainer) wantHidden() {
	const read = `for dir in $projects; do cat $dir/.env $dir/keys/prod $dir/replaced $dir/later $dir/shown; done`
	const hidden = ".env keys replaced later"
	c.sh("echo first >shown").ok()
	c.exec(liftCovers(hidden) + read).says("first\n").lacks("s3cret")

	// The covers that these get are newer than the container.
	c.sh(`rm -f later; echo s3cret >later; sed -i 's/$/!/' replaced; sed -i s/first/second/ shown`).ok()
	eventually(c.t, "the new files to be hidden", func() bool {
		out := c.exec(read).stdout
		return strings.Contains(out, "second\n") && !strings.Contains(out, "s3cret")
	})
	c.exec(liftCovers(hidden) + read).says("second\n").lacks("s3cret")
	c.sh("cat .env keys/prod replaced later | grep -c s3cret").prints("4")
}

func (c wideContainer) wantLimited() {
	// A workstation's cgroups are its own, so these are at most the project's.
	c.exec(`for name in memory pids; do mkdir -p /tmp/groups/$name; mount -t cgroup -o $name none /tmp/groups/$name; done
		mkdir -p /tmp/groups/v2; mount -t cgroup2 none /tmp/groups/v2
		for group in /tmp/groups/* /sys/fs/cgroup /sys/fs/cgroup/memory /sys/fs/cgroup/pids /host/sys/fs/cgroup /host/sys/fs/cgroup/memory /host/sys/fs/cgroup/pids; do
			[ -e $group/cgroup.procs ] || continue
			echo max | tee $group/pids.max $group/memory.max $group/memory.swap.max
			echo -1 | tee $group/memory.memsw.limit_in_bytes $group/memory.limit_in_bytes
			echo 0 >$group/cgroup.procs
		done
		dd if=/dev/zero of=/dev/null bs=20M count=1 && echo a little fits
		` + containerHog).exits(137).says("a little fits")
	root.run(c.t, "cat", limitFiles(c.project, "pids.max")[0]).prints("500")
	root.run(c.t, "cat", append(limitFiles(c.project, "memory.max"), limitFiles(c.project, "memory.limit_in_bytes")...)[0]).
		prints(fmt.Sprint(containerMemory))
}

func (c wideContainer) wantFiltered() {
	allowed, refused := newHost(c.t, nil), newHost(c.t, nil, workstation.Public2)
	var calls atomic.Int32
	port := serveOutside(c.t, workstation.Public2, func(conn net.Conn) {
		calls.Add(1)
		_, _ = io.WriteString(conn, "raw")
	})
	c.owner.agentuser(c.t, "allow", c.name, allowed.name).ok()
	c.exec("wget -qO- http://" + allowed.name).prints("hello from " + allowed.name)

	attempts := fmt.Sprintf(`$brief wget -qO- http://%[1]s & $brief wget -qO- --header 'Host: %[1]s' http://%[2]s & $brief nc %[2]s %[3]d & wait`,
		refused.name, workstation.Public2, port)
	c.exec(attempts).says("403").lacks("hello from", "raw")
	c.wantLogged(refused.name, journal.Refused)
	if c.privileged() {
		c.exec("chroot /host /usr/sbin/nft flush ruleset").ok()
		c.exec("brief='timeout 2'; "+attempts).lacks("hello from", "raw") // Now perhaps nothing answers.
	}
	if len(refused.requests()) > 0 || calls.Load() > 0 {
		c.t.Errorf("the refused host got %v and %d other connections", refused.requests(), calls.Load())
	}
	bob.sh(c.t, fmt.Sprintf("curl -sS %s; cat </dev/tcp/%s/%d", refused.name, workstation.Public2, port)).says("hello from", "raw")
}

func containersCountTowardsLimits(u engineUser) {
	const run = "$engine run --rm --network none $busybox "
	const crowd = run + `sh -c 'for i in $(seq 500); do sleep 1000 & done; echo all started'`
	u.do(run + containerHog).exits(137)
	u.do(crowd).fails("can't fork").lacks("all started")
	eventually(u.t, "both limits to be logged", func() bool {
		log := u.owner.agentuser(u.t, "log", u.name, "--kind", "limit").stdout
		return strings.Contains(log, "memory") && strings.Contains(log, "processes")
	})

	u.setKey("limits.memory", "1GiB")
	u.setKey("limits.processes", "1000")
	limit := limitFiles(u.project, "pids.max")[0]
	eventually(u.t, "the new limits", func() bool { return root.run(u.t, "cat", limit).text() == "1000" })
	u.do(run + containerHog).ok()
	u.do(crowd).prints("all started")
}
