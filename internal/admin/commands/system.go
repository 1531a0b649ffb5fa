package commands

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"agentuser/internal/admin/drafts"
	"agentuser/internal/admin/identity"
	"agentuser/internal/model/api"
	"agentuser/internal/model/journal"
	"agentuser/internal/model/layerjob"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/detached"
	"agentuser/internal/sys/hint"
	"agentuser/internal/sys/layout"
)

// droppedPrefix starts the name of a layer or an engine's folder that is being removed.
const droppedPrefix = "dropped-"

// checkDraft accepts one of the project's, or none.
func (c *command) checkDraft(draft string) error {
	names, err := drafts.Names(c.Project.Name)
	if err == nil && draft != "" && !slices.Contains(names, draft) {
		return hint.Errorf("%w: %.64q", drafts.ErrNotFound, draft).Next("See the drafts with: agentuser draft list %s", c.Project.Name)
	}
	return err
}

// listSystem has a helper read the layer, in a jail where it can change nothing.
func (c *command) listSystem(name api.SystemName) (api.System, error) {
	none := api.System{Packages: []api.SystemPackage{}, Files: []api.SystemFolder{}}
	if err := c.checkDraft(name.Draft); err != nil {
		return none, err
	}
	project := c.Project.Name
	folder, err := os.OpenFile(layout.System(project, name.Draft), unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return none, nil
	} else if err != nil {
		return none, err
	}
	defer folder.Close()
	jail, err := detached.Clone(folder, detached.Options{ReadOnly: true})
	if err != nil {
		return none, err
	}
	defer jail.Close()
	as, err := identity.Account(c.ctx, &c.users, layout.HelperUser)
	if err != nil {
		return none, err
	}
	as.Jailed, as.Keep = true, []uintptr{unix.CAP_DAC_OVERRIDE}
	folders := layerjob.Folders{Layer: "/" + filepath.Base(layout.Layer(project, "")), Engine: "/" + filepath.Base(layout.Engine(project, ""))}
	found, err := layerjob.Survey.Run(c.ctx, as, folders, child.Options{Files: []*os.File{jail}})
	if err != nil {
		return none, hint.Errorf("read what %s has installed: %w", project, err).Next("If that goes on, drop it with: agentuser system reset %s", project)
	}
	return found, nil
}

// resetSystem looks at nothing in the folder that it drops, so it works on a broken one.
func (c *command) resetSystem(reset api.SystemReset) (dropped bool, err error) {
	err = c.change(func() error {
		if err := c.checkDraft(reset.Draft); err != nil {
			return err
		}
		helper, err := identity.Account(c.ctx, &c.users, layout.HelperUser)
		if err != nil {
			return err
		}
		path, what := layout.Layer(c.Project.Name, reset.Draft), "installs"
		if reset.Containers {
			path, what = layout.Engine(c.Project.Name, reset.Draft), "containers"
		}
		switch err := setAside(path); {
		case errors.Is(err, unix.EWOULDBLOCK):
			return hint.Errorf("the %s of %s are in use", what, c.Project.Name).
				Next("End its sessions first. See them with: agentuser ps, or end them all with: agentuser stop %s", c.Project.Name)
		case err == nil:
			dropped = true
			c.log(journal.Entry{Kind: journal.System, Action: "reset", Draft: reset.Draft, Items: []string{what}})
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
		// An earlier reset may have been cut short.
		left, err := filepath.Glob(filepath.Join(filepath.Dir(path), droppedPrefix+"*"))
		for _, dir := range left {
			err = errors.Join(err, drafts.NewHelper(helper).Remove(dir))
		}
		return err
	})
	return dropped, err
}

// setAside renames a folder unless somebody holds its lock. Whoever waits for that then finds it gone.
func setAside(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return os.NewSyscallError("flock", err)
	}
	return os.Rename(path, filepath.Join(filepath.Dir(path), droppedPrefix+rand.Text()))
}
