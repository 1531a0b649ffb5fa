package cgroups

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/moby/sys/mountinfo"
)

// plant writes plain files that stand in for control files.
func plant(t *testing.T, dir string, files map[string]string) {
	must(t, os.MkdirAll(dir, 0o700))
	for name, content := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
}

func TestLocate(t *testing.T) {
	root := t.TempDir()
	service := root + "/system.slice/agentuser.service"
	plant(t, service, map[string]string{"cgroup.controllers": "cpuset cpu io memory pids\n"})
	unified := "30 23 0:26 / " + root + " rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	const legacy = "31 23 0:27 /docker/ab /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n" +
		"32 23 0:28 / /cg/my\\040memory rw - cgroup cgroup rw,memory\n33 23 0:29 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
	v2 := []tree{{Own: service, V2: true, Controllers: []string{"cpu", "memory", "pids"}}}
	for name, c := range map[string]struct {
		membership, mounts string
		want               []tree
	}{
		"systemd":             {"0::/system.slice/agentuser.service\n", unified, v2},
		"moved to the leaf":   {"0::/system.slice/agentuser.service/agentuser/_service\n", unified, v2},
		"not mounted":         {"0::/\n4:pids:/\n", legacy, nil},
		"outside a namespace": {"3:memory:/../x\n", legacy, nil},
		"beside a mount":      {"2:cpu,cpuacct:/docker/abc\n", legacy, nil},
		"v1 beside empty v2": {"1:cpuset:/\n2:cpu,cpuacct:/docker/ab\n3:memory:/a:b\n0::/\n", legacy + unified,
			[]tree{{Own: "/cg/cpu,cpuacct", Controllers: []string{"cpu", "cpuacct"}, Unified: root}, {Own: "/cg/my memory/a:b", Controllers: []string{"memory"}, Unified: root}}},
	} {
		mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(c.mounts), nil)
		must(t, err)
		if diff := cmp.Diff(c.want, locate(c.membership, mounts), cmpopts.IgnoreFields(tree{}, "Folder", "Service")); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestSharedV2GroupIsAGapAndStaysUntouched(t *testing.T) {
	shared := tree{Own: t.TempDir(), V2: true, Controllers: []string{"memory", "pids"}}
	plant(t, shared.Own, map[string]string{"cgroup.type": "domain\n", "cgroup.procs": "999998\n999999\n"})
	shared = shared.placed()
	found := gaps([]tree{shared}, tree.prepare)
	if len(found) != 3 || !strings.Contains(found[0].String(), "Delegate=yes") || !strings.Contains(found[1].Reason, "no cpu controller") {
		t.Errorf("gaps: %v", found)
	}
	if _, err := os.Stat(shared.Folder); err == nil {
		t.Error("the folder was made")
	}
}
