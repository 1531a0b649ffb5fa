package fakelaunch

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"agentuser/internal/model/job"
	"agentuser/internal/sys/child"
	"agentuser/internal/sys/people"
	"agentuser/internal/worker/logwriter"
	"agentuser/internal/worker/netsetup"
	"agentuser/tests/workstation"
)

// Main is a TestMain for a workstation. It is also the children of keepers and
// monitors: the log writer, the maker of networks, a fake filter, and those of more.
func Main(m *testing.M, more ...child.Handler) {
	if len(os.Args) < 2 || os.Args[1] != child.Role {
		workstation.Main(m)
		return
	}
	if err := child.Main(append(more, logwriter.Handler(), netsetup.Handler(), filter())...); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	syscall.Exit(0) // with the race detector, os.Exit first sleeps for a second
}

// Identities are unsealed, as a binary with the race detector cannot seal itself.
func Identities() job.Identities {
	nobody := child.As(people.User{Name: "nobody", UID: 65534, GID: 65534, Groups: []uint32{65534}})
	return job.Identities{Gateway: nobody, Filter: nobody, Disk: nobody, Helper: nobody, Network: child.Root()}
}
