package cgroups

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentuser/internal/root/cgroup"
	"agentuser/internal/sys/cgroupfs"

	"github.com/moby/sys/mountinfo"
)

const (
	// folderName is the one folder that this package makes beneath the service's group.
	folderName = "agentuser"
	// serviceLeaf holds the service's own processes on v2, where a group that
	// hands controllers down may hold none.
	serviceLeaf = "_service"
	// Under systemd the groups belong to a unit of their own, beside the monitor's:
	// systemd cannot start a process in a unit whose group hands controllers down,
	// so the monitor could not be restarted while projects run.
	monitorUnit, projectsUnit = "agentuser.service", "agentuser-projects.service"
)

type tree cgroup.Tree

// placed returns t with its Folder and Service.
func (t tree) placed() tree {
	t.Folder, t.Service = filepath.Join(t.Own, folderName), t.Own
	if t.V2 && !t.isRoot() {
		t.Service = filepath.Join(t.Folder, serviceLeaf)
	}
	return t
}

// treesOf finds the groups of the process that /proc calls pid.
func treesOf(pid string) ([]tree, error) {
	membership, err := os.ReadFile("/proc/" + pid + "/cgroup")
	if err != nil {
		return nil, err
	}
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, err
	}
	return locate(string(membership), mounts), nil
}

// locate leaves out hierarchies that are not mounted or have nothing of use.
// The kernel gives a controller to one hierarchy at most.
func locate(membership string, mounts []*mountinfo.Info) []tree {
	var trees []tree
	var unified string
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			continue
		}
		t := tree{V2: fields[1] == "", Controllers: strings.Split(fields[1], ",")}
		if t.Own = mounted(mounts, t.Controllers[0], fields[2]); t.Own == "" {
			continue
		}
		if beside := filepath.Join(filepath.Dir(t.Own), projectsUnit); filepath.Base(t.Own) == monitorUnit && cgroupfs.Words(beside, "cgroup.procs") != nil {
			t.Own = beside
		}
		if t.V2 {
			t.Own = strings.TrimSuffix(t.Own, "/"+folderName+"/"+serviceLeaf)
			t.Controllers = cgroupfs.Words(t.Own, "cgroup.controllers")
			unified = t.Own
		}
		t.Controllers = slices.DeleteFunc(t.Controllers, func(c string) bool {
			return c != "memory" && c != "pids" && c != "cpu" && c != "cpuacct"
		})
		if len(t.Controllers) > 0 {
			trees = append(trees, t.placed())
		}
	}
	for i := range trees {
		if !trees[i].V2 {
			trees[i].Unified = unified
		}
	}
	return trees
}

// mounted returns where group is, in the v1 hierarchy that has controller or,
// if that is empty, in the v2 one. The last mount wins, as it may cover others.
func mounted(mounts []*mountinfo.Info, controller, group string) (dir string) {
	for _, mount := range mounts {
		v1 := mount.FSType == "cgroup" && slices.Contains(strings.Split(mount.VFSOptions, ","), controller)
		v2 := mount.FSType == "cgroup2" && controller == ""
		root := strings.TrimSuffix(mount.Root, "/")
		// Paths with ".." lie outside this cgroup namespace.
		if below, ok := strings.CutPrefix(group+"/", root+"/"); ok && (v1 || v2) && !strings.Contains(group+"/", "/../") {
			dir = filepath.Join(mount.Mountpoint, below)
		}
	}
	return dir
}
