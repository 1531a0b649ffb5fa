package monitor_test

import (
	"testing"
	"time"

	"agentuser/internal/admin/commands"
	"agentuser/internal/root/keeper"
	"agentuser/internal/worker/editor"
	"agentuser/tests/fakelaunch"
)

func TestMain(m *testing.M) {
	fakeKeeper := keeper.Handler(keeper.Options{IdleTime: time.Hour, Launcher: &fakelaunch.Launcher{}})
	fakelaunch.Main(m, append(editor.Handlers(), commands.Handler(), fakeKeeper)...)
}
