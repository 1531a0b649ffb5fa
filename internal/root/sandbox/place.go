package sandbox

import (
	"errors"
	"fmt"
	"path/filepath"

	"agentuser/internal/model/record"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/safepath"
)

// CheckPlace refuses a grant that would show the machine's insides, or bury the sandbox's own.
func CheckPlace(p *record.Project, path string, write bool) error {
	for _, closed := range []string{"/proc", "/sys", "/dev", layout.RunDir, layout.StateDir, layout.LogDir, layout.EtcDir, layout.SandboxHome(p.Name)} {
		if safepath.Within(path, closed) || safepath.Within(closed, path) {
			return fmt.Errorf("no sandbox gets the machine's %s", closed)
		}
	}
	if path == "/tmp" || path == "/var/tmp" {
		return fmt.Errorf("a sandbox has its own %s", path)
	}
	if write && path != p.Dir && safepath.Within(p.Dir, path) {
		return errors.New("it holds the project, whose protected files could then be swapped")
	}
	// The common directory is itself a mount point, so the folder just above it is safe.
	if checkout := filepath.Dir(p.GitCommonDir); write && path != checkout && safepath.Within(checkout, path) {
		return errors.New("it holds the project's repository, whose protected files could then be swapped")
	}
	return nil
}
