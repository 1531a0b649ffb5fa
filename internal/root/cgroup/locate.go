package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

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

// Tree is the service's own group in one mounted hierarchy.
type Tree struct {
	Own         string
	V2          bool
	Controllers []string // those that this package uses
}

func (t Tree) folder() string { return filepath.Join(t.Own, folderName) }

// group is never named just like a project, which may be called "tasks".
func (t Tree) group(project string) string { return filepath.Join(t.folder(), groupPrefix+project) }

const groupPrefix = "agent-"

func (t Tree) has(controller string) bool { return slices.Contains(t.Controllers, controller) }

// treesOf finds the groups of the process that /proc calls pid.
func treesOf(pid string) ([]Tree, error) {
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
func locate(membership string, mounts []*mountinfo.Info) []Tree {
	var trees []Tree
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			continue
		}
		t := Tree{V2: fields[1] == "", Controllers: strings.Split(fields[1], ",")}
		if t.Own = mounted(mounts, t.Controllers[0], fields[2]); t.Own == "" {
			continue
		}
		if beside := filepath.Join(filepath.Dir(t.Own), projectsUnit); filepath.Base(t.Own) == monitorUnit && words(beside, "cgroup.procs") != nil {
			t.Own = beside
		}
		if t.V2 {
			t.Own = strings.TrimSuffix(t.Own, "/"+folderName+"/"+serviceLeaf)
			t.Controllers = words(t.Own, "cgroup.controllers")
		}
		t.Controllers = slices.DeleteFunc(t.Controllers, func(c string) bool {
			return c != "memory" && c != "pids" && c != "cpu" && c != "cpuacct"
		})
		if len(t.Controllers) > 0 {
			trees = append(trees, t)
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

// words returns the content of a control file, or nil if it has none.
func words(dir, file string) []string {
	data, err := os.ReadFile(filepath.Join(dir, file))
	if err != nil {
		return nil
	}
	return strings.Fields(string(data))
}

// number returns the value after key in a control file, or with an empty key
// its first word. What is missing counts as zero.
func number(dir, file, key string) int64 {
	fields := words(dir, file)
	at := 0
	if key != "" {
		if at = slices.Index(fields, key) + 1; at == 0 {
			return 0
		}
	}
	if at >= len(fields) {
		return 0
	}
	n, _ := strconv.ParseInt(fields[at], 10, 64)
	return n
}

// set writes a control file, which must exist.
func set(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString(value)
	return err
}
