package tests

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"agentuser/tests/workstation"
)

// releasedBinary returns the path of the release's agentuser, which everybody
// can run. It skips the test if the checkout's history lacks the release.
//
// `scripts/deps release` builds it. In a shallow clone, run `git fetch --unshallow` first.
func releasedBinary(t testing.TB) string {
	t.Helper()
	const path = workstation.Release + "/agentuser"
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("release 97d3fbf is not in this checkout's history")
	}
	must(t, err)
	return path
}

// installRelease puts the release in place of the checkout's binary, and
// returns a function that puts that one back. Neither runs `agentuser setup`.
// The test must be alone on its workstation.
func installRelease(t testing.TB) (installCheckout func()) {
	t.Helper()
	kept := root.home() + "/" + unique("checkout")
	root.run(t, "cp", workstation.Product, kept).ok()
	root.run(t, "install", releasedBinary(t), workstation.Product).ok()
	return func() {
		t.Helper()
		root.run(t, "install", kept, workstation.Product).ok()
	}
}

// keepsPromises compares what observe finds with a list in testdata/release.
// The checkout must have every line of the list. The release must have those
// and no others, which proves the list right. Each binary is observed as the
// installed agentuser of a fresh workstation.
func keepsPromises(t *testing.T, list string, observe func(*testing.T) []string) {
	t.Helper()
	path := "tests/testdata/release/" + list
	text, err := os.ReadFile(workstation.Checkout() + "/" + path)
	must(t, err)
	promised := strings.Split(strings.TrimSpace(string(text)), "\n")

	t.Run("checkout", func(t *testing.T) {
		t.Parallel()
		if !alone(t) {
			return
		}
		wantAllOf(t, promised, observe(t), "the release has these, and the checkout does not")
	})
	t.Run("release", func(t *testing.T) {
		t.Parallel()
		releasedBinary(t)
		if !alone(t) {
			return
		}
		installRelease(t)
		found := observe(t)
		wantAllOf(t, promised, found, path+" has these, and the release does not")
		wantAllOf(t, found, promised, "the release has these, and "+path+" does not")
	})
}

func wantAllOf(t *testing.T, wanted, found []string, complaint string) {
	t.Helper()
	missing := slices.DeleteFunc(slices.Sorted(slices.Values(wanted)), func(line string) bool { return slices.Contains(found, line) })
	if len(missing) > 0 {
		t.Errorf("%s:\n%s", complaint, strings.Join(slices.Compact(missing), "\n"))
	}
}

// recordSession runs a script on a terminal, and returns its recording's id.
// The project's policy must have recording on.
func recordSession(p *project, script string) string {
	p.t.Helper()
	term := p.sshCommand(p.owner, script).terminal()
	term.expect("agentuser replay ")
	id := strings.TrimSpace(term.expect("\n"))
	term.wait().ok()
	return id
}
