package cgroup

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"agentuser/internal/sys/cgroupfs"
	"agentuser/internal/sys/hint"
)

// The bounds of what the holder of a Delegated may make beneath it. Each group costs the kernel memory.
const maxDescendants, maxDepth = "1000", "8"

// Delegated is a v2 group in which an unprivileged user may make others. It has no
// controllers, so the project's limits are the only ones.
type Delegated struct {
	project *Group
	dir     string
}

// delegated returns the folder of a Delegated, or "" if the machine has no place for one. Where
// the controllers are v1's, the project has no v2 group, and its v1 groups hold the same processes.
func (trees Trees) delegated(project, draft string) (dir string) {
	name := "agentuser-engine+" + project + "+" + draft
	for _, t := range trees {
		if t.V2 {
			return filepath.Join(t.Group(project), name)
		} else if t.Unified != "" {
			dir = filepath.Join(t.Unified, name)
		}
	}
	return dir
}

// CanDelegate says why Delegate cannot work, if so.
func (trees Trees) CanDelegate() error {
	if trees.delegated("", "") == "" {
		return hint.Errorf("containers need cgroup v2, and the service has no group there").
			Next("Boot with systemd.unified_cgroup_hierarchy=1, and see `limits` in: agentuser doctor")
	}
	return nil
}

// Delegate makes the group of the project's engine, or of a draft's, and gives it to that uid and gid.
func (g *Group) Delegate(draft string, id int) (*Delegated, error) {
	if err := g.trees.CanDelegate(); err != nil {
		return nil, err
	}
	d := &Delegated{g, g.trees.delegated(g.project, draft)}
	d.Remove() // what a crash has left
	_, err := cgroupfs.MakeGroup(d.dir)
	err = errors.Join(err, cgroupfs.Set(d.dir, "cgroup.max.descendants", maxDescendants), cgroupfs.Set(d.dir, "cgroup.max.depth", maxDepth))
	for _, name := range []string{"", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"} {
		err = errors.Join(err, os.Chown(filepath.Join(d.dir, name), id, id))
	}
	if err != nil {
		d.Remove()
		return nil, fmt.Errorf("delegate a cgroup: %w", err)
	}
	return d, nil
}

// Start is Group.Start, for this group. It calls prepare just before the fork, and opens no path after that.
func (d *Delegated) Start(cmd *exec.Cmd, prepare func() error) error {
	dir, err := os.Open(d.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return d.project.start(cmd, func(cmd *exec.Cmd) error {
		if err := prepare(); err != nil {
			return err
		}
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(dir.Fd())
		return cmd.Start()
	})
}

// Remove kills what is left in the group, and removes it with all beneath it.
func (d *Delegated) Remove() { removeSubtree(d.dir) }

// RemoveDelegated removes each Delegated of a project, or for "*" of all projects.
func (trees Trees) RemoveDelegated(project string) {
	dirs, _ := filepath.Glob(trees.delegated(project, "*")) // a pattern that is malformed matches nothing
	for _, dir := range dirs {
		removeSubtree(dir)
	}
}

func removeSubtree(dir string) {
	_ = cgroupfs.Set(dir, "cgroup.kill", "1") // from Linux 5.14; as a rule the processes have ended already
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			removeSubtree(filepath.Join(dir, entry.Name()))
		}
	}
	removeGroup(dir)
}
