package setup

import (
	"bytes"
	"context"
	_ "embed" // for the unit
	"os"
	"os/exec"
	"strings"

	"agentuser/internal/sys/hint"
)

const (
	unitName       = "agentuser.service"
	localUnit      = "/etc/systemd/system/" + unitName
	packagedBinary = "/usr/bin/agentuser"
	seeJournal     = "See why with: sudo journalctl -u agentuser"
	unitBanner     = "# Written by \"agentuser setup\", which replaces it. To change it: systemctl edit agentuser\n\n"
)

// packagedUnit is the unit as packages ship it.
//
//go:embed agentuser.service
var packagedUnit string

// hasSystemd makes the test that sd_booted(3) documents.
func hasSystemd() bool { return exists("/run/systemd/system") }

func unitFor(binary string) []byte {
	return []byte(unitBanner + strings.Replace(packagedUnit, "="+packagedBinary+" ", "="+binary+" ", 1))
}

// installUnit makes systemd start r.Binary at boot. Where a package's unit does
// that already, it writes none of its own.
func (r *Result) installUnit(ctx context.Context) error {
	before := len(r.Changes)
	if r.Binary == packagedBinary && (exists("/usr/lib/systemd/system/"+unitName) || exists("/lib/systemd/system/"+unitName)) {
		if wroteLocalUnit() {
			if err := r.remove(localUnit); err != nil {
				return err
			}
		}
	} else if err := r.write(Place{localUnit, 0o644}, unitFor(r.Binary)); err != nil {
		return err
	}
	if len(r.Changes) > before {
		r.staleService = true
	} else if systemctl(ctx, "is-enabled", unitName) == nil {
		return nil
	}
	// Unlike enable, this replaces a link to a unit that has moved.
	return systemctl(ctx, "reenable", unitName)
}

func (r *Result) removeUnit(ctx context.Context) error {
	if systemctl(ctx, "cat", unitName) != nil {
		return nil
	}
	if err := systemctl(ctx, "disable", "--now", unitName); err != nil || !wroteLocalUnit() {
		return err
	}
	if err := r.remove(localUnit); err != nil {
		return err
	}
	return systemctl(ctx, "daemon-reload")
}

func wroteLocalUnit() bool {
	text, err := os.ReadFile(localUnit)
	return err == nil && bytes.HasPrefix(text, []byte(unitBanner))
}

func startUnit(ctx context.Context) error {
	if err := systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	_ = systemctl(ctx, "reset-failed", unitName) // lifts the start limit; fails if the unit was never loaded
	if err := systemctl(ctx, "start", unitName); err != nil {
		return err
	}
	if !awaitService(ctx) {
		return hint.Errorf("the service started, but does not answer").Next(seeJournal)
	}
	return nil
}

func systemctl(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, "/bin/systemctl", args...)
	cmd.Env = []string{systemPath}
	if out, err := cmd.CombinedOutput(); err != nil {
		return hint.Errorf("systemctl %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(out)).Next(seeJournal)
	}
	return nil
}
