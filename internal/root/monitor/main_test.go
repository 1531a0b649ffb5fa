package monitor_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"agentuser/internal/admin/commands"
	"agentuser/internal/root/keeper"
	"agentuser/internal/sys/child"
	"agentuser/internal/worker/editor"
	"agentuser/tests/fakelaunch"
	"agentuser/tests/workstation"
)

// TestMain is also the monitor's children, and theirs.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != child.Role {
		workstation.Main(m)
	}
	fakeKeeper := keeper.Handler(keeper.Options{IdleTime: time.Hour, Launcher: &fakelaunch.Launcher{}})
	if err := child.Main(append(editor.Handlers(), commands.Handler(), fakeKeeper, fakelaunch.Filter())...); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	syscall.Exit(0) // with the race detector, os.Exit first sleeps for a second
}
