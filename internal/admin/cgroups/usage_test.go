package cgroups

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"agentuser/internal/model/control"
	"agentuser/internal/root/cgroup"
)

func TestUsageOnV2(t *testing.T) {
	v2 := cgroup.Tree{V2: true, Controllers: []string{"cpu", "memory", "pids"}, Folder: t.TempDir()}
	must(t, os.Mkdir(v2.Group("p"), 0o700))
	for name, content := range map[string]string{
		"memory.current": "900\n", "memory.stat": "anon 1\ninactive_file 200\n", "pids.current": "7\n", "cpu.stat": "usage_usec 2500000\n",
	} {
		must(t, os.WriteFile(filepath.Join(v2.Group("p"), name), []byte(content), 0o600))
	}
	if got := Usage(cgroup.Trees{v2}, "p", time.Second); *got != (control.Usage{Memory: 700, CPUSeconds: 1.5, Processes: 7}) {
		t.Errorf("read %+v", got)
	}
}
