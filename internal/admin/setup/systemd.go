package setup

import (
	"bytes"
	"context"
	"embed"
	"os"
	"os/exec"
	"strings"

	"agentuser/internal/sys/hint"
)

const (
	unitName       = "agentuser.service"
	localUnits     = "/etc/systemd/system/"
	packagedBinary = "/usr/bin/agentuser"
	seeJournal     = "See why with: sudo journalctl -u agentuser"
	unitBanner     = "# Written by \"agentuser setup\", which replaces it. To change it: systemctl edit agentuser\n\n"
)

// packagedUnits are the units as packages ship them.
//
//go:embed *.service
var packagedUnits embed.FS

// unitNames returns the monitor's unit, and the one whose cgroup holds the keepers, the gateway
// and the projects. There are two because systemd cannot start a process in a cgroup that hands
// its controllers down. With the projects' groups beneath its own, the monitor could not be
// restarted while a project runs. The monitor starts the second unit's processes, so they
// inherit the first unit's restrictions.
func unitNames() []string { return []string{unitName, "agentuser-projects.service"} }

// hasSystemd makes the test that sd_booted(3) documents.
func hasSystemd() bool { return exists("/run/systemd/system") }

func unitFor(name, binary string) []byte {
	packaged, _ := packagedUnits.ReadFile(name) // it is embedded
	return []byte(unitBanner + strings.Replace(string(packaged), "="+packagedBinary+" ", "="+binary+" ", 1))
}

// installUnit makes systemd start r.Binary at boot. Where a package's unit does
// that already, it writes none of its own.
func (r *Result) installUnit(ctx context.Context) error {
	before := len(r.Changes)
	for _, name := range unitNames() {
		var err error
		if r.Binary == packagedBinary && (exists("/usr/lib/systemd/system/"+name) || exists("/lib/systemd/system/"+name)) {
			err = r.removeLocalUnit(name)
		} else {
			err = r.write(Place{localUnits + name, 0o644}, unitFor(name, r.Binary))
		}
		if err != nil {
			return err
		}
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
	if err := systemctl(ctx, "disable", "--now", unitName); err != nil {
		return err
	}
	for _, name := range unitNames() {
		poll(ctx, stopTime, func() bool { return unitHasStopped(ctx, name) })
		if err := r.removeLocalUnit(name); err != nil {
			return err
		}
	}
	return systemctl(ctx, "daemon-reload")
}

// unitHasStopped is false for a unit that is still stopping, for which is-active fails already.
func unitHasStopped(ctx context.Context, name string) bool {
	state, err := systemctlCommand(ctx, "show", "--property=ActiveState", "--value", name).Output()
	return err != nil || string(state) == "inactive\n" || string(state) == "failed\n"
}

// removeLocalUnit removes a unit that setup has written, and leaves an admin's own.
func (r *Result) removeLocalUnit(name string) error {
	if text, err := os.ReadFile(localUnits + name); err != nil || !bytes.HasPrefix(text, []byte(unitBanner)) {
		return nil
	}
	return r.remove(localUnits + name)
}

// restartUnit starts the unit if it is not running.
func restartUnit(ctx context.Context) error {
	if err := systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	if err := systemctl(ctx, "restart", unitName); err != nil {
		return err
	}
	if !awaitService(ctx) {
		return hint.Errorf("the service started, but does not answer").Next(seeJournal)
	}
	return nil
}

func systemctlCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/bin/systemctl", args...)
	cmd.Env = []string{systemPath}
	return cmd
}

func systemctl(ctx context.Context, args ...string) error {
	if out, err := systemctlCommand(ctx, args...).CombinedOutput(); err != nil {
		return hint.Errorf("systemctl %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(out)).Next(seeJournal)
	}
	return nil
}
