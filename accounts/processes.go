package accounts

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// Process is a live process, as /proc described it a moment ago.
type Process struct {
	PID, Parent int
	Name        string   // chosen by the process
	UIDs        []uint32 // real, effective, saved and filesystem
}

// RunsAs reports whether any of the process's uids is uid.
func (p Process) RunsAs(uid uint32) bool { return slices.Contains(p.UIDs, uid) }

// Processes lists the processes that the caller can see, without zombies.
func Processes() ([]Process, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var all []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		status, err := os.ReadFile("/proc/" + entry.Name() + "/status")
		if err != nil {
			continue // it has ended
		}
		if p, alive := parseStatus(pid, string(status)); alive {
			all = append(all, p)
		}
	}
	return all, nil
}

func parseStatus(pid int, status string) (p Process, alive bool) {
	p.PID = pid
	for line := range strings.SplitSeq(status, "\n") {
		switch key, value, _ := strings.Cut(line, ":\t"); key {
		case "Name":
			p.Name = value
		case "State":
			alive = !strings.HasPrefix(value, "Z")
		case "PPid":
			p.Parent, _ = strconv.Atoi(value) // 0 means no parent
		case "Uid":
			for field := range strings.FieldsSeq(value) {
				if uid, ok := parseID(field); ok {
					p.UIDs = append(p.UIDs, uid)
				}
			}
		case "Threads":
			// A process whose first thread has ended looks like a zombie.
			alive = alive || value != "1"
		}
	}
	return p, alive
}
