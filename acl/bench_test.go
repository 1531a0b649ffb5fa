package acl_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// BenchmarkGrant times the owner's process beside setfacl -R on the same tree, which
// has 100 files to a folder. AGENTUSER_TEST_FILES changes its size.
func BenchmarkGrant(b *testing.B) {
	files, err := strconv.Atoi(os.Getenv("AGENTUSER_TEST_FILES"))
	if err != nil {
		files = 100_000
	}
	tr := newTree(b, fmt.Sprintf("for d in $(seq %d); do mkdir $d; seq -f $d/%%g 100; done | xargs touch", files/100))
	var ours, theirs time.Duration
	var peak int
	for b.Loop() {
		start := time.Now()
		job := tr.job("grant")
		var status strings.Builder
		job.Stderr = &status
		must(b, job.Run())
		ours += time.Since(start)
		_, line, _ := strings.Cut(status.String(), "VmHWM:")
		_, err := fmt.Sscan(line, &peak)
		must(b, err)
		tr.asOwner("revoke")

		start = time.Now()
		tr.sh(alice, fmt.Sprintf("setfacl -Rm u:%[1]d:rwX,d:u:%[1]d:rwX .", agent))
		theirs += time.Since(start)
		tr.asOwner("revoke")
	}
	b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(float64(ours)/float64(theirs), "x-setfacl")
	b.ReportMetric(float64(peak)/1024, "peak-MiB")
}
