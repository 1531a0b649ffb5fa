package sandbox

import (
	"errors"
	"fmt"
	"path/filepath"

	"agentuser/internal/layout"
	"agentuser/internal/mounts"
	"agentuser/internal/record"
)

// CheckPlace refuses a grant that would show the machine's insides, or bury the sandbox's own.
func CheckPlace(p *record.Project, path string, write bool) error {
	for _, closed := range []string{"/proc", "/sys", "/dev", layout.RunDir, layout.StateDir, layout.LogDir, layout.EtcDir, layout.SandboxHome(p.Name)} {
		if mounts.Within(path, closed) || mounts.Within(closed, path) {
			return fmt.Errorf("no sandbox gets the machine's %s", closed)
		}
	}
	if path == "/tmp" || path == "/var/tmp" {
		return fmt.Errorf("a sandbox has its own %s", path)
	}
	if write && path != p.Dir && mounts.Within(p.Dir, path) {
		return errors.New("it holds the project, whose protected files could then be swapped")
	}
	// The common directory is itself a mount point, so the folder just above it is safe.
	if checkout := filepath.Dir(p.GitCommonDir); write && path != checkout && mounts.Within(checkout, path) {
		return errors.New("it holds the project's repository, whose protected files could then be swapped")
	}
	return nil
}
