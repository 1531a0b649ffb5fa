package tests

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// A spot is a place in the window.
type spot struct{ X, Y float64 }

func buttonIn(row string) string { return rowWith(row) + `?.querySelector("button")` }

// spotOf returns the middle of the button in the row that holds the text.
func (b tab) spotOf(row string) (middle spot) {
	b.t.Helper()
	must(b.t, json.Unmarshal([]byte(b.eval(`JSON.stringify((({x, y, width, height}) =>
		({x: Math.round(x + width / 2), y: Math.round(y + height / 2)}))(`+buttonIn(row)+`.getBoundingClientRect()))`)), &middle))
	return middle
}

// pointAt rests the pointer on the button in the row that holds the text.
func (b tab) pointAt(row string) spot {
	b.t.Helper()
	eventually(b.t, "the pointer is on the button of "+row, func() bool {
		at := b.spotOf(row)
		must(b.t, chromedp.Do(b.ctx, chromedp.MouseEvent("mouseMoved", at.X, at.Y)))
		return b.eval(buttonIn(row)+`.matches(":hover")`) == "true"
	})
	return b.spotOf(row)
}

func TestDashboardMovesNothingUnderThePointer(t *testing.T) {
	t.Parallel()
	p, meant := ownProject(t), newHost(t, nil)
	p.ssh("curl http://before.example.com http://" + meant.name + " http://after.example.com").ok()
	first := p.startSleeping(p.owner, "first")
	b := openProject(t, p)
	b.expectRow(meant.name, "refused")
	b.expectRow("# first", "running")

	at := b.pointAt(meant.name)
	stays := func(after string) {
		t.Helper()
		if now := b.spotOf(meant.name); now.X != at.X || now.Y < at.Y-1 || now.Y > at.Y+1 {
			t.Fatalf("after %s the button has moved from %v to %v", after, at, now)
		}
	}
	first.kill()
	b.expect("Nothing is running")
	stays("a session's end")
	for _, name := range []string{"second", "third"} {
		p.startSleeping(p.owner, name)
		b.expectRow("# "+name, "running")
		stays("a session's start")
	}
	p.ssh("curl -s 'http://flood[1-30].example.com' >/dev/null").ok()
	b.expect("flood30.example.com")
	stays("more hosts than the list shows")

	must(t, chromedp.Do(b.ctx, chromedp.MouseClickXY(at.X, at.Y)))
	b.expect("Allowed for " + p.name + ": " + meant.name)
	p.fetch(meant).ok()
}

func TestDashboardIgnoresAClickOnAButtonThatHasJustReplacedAnother(t *testing.T) {
	t.Parallel()
	p, h := ownProject(t), newHost(t, nil)
	p.fetch(h).fails("403")
	b := openProject(t, p)
	b.expectRow(h.name, "Allow")
	at := b.pointAt(h.name)
	b.eval(`performance.now = () => 1e9`) // no time passes, however slow the machine is
	p.owner.agentuser(t, "allow", p.name, h.name).ok()
	b.expectRow(h.name, "Refuse")
	must(t, chromedp.Do(b.ctx, chromedp.MouseClickXY(at.X, at.Y)))
	b.expect("only just taken another's place")
	p.fetch(h).ok()
}

func TestDashboardKeepsTheFocusAndStaysCurrent(t *testing.T) {
	t.Parallel()
	p, h := ownProject(t), newHost(t, nil)
	p.fetch(h).fails("403")
	b := openProject(t, p)
	b.expectRow(h.name, "Allow")
	focused := func() bool { return b.eval(buttonIn(h.name)+" === document.activeElement") == "true" }
	eventually(t, "Tab reaches the button", func() bool {
		must(t, chromedp.Do(b.ctx, chromedp.KeyEvent("\t")))
		return focused()
	})

	p.ssh("curl http://later.example.com").ok()
	p.fetch(h).fails("403")
	b.expectRow("later.example.com", "refused")
	b.expectRow(h.name, "2×")
	must(t, chromedp.Do(b.ctx, chromedp.KeyEvent("\r")))
	b.expectRow(h.name, "allowed", "Refuse")
	if !focused() {
		t.Errorf("the focus has gone to %s", b.eval("document.activeElement.outerHTML"))
	}
}

func TestDashboardFitsNarrowWindows(t *testing.T) {
	t.Parallel()
	p := ownProject(t)
	long := strings.Repeat("long", 15) + "." + strings.Repeat("name", 15) + ".example.com"
	p.ssh("curl http://" + long + " http://short.example.com").ok()
	p.draft(strings.Repeat("w", 24)).startSleeping(p.owner, strings.Repeat("x", 300))
	b := openProject(t, p)
	for _, page := range []string{p.name, "Overview"} {
		b.press(page, "Projects")
		b.expectRow(long, "Allow")
		b.expectRow("sleep 1000", "Stop")
		for _, width := range []int64{390, 800, 1200, 1280} {
			must(t, chromedp.Do(b.ctx, chromedp.EmulateViewport(width, 900)))
			b.photograph(fmt.Sprint(page, "-", width))
			outside := b.eval(`[...document.querySelectorAll(".card button")].filter((e) => {
				const [own, card] = [e, e.closest(".card")].map((node) => node.getBoundingClientRect());
				return own.left < card.left || own.right > Math.min(card.right, innerWidth);
			}).map((e) => e.textContent)`)
			if outside != "" || b.eval("document.documentElement.scrollWidth > innerWidth") == "true" {
				t.Errorf("%s is too wide for %d px; buttons out of view: %s", page, width, outside)
			}
		}
	}
}
