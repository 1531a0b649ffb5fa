package doctor

import (
	"os"

	"agentuser/bwrap"
	"agentuser/internal/model/system"
	"agentuser/internal/root/launch"
	"agentuser/internal/root/layer"
	"agentuser/internal/sys/distro"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
	"agentuser/internal/sys/wire"
)

// checkSudo tries what session.sudo needs, with ids that no project gets.
func checkSudo() error {
	if _, err := os.Stat(bwrap.Nsenter); err != nil {
		return hint.Errorf("session.sudo needs %s", bwrap.Nsenter).Next("%s", distro.Install(distro.UtilLinux))
	}
	if err := checkFUSE(); err != nil {
		return err
	}
	users, err := layer.NewUsers(system.EndID, system.Account{UID: nobody, GID: nobody})
	if err != nil {
		return err
	}
	defer wire.CloseAll([]*os.File{users.Sandbox, users.Sudo})
	dir, err := os.MkdirTemp(layout.SystemsDir, ".probe")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) // no agent has written there
	return layer.Probe(dir, users)
}

func checkFUSE() error {
	device, mount, err := launch.MountFUSE()
	wire.CloseAll([]*os.File{device, mount})
	return err
}
