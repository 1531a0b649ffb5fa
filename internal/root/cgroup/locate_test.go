package cgroup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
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
	v2 := []Tree{{service, true, []string{"cpu", "memory", "pids"}}}
	for name, c := range map[string]struct {
		membership, mounts string
		want               []Tree
	}{
		"systemd":             {"0::/system.slice/agentuser.service\n", unified, v2},
		"moved to the leaf":   {"0::/system.slice/agentuser.service/agentuser/_service\n", unified, v2},
		"not mounted":         {"0::/\n4:pids:/\n", legacy, nil},
		"outside a namespace": {"3:memory:/../x\n", legacy, nil},
		"beside a mount":      {"2:cpu,cpuacct:/docker/abc\n", legacy, nil},
		"v1 beside empty v2": {"1:cpuset:/\n2:cpu,cpuacct:/docker/ab\n3:memory:/a:b\n0::/\n", legacy + unified,
			[]Tree{{"/cg/cpu,cpuacct", false, []string{"cpu", "cpuacct"}}, {"/cg/my memory/a:b", false, []string{"memory"}}}},
	} {
		mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(c.mounts), nil)
		must(t, err)
		if diff := cmp.Diff(c.want, locate(c.membership, mounts), cmp.AllowUnexported(Tree{})); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestV2Files(t *testing.T) {
	v2, dir := Tree{V2: true, Controllers: []string{"cpu", "memory", "pids"}}, t.TempDir()
	plant(t, dir, map[string]string{
		"memory.max": "", "memory.swap.max": "", "pids.max": "", "cpu.max": "",
		"memory.current": "900\n", "memory.stat": "anon 1\ninactive_file 200\n", "pids.current": "7\n", "cpu.stat": "usage_usec 1500\n",
		"memory.events": "max 9\noom 3\noom_kill 2\n", "pids.events": "max 5\n",
	})
	for limits, want := range map[Limits]string{{1 << 30, 1.5, 1 << 40}: "1073741824 0 4194304 150000 100000", {}: "max max max max 100000"} {
		must(t, v2.apply(dir, Limits{-1, -1, -1}, limits))
		var got []string
		for _, file := range []string{"memory.max", "memory.swap.max", "pids.max", "cpu.max"} {
			got = append(got, words(dir, file)...)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%+v wrote %q", limits, got)
		}
	}
	var (
		usage Usage
		hits  events
	)
	v2.addUsage(dir, &usage)
	v2.addEvents(dir, &hits)
	if usage != (Usage{700, 1500 * time.Microsecond, 7}) || hits != (events{2, 5}) {
		t.Errorf("read %+v and %+v", usage, hits)
	}
}

func TestSharedV2GroupIsAGapAndStaysUntouched(t *testing.T) {
	shared := Tree{Own: t.TempDir(), V2: true, Controllers: []string{"memory", "pids"}}
	plant(t, shared.Own, map[string]string{"cgroup.type": "domain\n", "cgroup.procs": "999998\n999999\n"})
	found := gaps([]Tree{shared}, Tree.prepare)
	if len(found) != 3 || !strings.Contains(found[0].String(), "Delegate=yes") || !strings.Contains(found[1].Reason, "no cpu controller") {
		t.Errorf("gaps: %v", found)
	}
	if _, err := os.Stat(shared.folder()); err == nil {
		t.Error("the folder was made")
	}
}
