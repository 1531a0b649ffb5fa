package tests

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"agentuser/internal/model/control"
)

func TestDashboardFollowsAProjectAndAsksBeforeStoppingAnothersSession(t *testing.T) {
	t.Parallel()
	p, member := ownProject(t), newPerson(t)
	p.owner.agentuser(t, "share", p.name, string(member)).ok()
	b := openTab(t, startDashboard(t, member).String())
	b.press(p.name, "Projects")
	b.expect("No drafts", "What the agent can reach")

	p.owner.agentuser(t, "allow", p.name, "news.example.com").ok()
	eventually(t, "the new host", func() bool {
		return strings.Contains(b.eval(`document.querySelector("dl").innerText`), "news.example.com")
	})
	p.draft("fix").ssh("echo one >one").ok()
	b.expectRow("changed file", "1 changed file")
	p.draft("fix").ssh("echo {} >two").ok()
	b.expectRow("changed file", "2 changed files")

	owners := p.startSleeping(p.owner, "the owner's")
	b.press("Stop", "the owner's")
	b.expect("Stop " + string(p.owner) + "'s session?")
	b.photograph("stop")
	b.press("Cancel", "session?")
	own := p.startSleeping(member, "my own")
	b.press("Stop", "my own")
	own.wait().fails("stopped by " + string(member))
	if !owners.running() {
		t.Fatal("Cancel has stopped the session")
	}
	b.press("Stop", "the owner's")
	b.press("Stop", "session?")
	owners.wait().fails("stopped by " + string(member))

	p.owner.agentuser(t, "unshare", p.name, string(member)).ok()
	b.expect("you are not a member")
	if text := b.eval("document.body.innerText"); strings.Contains(text, p.dir) || strings.Contains(text, "sleep") {
		t.Errorf("a former member still sees:\n%s", text)
	}
	p.owner.agentuser(t, "share", p.name, string(member)).ok()
	b.expect("What the agent can reach")
}

func TestDashboardFollowsTheServiceAndTheAudit(t *testing.T) {
	t.Parallel()
	if !alone(t) {
		return
	}
	p := newProject(t)
	p.ssh("curl http://refused.example.com").ok()
	p.startSleeping(alice, "ends with the service")
	b := openTab(t, startDashboard(t, alice).String())
	b.expectRow("ends with the service", "running")

	sshStopService(t)
	b.expect("service is not running")
	b.expectRow("ends with the service", "unknown")
	b.expectRow("refused.example.com:80", "unknown")
	b.press(p.name, "Projects")
	b.expect("cannot be shown until the service answers")
	b.expectRow("ends with the service", "unknown")
	b.photograph("stopped")

	root.agentuser(t, "setup").ok()
	b.expect("Nothing is running", "No drafts", "What the agent can reach")
	b.expectRow("refused.example.com:80", "refused", "Allow")
	if text := b.eval("document.body.innerText"); strings.Contains(text, "not running") || strings.Contains(text, "unknown") {
		t.Errorf("the service is back, and the page says:\n%s", text)
	}

	must(t, chromedp.Do(b.ctx, chromedp.Navigate(startDashboard(t, root).String())))
	b.press("Audit", "Projects")
	b.expect(p.account())
	root.run(t, "usermod", "-s", "/bin/bash", p.account()).ok()
	b.expect("Checked ", "/bin/bash")
}

func TestDashboardKeepsAQuestionThroughAReload(t *testing.T) {
	t.Parallel()
	p, h := ownProject(t), newHost(t, nil)
	p.setPolicy("[network]\nmode = 'ask'\n")
	b := openProject(t, p)
	waiting := p.sshCommand(p.owner, "curl -fsS http://"+h.name).timeout(5 * time.Minute).start()
	b.expect("wants to connect to")
	must(t, chromedp.Do(b.ctx, chromedp.Reload()))
	b.expect("wants to connect to")
	b.answer("Once", h.name)
	waiting.wait().prints("hello from " + h.name)
	b.expectRow(h.name+":80", "asks first", "approved by the owner", "Allow")

	// Once the last page has been gone for a while, nobody is watching.
	must(t, chromedp.Do(b.ctx, chromedp.Navigate("about:blank")))
	p.sshCommand(p.owner, "curl -sS http://"+h.name).timeout(5 * time.Minute).run().says("nobody is watching")
}

// newTab opens an address in the same browser, with nothing inherited, as a middle click does.
func (b tab) newTab(address string) tab {
	b.t.Helper()
	ctx, cancel := chromedp.NewContext(b.ctx)
	b.t.Cleanup(cancel)
	must(b.t, chromedp.Do(ctx, chromedp.Navigate(address)))
	return tab{b.t, ctx}
}

func TestDashboardWorksInManyTabs(t *testing.T) {
	t.Parallel()
	p := ownProject(t)
	session := p.startSleeping(p.owner, "in every tab")
	address := startDashboard(t, p.owner)
	b := openTab(t, address.String())
	b.expect("in every tab")
	link := b.eval(`document.querySelector("nav a:last-child").href`)
	if strings.Contains(link, strings.TrimPrefix(address.Fragment, "token=")) {
		t.Errorf("the link %s holds the token", link)
	}
	last := b
	for range 7 {
		last = b.newTab(link)
		last.expect("in every tab")
	}
	last.press("Stop", "in every tab")
	session.wait().fails("stopped by")

	// A page that has not come by a link gets no token, and finds none.
	stranger := b.newTab("http://" + address.Host + "/?tabs=guessed")
	stranger.expect("no valid token")
	if kept := stranger.eval("JSON.stringify([localStorage, sessionStorage, document.cookie])"); kept != `[{},{},""]` {
		t.Errorf("any page on this port can read %s", kept)
	}
}

func TestDashboardShowsWhatAProjectUses(t *testing.T) {
	t.Parallel()
	p := ownProject(t)
	const mebibytes, seconds, children = 200, 2, 20
	session := p.sshCommand(p.owner, fmt.Sprintf(`perl -e '$| = 1; print "ready\n"; <STDIN>;
		fork or exec "sleep", 1000 for 1..%d;
		open ZERO, "/dev/zero"; read ZERO, $held, %d << 20;
		1 until (times)[0] + (times)[1] >= %d;
		print "used\n"; <STDIN>'`, children, mebibytes, seconds)).timeout(5 * time.Minute).start()
	session.expect("ready")
	b := openProject(t, p)
	figures := regexp.MustCompile(`([\d.]+) MiB, ([\d.]+) s CPU, (\d+) tasks`)
	shown := func() (u control.Usage) {
		if found := figures.FindStringSubmatch(b.eval(rowWith("perl") + "?.innerText")); found != nil {
			memory, _ := strconv.ParseFloat(found[1], 64)
			u.Memory = int64(memory * (1 << 20))
			u.CPUSeconds, _ = strconv.ParseFloat(found[2], 64)
			u.Processes, _ = strconv.ParseInt(found[3], 10, 64)
		}
		return u
	}
	b.expectRow("perl", "MiB")
	before := shown()
	session.send("go\n")
	session.expect("used")

	// The project's helpers count too, and come and go, so each figure has a margin.
	between := func(value, least, most float64) bool { return least <= value && value <= most }
	var now control.Usage
	if !poll(func() bool {
		now = shown()
		return between(float64(now.Memory-before.Memory)/(1<<20), 0.8*mebibytes, 1.3*mebibytes) &&
			between(now.CPUSeconds-before.CPUSeconds, 0.9*seconds, 1.7*seconds) &&
			between(float64(now.Processes-before.Processes), 0.5*children, 2*children)
	}) {
		t.Fatalf("after %d MiB, %d s and %d processes, the figures have gone from %+v to %+v", mebibytes, seconds, children, before, now)
	}
	t.Logf("from %+v to %+v", before, now)
}
