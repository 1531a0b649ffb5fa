//go:build bench

package tests

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"agentuser/tests/workstation"
)

const gibibyte = 1 << 30

// underSRT returns a way to run scripts in the project's folder under
// Anthropic's sandbox-runtime, with the same reach as the project's agent.
func underSRT(p *project, host string) func(script string) *command {
	settings := p.dir + ".srt.json"
	p.owner.write(p.t, settings, fmt.Sprintf(`{
		"network": {"allowedDomains": [%q], "deniedDomains": []},
		"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`, host))
	return func(script string) *command {
		return p.owner.command(p.t, workstation.Cache+"/srt/node_modules/.bin/srt", "--settings", settings, "-c", script).in(p.dir)
	}
}

// benchLogin times whole commands, from start to exit, while another session of the project is open. sshd is the
// distribution's, with its packaged configuration and PAM, on loopback, with an ed25519 key and without logind. A
// further row gives it a cheaper key exchange.
func benchLogin(t *testing.T, r *benchTable) {
	p := newProject(t)
	openIdleSession(p)
	sshd, srt := startSSHD(t, "127.0.0.1", 0), underSRT(p, "example.com")
	s := interleave(40,
		func() float64 { return elapsedAtRest(p.sshCommand(alice, "true")) },
		func() float64 { return elapsedAtRest(sshd.sshCommand(alice, "true")) },
		func() float64 {
			return elapsedAtRest(sshd.sshCommand(alice, "true", "-o", "KexAlgorithms=curve25519-sha256"))
		},
		func() float64 { return elapsedAtRest(srt("true")) },
	)
	const work = "`ssh agent-x@localhost true`, project in use"
	r.compare(work, inSeconds, s[0], "srt", s[3], atMost(1.0/12))
	r.compare(work, inSeconds, s[0], "sshd", s[1], atMost(1.0/6))
	r.compare(work, inSeconds, s[0], "sshd with curve25519", s[2], noTarget)
}

// benchRun times whole commands while another session of the project is open. Its peer is
// a bubblewrap that makes every namespace, and has none of agentuser's mounts or guards.
func benchRun(t *testing.T, r *benchTable) {
	p := newProject(t)
	openIdleSession(p)
	s := interleave(60,
		func() float64 { return elapsedAtRest(p.inside("run", "--", "true")) },
		func() float64 {
			return elapsedAtRest(root.command(t, "bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all", "true"))
		},
	)
	r.compare("`agentuser run -- true`, project in use", inSeconds, s[0], "bare bwrap", s[1], atMost(1.5))
}

// threeWays measures a script that uses host through our filter, directly, and through srt's proxy.
func threeWays(t *testing.T, rounds int, host, script string, read func(result) float64) (ours, direct, srt benchSample) {
	p := newProject(t, "--allow", host)
	peer := underSRT(p, host)
	s := interleave(rounds,
		func() float64 { return read(p.ssh(script)) },
		func() float64 { return read(p.sh(script)) },
		func() float64 { return read(peer(script).run()) },
	)
	return s[0], s[1], s[2]
}

// newGibibyteHost answers each request with a gibibyte.
func newGibibyteHost(t *testing.T) *outsideHost {
	chunk := make([]byte, 1<<20)
	return newHost(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(gibibyte))
		for range gibibyte / len(chunk) {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	}))
}

// downloadScript fetches from h over a version of HTTP, and prints what downloadRate reads.
func downloadScript(h *outsideHost, version string) string {
	return `curl -fsS --http` + version + ` -o /dev/null -w '%{http_version} %{size_download} %{time_total}' https://` + h.name
}

func downloadRate(out result, version string) float64 {
	seconds, whole := strings.CutPrefix(out.text(), fmt.Sprintf("%s %d ", version, gibibyte))
	out.require(whole, "a whole gibibyte over HTTP/%s", version)
	return gibibyte / parseNumber(out.t, seconds)
}

// benchDownload takes curl's own time for a gibibyte over HTTP/1.1 and TLS, from a Go server behind a veth pair.
// curl, the server and the filter share the machine's cores.
func benchDownload(t *testing.T, r *benchTable) {
	h := newGibibyteHost(t)
	ours, direct, srt := threeWays(t, 7, h.name, downloadScript(h, "1.1"), func(out result) float64 { return downloadRate(out, "1.1") })
	r.compare("1 GiB over HTTPS", inByteRate, ours, "direct", direct, atLeast(0.9))
	r.compare("1 GiB over HTTPS", inByteRate, ours, "srt", srt, noTarget)
}

// benchConnect takes curl's median time for plain HTTP requests, each on a new connection. curl looks the name up
// once.
func benchConnect(t *testing.T, r *benchTable) {
	const requests = 200
	h := newHost(t, nil)
	script := fmt.Sprintf(`curl -sS -H 'Connection: close' -o /dev/null -w '%%{http_code} %%{num_connects} %%{time_total}\n' 'http://%s/[1-%d]'`, h.name, requests)
	ours, direct, srt := threeWays(t, 7, h.name, script, func(out result) float64 {
		var times benchSample
		for line := range strings.SplitSeq(out.text(), "\n") {
			seconds, fresh := strings.CutPrefix(line, "200 1 ")
			out.require(fresh, "each request answered on a new connection")
			times = append(times, parseNumber(t, seconds))
		}
		slices.Sort(times)
		return times.median()
	})
	r.compare("new connection and GET", inSeconds, ours, "direct", direct, atMost(3))
	r.compare("new connection and GET", inSeconds, ours, "srt", srt, atMost(0.25))
}

// benchStream times a gibibyte of a command's output, login included. A further row gives sshd a quicker cipher.
func benchStream(t *testing.T, r *benchTable) {
	p, sshd := newProject(t), startSSHD(t, "127.0.0.1", 0)
	script := fmt.Sprintf("dd if=/dev/zero bs=1M count=%d status=none", gibibyte>>20)
	counted := func(c *command) float64 {
		check := fmt.Sprintf(`test "$("$@" | wc -c)" = %d`, gibibyte)
		return elapsed(alice.command(t, append([]string{"sh", "-c", check, "sh"}, c.Args...)...))
	}
	s := interleave(7,
		func() float64 { return counted(p.sshCommand(alice, script)) },
		func() float64 { return counted(sshd.sshCommand(alice, script)) },
		func() float64 { return counted(sshd.sshCommand(alice, script, "-c", "aes128-gcm@openssh.com")) },
	)
	r.compare("1 GiB out through ssh", inSeconds, s[0], "sshd", s[1], atMost(0.7))
	r.compare("1 GiB out through ssh", inSeconds, s[0], "sshd with AES-GCM", s[2], noTarget)
}
