package tests

import (
	"os"
	"testing"

	"agentuser/tests/workstation"
)

// apidiff must find no incompatible change in the packages that other programs may import.
func TestReleaseGoNamesRemain(t *testing.T) {
	t.Parallel()
	releasedBinary(t)
	// incompatible prints each change from a released package to one of the
	// checkout that could stop an importer from compiling.
	incompatible := func(t *testing.T, released, current string) result {
		t.Helper()
		return root.command(t, workstation.Release+"/apidiff", "-incompatible", workstation.Release+"/api/"+released, "./"+current).
			in(workstation.Checkout()).env(os.Environ()...).env("CGO_ENABLED=0").timeout(10 * patience).run()
	}
	for _, name := range []string{"accounts", "acl", "bwrap", "sshgate"} {
		t.Run(name, func(t *testing.T) { incompatible(t, name, name).prints("") })
	}
	// apidiff succeeds whatever it finds, so its silence counts only if it can speak.
	incompatible(t, "bwrap", "accounts").ok().says("Sandbox: removed")
}
