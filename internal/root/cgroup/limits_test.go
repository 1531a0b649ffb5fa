package cgroup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"agentuser/internal/model/control"
	"agentuser/internal/sys/cgroupfs"
)

func TestV2Files(t *testing.T) {
	v2, dir := Tree{V2: true, Controllers: []string{"cpu", "memory", "pids"}}, t.TempDir()
	for name, content := range map[string]string{
		"memory.max": "", "memory.swap.max": "", "pids.max": "", "cpu.max": "",
		"memory.events": "max 9\noom 3\noom_kill 2\n", "pids.events": "max 5\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for limits, want := range map[control.Limits]string{{Memory: 1 << 30, CPUs: 1.5, Processes: 1 << 40}: "1073741824 0 4194304 150000 100000", {}: "max max max max 100000"} {
		if err := v2.apply(dir, control.Limits{Memory: -1, CPUs: -1, Processes: -1}, limits); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, file := range []string{"memory.max", "memory.swap.max", "pids.max", "cpu.max"} {
			got = append(got, cgroupfs.Words(dir, file)...)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%+v wrote %q", limits, got)
		}
	}
	var hits events
	if v2.addEvents(dir, &hits); hits != (events{2, 5}) {
		t.Errorf("read %+v", hits)
	}
}
