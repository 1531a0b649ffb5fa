//go:build bench

package tests

import (
	"fmt"
	"strings"
	"testing"
)

// benchSudo times whole logins in a project with session.sudo and in one without. Then it takes the shell's own
// time, login excluded, to fetch and install a package of 1,000 files of 6 KB.
func benchSudo(t *testing.T, r *benchTable) {
	repo := newAptRepo(t)
	plain, p := newProject(t), newProject(t, "--allow", repo.host.name)
	alice.agentuser(t, "set", p.name, "session.sudo", "true").ok()

	login := func(p *project, script string, before func(*project)) func() float64 {
		return func() float64 {
			before(p)
			return elapsedAtRest(p.sshCommand(alice, script))
		}
	}
	nothing, stop := func(*project) {}, func(p *project) { alice.agentuser(t, "stop", p.name).ok(); quiet() }
	s := interleave(40, login(p, "true", nothing), login(plain, "true", nothing), login(p, "sudo true", nothing))
	r.compare("`ssh agent-x@localhost true`, sudo on", inSeconds, s[0], "sudo off", s[1], atMost(1.25))
	r.compare("`ssh agent-x@localhost sudo true`", inSeconds, s[2], "`true`", s[0], noTarget)
	s = interleave(20, login(p, "true", stop), login(plain, "true", stop))
	r.compare("`ssh agent-x@localhost true`, sudo on, no keeper", inSeconds, s[0], "sudo off", s[1], atMost(1.25))

	const files = 1000
	headers := deb{name: "headers", version: "1.0", files: map[string]string{"/DEBIAN/postinst": "#!/bin/sh -e\nls /usr/src/headers >/dev/null\n"}}
	for i := range files {
		headers.files[fmt.Sprintf("/usr/src/headers/%d/%d.h", i/50, i)] = strings.Repeat(fmt.Sprintf("int f%d(void);\n", i), 400)
	}
	repo.publish(headers)
	// The workstation's own overlays never wait for the disk, so apt gets plain folders, as on a real machine.
	root.sh(t, `mkdir -p /srv/bench/usr/src /srv/bench/var/{lib,cache,log}; cp -a --parents /var/lib/{dpkg,apt} /var/cache/apt /var/log/apt /srv/bench`).ok()
	outside := func(script string) *command {
		return root.command(t, "unshare", "--mount", "bash", "-ec",
			`for dir in /usr/src /var/lib/{dpkg,apt} /var/cache/apt /var/log/apt; do mount --bind /srv/bench$dir $dir; done; `+script)
	}
	inside := func(script string) *command { return p.sshCommand(alice, script) }
	install := func(run func(string) *command) func() float64 {
		run("sudo apt-get update").run().ok()
		return func() float64 {
			run("sudo dpkg --purge headers && sudo apt-get clean && sync").run().ok()
			quiet()
			return parseNumber(t, run(`TIMEFORMAT=%3R; { time sudo apt-get install -y headers &>/dev/null; } 2>&1 && test -s /usr/src/headers/0/0.h`).run().text())
		}
	}
	s = interleave(7, install(inside), install(outside))
	r.compare("`sudo apt-get install`, 1,000 files", inSeconds, s[0], "outside", s[1], atMost(1.3))
}
