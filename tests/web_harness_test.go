package tests

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// startDashboard returns the address that `agentuser web` prints.
func startDashboard(t *testing.T, who person) *url.URL {
	t.Helper()
	address, err := url.Parse(who.command(t, "agentuser", "web").timeout(5 * time.Minute).start().expect("\n"))
	must(t, err)
	return address
}

// A tab is a page in a real Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, address string) tab {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.NoSandbox, // tests run as root
		chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(2*patience))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	must(t, chromedp.Do(ctx, chromedp.Navigate(address)))
	return tab{t, ctx}
}

func (b tab) eval(script string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	must(b.t, err)
	return value
}

func (b tab) expect(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		var page string
		var err error // a page that is reloading has no body, or cannot be asked at all
		if !poll(func() bool {
			page, err = chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			return err == nil && strings.Contains(page, text)
		}) {
			b.t.Fatalf("no %q on the page (%v):\n%s", text, err, page)
		}
	}
}

// press clicks the link or button with the label, in the row, card or dialog that also holds near.
func (b tab) press(label, near string) {
	b.t.Helper()
	eventually(b.t, label+" near "+near, func() bool {
		return b.eval(fmt.Sprintf(`[...document.querySelectorAll("a, button:enabled")].some((e) =>
			e.firstChild?.textContent === %q && e.closest("tr, nav, .question, dialog, section, header, body").textContent.includes(%q) && !e.click())`, label, near)) == "true"
	})
}

// photograph logs the page as a PNG in base64, if AGENTUSER_TEST_SCREENSHOTS is
// set. A file would vanish with the workstation.
func (b tab) photograph(name string) {
	b.t.Helper()
	if os.Getenv("AGENTUSER_TEST_SCREENSHOTS") != "" {
		png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must(b.t, err)
		b.t.Log("screenshot", name, base64.StdEncoding.EncodeToString(png))
	}
}

// answer presses a question's button until it counts: the page ignores a click that comes sooner than anybody could read.
func (b tab) answer(label, host string) {
	b.t.Helper()
	eventually(b.t, "the answer about "+host, func() bool {
		return b.eval(fmt.Sprintf(`![...document.querySelectorAll(".question button")].some((e) =>
			e.textContent === %q && e.closest(".question").textContent.includes(%q) && !e.click())`, label, host)) == "true"
	})
}

// rowWith is a script that finds the first row of a table with the text.
func rowWith(text string) string {
	return fmt.Sprintf(`[...document.querySelectorAll("tbody tr")].find((e) => e.textContent.includes(%q))`, text)
}

// expectRow waits until the first row that holds key also shows all the texts.
func (b tab) expectRow(key string, texts ...string) {
	b.t.Helper()
	var row string
	if !poll(func() bool {
		row = b.eval(rowWith(key) + `?.innerText ?? ""`)
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(row, text) })
	}) {
		b.t.Fatalf("the row of %s is %q, want %q; the page:\n%s", key, row, texts, b.eval("document.body.innerText"))
	}
}

// ownProject has an owner of its own, so that a dashboard shows nothing of other tests.
func ownProject(t *testing.T) *project {
	t.Helper()
	p := newFolder(t, newPerson(t))
	p.provision().ok()
	return p
}

// openProject shows a project's page to its owner.
func openProject(t *testing.T, p *project) tab {
	t.Helper()
	b := openTab(t, startDashboard(t, p.owner).String())
	b.press(p.name, "Projects")
	b.expect("What the agent can reach")
	return b
}

// startSleeping starts a session that lasts, with a comment by which to find it.
func (p *project) startSleeping(who person, comment string) *process {
	p.t.Helper()
	session := p.sshCommand(who, "echo ready; sleep 1000 # "+comment).timeout(5 * time.Minute).start()
	session.expect("ready")
	return session
}

func (p *project) fetch(h *outsideHost) result {
	p.t.Helper()
	return p.ssh("curl -fsS http://" + h.name)
}
