package monitor_test

import (
	"fmt"
	"os"
	"testing"

	"agentuser/internal/admin/commands"
	"agentuser/internal/sys/child"
	"agentuser/tests/workstation"
)

// TestMain is also the monitor's children.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != child.Role {
		workstation.Main(m)
	} else if err := child.Main(commands.Handler()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
