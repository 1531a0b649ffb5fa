package provision

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/moby/sys/mountinfo"

	"agentuser/accounts"
	"agentuser/internal/admin/records"
	"agentuser/internal/model/api"
	"agentuser/internal/model/record"
	"agentuser/internal/sys/mounttable"
)

// visitors returns the other projects that have a sandbox with a mount of one of
// the folders, of a part of it, or of a granted folder above it. It asks the kernel,
// as a session keeps its mounts whatever has since become of its policy.
func visitors(p *record.Project, folders ...string) (names []string, err error) {
	table, tableErr := mounttable.Read()
	processes, processesErr := accounts.Processes()
	if err := errors.Join(tableErr, processesErr); err != nil {
		return nil, err
	}
	overlaps := func(m mounttable.Mount) bool {
		return m.Point != "/usr" && slices.ContainsFunc(folders, func(folder string) bool {
			at := table.Locate(folder)
			return at.Within(m.Root) || m.Root.Within(at)
		})
	}
	others, _ := records.All() // a damaged record has no sessions
	for _, other := range others {
		if other.Name != p.Name && slices.ContainsFunc(processes, func(process accounts.Process) bool {
			return process.RunsAs(other.UID) && slices.ContainsFunc(mountsOf(process.PID), overlaps)
		}) {
			names = append(names, other.Name)
		}
	}
	return names, nil
}

// mountsOf returns none for a process that has ended.
func mountsOf(pid int) mounttable.Table {
	f, err := os.Open(fmt.Sprintf("/proc/%d/mountinfo", pid))
	if err != nil {
		return nil
	}
	defer f.Close()
	mounts, _ := mountinfo.GetMountsFromReader(f, nil)
	return mounttable.New(mounts)
}

// stopVisitors ends the sessions that got into a folder while it was somebody else's.
func (pr Provisioner) stopVisitors(ctx context.Context, p *record.Project, folders ...string) error {
	names, err := visitors(p, folders...)
	for _, name := range names {
		_, failure := api.Stop.Call(ctx, pr.service(), name)
		err = errors.Join(err, failure)
	}
	return err
}
