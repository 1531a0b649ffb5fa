package reporter

import (
	"os"
	"strconv"
	"strings"

	"agentuser/internal/model/run"
	"agentuser/internal/sys/procstat"
)

// ticksPerSecond is the unit of times in /proc, on every architecture that Go has for Linux.
const ticksPerSecond = 100

// usageBeneath adds up the descendants of a process, with the time of the children that they have
// waited for. The kernel does not show how large those were.
func usageBeneath(top int) *run.Usage {
	entries, _ := os.ReadDir("/proc") // without it, there are no processes
	children, ticks := map[string][]string{}, map[string]int64{}
	for _, entry := range entries {
		pid := entry.Name()
		stat, _ := os.ReadFile("/proc/" + pid + "/stat") // it may have ended, or be no process
		line, err := procstat.Parse(string(stat))
		if err != nil || line[procstat.PID] != pid { // "self" is a second name
			continue
		}
		children[line[procstat.Parent]] = append(children[line[procstat.Parent]], pid)
		for _, text := range line[procstat.UserTime : procstat.ChildrenSystemTime+1] {
			n, _ := strconv.ParseInt(text, 10, 64)
			ticks[pid] += n
		}
	}
	queue := children[strconv.Itoa(top)]
	if top == 0 || len(queue) == 0 {
		return nil
	}
	var total, peak int64
	for ; len(queue) > 0; queue = queue[1:] {
		pid := queue[0]
		total, peak, queue = total+ticks[pid], max(peak, peakMemory(pid)), append(queue, children[pid]...)
		delete(children, pid)
	}
	return &run.Usage{CPUSeconds: float64(total) / ticksPerSecond, PeakMemory: peak}
}

func peakMemory(pid string) int64 {
	status, _ := os.ReadFile("/proc/" + pid + "/status")
	_, rest, _ := strings.Cut(string(status), "\nVmHWM:")
	number, _, _ := strings.Cut(rest, "kB")
	kib, _ := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
	return kib << 10
}
