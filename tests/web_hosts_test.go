package tests

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"agentuser/internal/sys/layout"
	"agentuser/tests/workstation"
)

// saysTheSameAs wants each line that a command has written to standard error on the page.
func (b tab) saysTheSameAs(r result, about string) {
	b.t.Helper()
	r.says(about)
	for line := range strings.Lines(r.stderr) {
		b.expect(strings.TrimSpace(strings.TrimPrefix(line, "agentuser: ")))
	}
}

func TestDashboardGivesTheCommandLinesErrorsAndWarnings(t *testing.T) {
	t.Parallel()
	p, secrets, other := ownProject(t), newHost(t, nil), newHost(t, nil)
	p.owner.command(t, "agentuser", "secret", "set", p.name, "TOKEN", "--host", secrets.name).input("made-up-value\n").run().ok()
	p.ssh("curl -fsS https://" + secrets.name).ok()
	p.fetch(other).fails("403")
	b := openProject(t, p)

	b.press("Refuse", secrets.name)
	b.saysTheSameAs(p.owner.agentuser(t, "revoke", p.name, secrets.name), "is still allowed")
	b.expectRow(secrets.name, "allowed", "the host of a secret")
	b.photograph("error")

	p.owner.agentuser(t, "set", p.name, "network.mode", "none").ok()
	b.expectRow(secrets.name, "refused", "mode is none")
	b.press("Allow", other.name)
	b.expect("Allowed for " + p.name)
	b.saysTheSameAs(p.owner.agentuser(t, "allow", p.name, other.name), "mode is none")
	b.expectRow(other.name, "refused", "mode is none")

	p.setPolicy("[network\n")
	b.expectRow(other.name, "unknown")
	b.expect(layout.Policy(p.name))
	if strings.Contains(b.eval("document.body.innerText"), "/Etc") {
		t.Error("the page has changed a path")
	}
}

func TestDashboardJudgesHostsByThePresentRules(t *testing.T) {
	t.Parallel()
	p, folded, private := ownProject(t), newHost(t, nil), newHost(t, nil, workstation.LAN)
	held := newHost(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "open")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	down := newHost(t, nil).name + ":9"
	p.owner.agentuser(t, "allow", p.name, held.name, private.name, down).ok()
	p.startSleeping(p.owner, "keeps the log's writer")

	// The log has the count of these refusals after the request that was allowed.
	p.ssh("curl http://" + folded.name + "/[1-3]").ok()
	p.owner.agentuser(t, "allow", p.name, folded.name).ok()
	p.fetch(folded).ok()
	eventually(t, "the late count", func() bool {
		return strings.Contains(p.owner.agentuser(t, "log", p.name, "--kind", "network").text(), "(×2)")
	})
	b := openProject(t, p)
	b.expectRow(folded.name, "allowed", "4×", "Refuse")
	p.owner.agentuser(t, "allow", "--read-only", p.name, folded.name).ok()
	b.expectRow(folded.name, "downloads only")

	download := p.sshCommand(p.owner, "curl -NsS http://"+held.name).timeout(5 * time.Minute).start()
	download.expect("open")
	b.press("Refuse", held.name)
	download.wait().fails("curl")
	b.expectRow(held.name, "refused", "cut", "Allow")
	b.press("Allow", held.name)
	b.expectRow(held.name, "allowed", "Refuse")

	p.ssh("curl -fsS http://" + down).fails("curl")
	b.expectRow(down, "unreachable", "connection refused", "Refuse")

	p.fetch(private).fails("403")
	b.expectRow(private.name, "refused", "the rule is "+workstation.LAN)
	b.photograph("hosts")
	b.press("Allow", private.name)
	b.expectRow(private.name, "allowed")
	p.fetch(private).ok()
}

func TestDashboardKeepsAProjectsPastWhileAnotherFloods(t *testing.T) {
	t.Parallel()
	quiet := ownProject(t)
	loud := newFolder(t, quiet.owner)
	loud.provision().ok()
	quiet.ssh("curl http://quiet.example.com").ok()
	loud.ssh("curl -s 'http://loud[1-320].example.com' >/dev/null").ok()

	b := openProject(t, quiet)
	b.expectRow("quiet.example.com:80", "refused")
	b.expectRow("curl http://quiet", "status 0")
	b.press("Overview", "Projects")
	b.expect("loud320.example.com", "quiet.example.com:80", "321\nrefused hosts")
	b.press(loud.name, "Projects")
	b.press("Show all 320", "")
	b.expectRow("loud1.example.com", "refused")
}
