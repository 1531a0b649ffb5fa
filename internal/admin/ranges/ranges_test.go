package ranges

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"agentuser/internal/model/record"
	"agentuser/internal/model/system"
	"agentuser/internal/root/store"
	"agentuser/internal/sys/atomicfile"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/tests/workstation"
)

func TestMain(m *testing.M) { workstation.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, format string, args ...any) {
	t.Helper()
	must(t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	t.Cleanup(func() { must(t, os.WriteFile(path, nil, 0o600)) })
}

func provision(t *testing.T, uid uint32) *record.Project {
	t.Helper()
	p := &record.Project{Version: record.Version, Name: "web", State: record.Ready, UID: uid, GID: uid, Dir: "/srv/web"}
	must(t, os.MkdirAll(layout.RecordsDir, 0o700))
	must(t, atomicfile.WriteJSON(store.Path(p.Name), p, 0o600))
	return p
}

func wantRange(t *testing.T, p *record.Project, want system.Range) {
	t.Helper()
	if got, err := reserve(t.Context(), nil, p.Name); got != want || err != nil {
		t.Errorf("reserve = %d, %v, want %d", got, err, want)
	}
	if got, err := Of(p); got != want || err != nil {
		t.Errorf("Of = %d, %v, want %d", got, err, want)
	}
}

func wantRefusal(t *testing.T, reason, next string) {
	t.Helper()
	if _, err := reserve(t.Context(), nil, "web"); err == nil || !strings.Contains(err.Error(), reason) || !strings.Contains(hint.Of(err), next) {
		t.Errorf("reserve = %v, then %q", err, hint.Of(err))
	}
}

func TestANamesakeGetsANewRange(t *testing.T) {
	write(t, layout.Ledger, "")
	first := provision(t, 70000)
	wantRange(t, first, system.FirstID)
	wantRange(t, first, system.FirstID)
	second := provision(t, 70001)
	if got, err := Of(second); got != 0 || err != nil {
		t.Errorf("before it needs one, Of = %d, %v", got, err)
	}
	wantRange(t, second, system.FirstID+system.RangeSize)
}

func TestARangeThatSomebodyHasBeenGivenSinceIsRefused(t *testing.T) {
	write(t, layout.Ledger, "")
	p := provision(t, 70000)
	wantRange(t, p, system.FirstID)
	write(t, "/etc/subgid", "bob:%d:10\n", system.FirstID+system.RangeSize-1)
	wantRefusal(t, "bob has 2013331455-2013331464 in /etc/subgid", "Give bob other ids")
	write(t, "/etc/subgid", "bob:%d:10\n", system.FirstID+system.RangeSize)
	wantRange(t, p, system.FirstID)
}

func TestTheLastRangeEndsWithTheBlock(t *testing.T) {
	const last = system.EndID - system.RangeSize
	write(t, layout.Ledger, "")
	write(t, "/etc/subuid", "bob:%d:%d\n", system.FirstID, last-system.FirstID)
	wantRange(t, provision(t, 70000), last)
	provision(t, 70001)
	wantRefusal(t, "no range of ids is free in 2013265920-2147352575: bob has", "agentuser set web session.sudo false")
}

func TestARangeOutsideTheBlockIsRefused(t *testing.T) {
	provision(t, 70000)
	for _, ids := range []string{"0 65536", "2013265921 65536", "2013265920 10"} {
		write(t, layout.Ledger, "uid-ledger 2\n70000 agent-web %s\n", ids)
		wantRefusal(t, "is damaged", "backup")
		if got, err := Of(provision(t, 70000)); err == nil {
			t.Errorf("with %s, Of = %d", ids, got)
		}
	}
}
