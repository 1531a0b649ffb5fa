package tests

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A container that held a session's connection, or could make a socket in the sandbox's network, could be
// sent a descriptor of the real project. Through that it could remove a file that is covered.
func TestNoContainerReachesASessionsSockets(t *testing.T) {
	t.Parallel()
	if !aloneWith(t, "docker") {
		return
	}
	startImageRegistry(t)
	p := containerProject(t)

	// The second look is at the /proc that lies under the engine's own.
	p.write("look", `look() { ls -l /proc/[0-9]*/fd/ /proc/[0-9]*/task/*/ns/net; cat /proc/[0-9]*/cmdline | tr '\0' ' '; }
		look 2>/dev/null; umount -l /proc && echo uncovered; look 2>/dev/null; true`)
	out := p.ssh(`set -e; docker pull -q `+busyboxImage+`
		docker run -d -p 8080:80 `+serverImage+`
		docker events >/dev/null &
		until [ $(grep -c engine.*sock /proc/net/unix) -gt 0 ]; do sleep 0.1; done
		readlink /proc/self/ns/net
		awk 'NR > 1 { print "socket:[" $7 "]" }' /proc/net/unix
		awk 'FNR > 1 && $10 { print "socket:[" $10 "]" }' /proc/net/tcp*
		echo ====
		docker run --rm --privileged --pid host --network host `+busyboxImage+` nsenter -t 1 -m unshare -m sh "$PWD/look"
		kill $!`).ok().says("uncovered", "__child host", "dockerd").lacks("__child engine").stdout

	inSandbox, inContainer, _ := strings.Cut(out, "====")
	find := regexp.MustCompile(`(net|socket):\[\d+\]`).FindAllString
	sandboxes, reached := find(inSandbox, -1), find(inContainer, -1)
	if len(sandboxes) < 4 || len(reached) < 4 {
		t.Fatalf("too little was listed:\n%s", out)
	}
	for _, name := range sandboxes {
		if slices.Contains(reached, name) {
			t.Errorf("a container reaches the sandbox's %s", name)
		}
	}
}

func TestContainersArePulledFromAHostThatHasASecret(t *testing.T) {
	t.Parallel()
	if !aloneWith(t, "docker") {
		return
	}
	startImageRegistry(t)
	p := containerProject(t)
	p.owner.command(t, "agentuser", "secret", "set", p.name, "TOKEN", "--host", registryName).input("made-up-value\n").run().ok()

	// The project's authority alone vouches for the host, so the filter does answer in its place.
	p.ssh("curl -fsS --cacert /etc/agentuser-trust/authority.pem --capath /nonexistent https://" + registryName + "/v2/").ok()
	p.ssh("docker run --rm " + busyboxImage + " echo pulled").ok().says("pulled")
}
